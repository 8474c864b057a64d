#include "graph/place.h"

#include "base/map.h"
#include "graph/names.h"

#define NO_DEVICE UINT32_MAX
#define SEVERAL_DEVICES (UINT32_MAX - 1)
#define DEVICES_IN_ERROR 8

/* Whose request counts for more when nodes must be together. */
enum weight {
    WEIGHT_USER,
    WEIGHT_HOLDER, /* of a resource or of a variable */
    WEIGHT_PINNED,
};

/* A node, and if it is the root of a set of nodes that stay together, that set. */
struct member {
    uint32_t parent, size;
    struct device_name request;
    enum weight weight;
    uint32_t device;
    uint32_t consumers; /* their device, if they agree */
};

struct named {
    struct map_entry entry;
    uint32_t index;
};

struct placer {
    const struct placement *placement;
    struct graph *graph;
    struct arena *scratch;
    struct member *members;
    struct device_name *devices;
    struct map classes; /* the first node in each */
    struct map choices; /* the device for each request that has been seen */
    struct buffer spelling;
};

static uint32_t root_of(struct placer *placer, uint32_t index)
{
    struct member *members = placer->members;

    while (members[index].parent != index)
        index = members[index].parent = members[members[index].parent].parent;
    return index;
}

static struct member *set_of(struct placer *placer, uint32_t index)
{
    return &placer->members[root_of(placer, index)];
}

/* Valid until the next call. */
static const char *spell(struct placer *placer, const struct device_name *name)
{
    buffer_done(&placer->spelling);
    device_name_print(name, &placer->spelling);
    return buffer_string(&placer->spelling);
}

static struct device_name task_only(struct device_name name)
{
    name.type = (struct span){0};
    name.id = NAME_UNSET;
    return name;
}

static struct status *conflict(struct placer *placer, uint32_t a, uint32_t b)
{
    struct status *status = invalid_argument(
        "Cannot colocate nodes '%s' and '%s': one belongs on '%s'", placer->graph->nodes[a].name,
        placer->graph->nodes[b].name, spell(placer, &set_of(placer, a)->request));

    return status_suffix(status, " and the other on '%s'",
                         spell(placer, &set_of(placer, b)->request));
}

/* Between requests that disagree the weightier wins, and along an edge a user's gives way. */
static struct status *unite(struct placer *placer, uint32_t a, uint32_t b, bool is_edge)
{
    struct member *first = set_of(placer, a), *second = set_of(placer, b);

    if (first == second)
        return NULL;

    const struct member *winner = second->weight > first->weight ? second : first;
    const struct member *loser = winner == first ? second : first;
    struct member united = *winner;
    bool overrides = (is_edge && loser->weight == WEIGHT_USER) ||
                     (winner->weight == WEIGHT_PINNED && loser->weight != WEIGHT_PINNED);

    if (device_names_agree(&united.request, &loser->request)) {
        device_name_complete(&united.request, &loser->request);
    } else if (!overrides) {
        united.request = task_only(united.request);
        if (!placer->placement->is_soft || loser->weight == WEIGHT_PINNED ||
            !device_names_agree(&united.request, &loser->request))
            return conflict(placer, a, b);
        device_name_complete(&united.request, &loser->request);
        united.request = task_only(united.request);
    }
    united.size = first->size + second->size;
    united.parent = first->size >= second->size ? first->parent : second->parent;
    *first = *second = united;
    return NULL;
}

static bool is_state(const struct ports *ports, size_t index)
{
    return ports->is_reference[index] || ports->types[index] == DT_RESOURCE;
}

static bool has_state(const struct ports *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        if (is_state(ports, i))
            return true;
    return false;
}

static struct status *add_member(struct placer *placer, uint32_t index)
{
    const struct node *node = &placer->graph->nodes[index];
    const bool *pinned = placer->placement->pinned;
    struct member *member = &placer->members[index];

    *member =
        (struct member){.parent = index, .size = 1, .device = NO_DEVICE, .consumers = NO_DEVICE};
    if ((pinned && pinned[index]) || (node->role == NODE_ARGUMENT && node->device[0]))
        member->weight = WEIGHT_PINNED;
    else if (has_state(&node->outputs) && !has_state(&node->inputs))
        member->weight = WEIGHT_HOLDER;
    if (!device_name_parse(span_of(node->device), &member->request))
        return invalid_argument("Malformed device specification '%s' in node '%s'", node->device,
                                node->name);
    return NULL;
}

/* `key` must last as long as the map. */
static struct status *remember(struct placer *placer, struct map *map, struct span key,
                               uint32_t index)
{
    struct named *named;

    ARENA_TRY(placer->scratch, named, 1);
    named->index = index;
    return map_insert(map, &named->entry, key.data, key.size);
}

static struct status *join_class(struct placer *placer, struct span name, uint32_t index)
{
    struct named *first = MAP_FIND(&placer->classes, name.data, name.size, struct named, entry);

    return first ? unite(placer, first->index, index, false)
                 : remember(placer, &placer->classes, name, index);
}

static struct status *join_classes(struct placer *placer, uint32_t index)
{
    const struct node *node = &placer->graph->nodes[index];
    const Tensorflow__AttrValue *classes = attrs_find(node->attrs, "_class");

    TRY(join_class(placer, span_of(node->name), index));
    for (size_t i = 0; classes && i < attr_list(classes)->n_s; i++) {
        struct span name = span_of_bytes(classes->list->s[i]);

        if (span_take_prefix(&name, "loc:@"))
            TRY(join_class(placer, name, index));
    }
    return NULL;
}

/* A dataset is a variant that cannot be sent. */
static bool is_dataset(const struct node *node)
{
    return node->outputs.count == 1 && node->outputs.types[0] == DT_VARIANT &&
           strstr(node->op, "Dataset");
}

static struct status *join_sources(struct placer *placer, uint32_t index)
{
    const struct node *nodes = placer->graph->nodes, *node = &nodes[index];

    for (size_t i = 0; i < node->inputs.count; i++) {
        uint32_t source = node->sources[i].node;

        if (is_state(&node->inputs, i) || (is_dataset(node) && is_dataset(&nodes[source])))
            TRY(unite(placer, source, index, true));
    }
    return NULL;
}

static int merit(const struct placer *placer, uint32_t device)
{
    const struct device_name *name = &placer->devices[device];
    struct device_name home = task_only(placer->devices[placer->placement->default_device]);

    return 4 * (device == placer->placement->default_device) +
           2 * span_equal(name->type, span_of("CPU")) + device_names_agree(name, &home);
}

static uint32_t best_device(const struct placer *placer, struct device_name request)
{
    const struct device_info *devices = placer->placement->devices;
    uint32_t best = NO_DEVICE;

    for (uint32_t i = 0; i < placer->placement->device_count; i++) {
        if (!device_names_agree(&request, &placer->devices[i]))
            continue;

        int gain = best == NO_DEVICE ? 1 : merit(placer, i) - merit(placer, best);
        if (gain > 0 || (gain == 0 && strcmp(devices[i].name, devices[best].name) < 0))
            best = i;
    }
    return best;
}

/* A parameter server has no tf.data, with which TFRA's Saver reads files and names no job. */
static void leave_data_to_workers(struct placer *placer, uint32_t index)
{
    const char *op = placer->graph->nodes[index].op;
    struct member *set = set_of(placer, index);
    struct device_name request = set->request;

    if (request.job.size || !(strstr(op, "Dataset") || strstr(op, "Iterator")))
        return;
    request.job = span_of("worker");
    if (best_device(placer, request) != NO_DEVICE)
        set->request = request;
}

static struct status *no_device(const struct placer *placer, uint32_t index, const char *request)
{
    const struct placement *placement = placer->placement;
    const char *name = placer->graph->nodes[index].name;
    struct status *status = invalid_argument("Cannot assign a device for operation %s: it asks for "
                                             "the unknown device '%s', and there are",
                                             name, request);

    for (size_t i = 0; i < MIN(placement->device_count, DEVICES_IN_ERROR); i++)
        status = status_suffix(status, "%s %s", i ? "," : "", placement->devices[i].name);
    if (placement->device_count > DEVICES_IN_ERROR)
        status = status_suffix(status, " and %zu more", placement->device_count - DEVICES_IN_ERROR);
    return status_at_node(status, name);
}

static struct status *choose(struct placer *placer, uint32_t index)
{
    struct member *set = set_of(placer, index);

    if (set->device != NO_DEVICE)
        return NULL;

    struct span request = span_of(spell(placer, &set->request));
    TRY(buffer_status(&placer->spelling));

    struct named *known =
        MAP_FIND(&placer->choices, request.data, request.size, struct named, entry);
    bool is_soft = placer->placement->is_soft && set->weight != WEIGHT_PINNED;
    uint32_t device = known ? known->index : best_device(placer, set->request);

    if (!known) {
        if (!(request.data = arena_string(placer->scratch, request)))
            return arena_failure(placer->scratch);
        TRY(remember(placer, &placer->choices, request, device));
    }
    if (device == NO_DEVICE && is_soft)
        device = best_device(placer, task_only(set->request));
    /* State must not land on another task because of a typing error. */
    if (device == NO_DEVICE && is_soft && set->weight == WEIGHT_USER)
        device = (uint32_t)placer->placement->default_device;
    set->device = device;
    return device == NO_DEVICE ? no_device(placer, index, request.data) : NULL;
}

static struct status *choose_near(struct placer *placer, uint32_t index, uint32_t device)
{
    struct member *set = set_of(placer, index);

    if (set->device == NO_DEVICE && device < SEVERAL_DEVICES &&
        device_names_agree(&set->request, &placer->devices[device]))
        set->device = device;
    return choose(placer, index);
}

static bool is_generator(const struct node *node)
{
    return !node->inputs.count && node->outputs.count == 1 && !has_state(&node->outputs);
}

static bool follows_input(const struct node *node)
{
    return node->role == NODE_RESULT || string_equal(node->op, "Shape") ||
           string_equal(node->op, "Size") || string_equal(node->op, "Rank");
}

static void note_consumer(struct placer *placer, uint32_t index)
{
    const struct node *node = &placer->graph->nodes[index];
    uint32_t device = set_of(placer, index)->device;

    for (size_t i = 0; device != NO_DEVICE && i < node->inputs.count; i++) {
        uint32_t *seen = &placer->members[node->sources[i].node].consumers;

        *seen = *seen == NO_DEVICE || *seen == device ? device : SEVERAL_DEVICES;
    }
}

static struct status *choose_all(struct placer *placer)
{
    const struct node *nodes = placer->graph->nodes;
    uint32_t count = (uint32_t)placer->graph->node_count;

    for (uint32_t i = 0; i < count; i++) {
        if (!is_generator(&nodes[i]) && !follows_input(&nodes[i]))
            TRY(choose(placer, i));
        note_consumer(placer, i);
    }
    for (uint32_t i = 0; i < count; i++)
        if (is_generator(&nodes[i]))
            TRY(choose_near(placer, i, placer->members[i].consumers));
    for (uint32_t i = 0; i < count; i++)
        if (follows_input(&nodes[i]))
            TRY(choose_near(placer, i, set_of(placer, nodes[i].sources[0].node)->device));
    return NULL;
}

static struct status *place(struct placer *placer)
{
    const struct placement *placement = placer->placement;
    uint32_t count = (uint32_t)placer->graph->node_count;

    ARENA_TRY(placer->scratch, placer->members, count);
    ARENA_TRY(placer->scratch, placer->devices, placement->device_count);
    for (size_t i = 0; i < placement->device_count; i++)
        if (!device_name_parse(span_of(placement->devices[i].name), &placer->devices[i]))
            return invalid_argument("'%s' is not a device's name", placement->devices[i].name);
    for (uint32_t i = 0; i < count; i++)
        TRY(add_member(placer, i));
    for (uint32_t i = 0; i < count; i++)
        TRY(join_classes(placer, i));
    for (uint32_t i = 0; i < count; i++)
        TRY(join_sources(placer, i));
    if (span_equal(placer->devices[placement->default_device].job, span_of("ps")))
        for (uint32_t i = 0; i < count; i++)
            leave_data_to_workers(placer, i);
    TRY(choose_all(placer));
    for (uint32_t i = 0; i < count; i++)
        placer->graph->nodes[i].device = placement->devices[set_of(placer, i)->device].name;
    return NULL;
}

struct status *graph_place(struct graph *graph, const struct placement *placement)
{
    struct placer placer = {.placement = placement, .graph = graph};

    TRY(arena_new(&placer.scratch));
    struct status *status = place(&placer);
    map_clear(&placer.classes);
    map_clear(&placer.choices);
    buffer_done(&placer.spelling);
    object_unref(placer.scratch);
    return status;
}
