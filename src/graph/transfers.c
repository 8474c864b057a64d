#include "graph/transfers.h"

#include <inttypes.h>

#include "graph/editor.h"
#include "graph/loops.h"
#include "graph/names.h"

#define CONTROL UINT32_MAX /* in place of an output */
#define NO_DEVICE UINT32_MAX
#define SEVERAL_DEVICES (UINT32_MAX - 1)

/* A node that was made for a device: a _Recv, or the Merge of a loop that counts iterations. */
struct made {
    struct map_entry entry;
    struct made_key {
        uint32_t node, output, device;
    } key;
    uint32_t node;
};

struct known_device {
    struct map_entry entry;
};

struct cutter {
    struct editor editor;
    const struct partitioning *partitioning;
    struct known_device *known; /* one for each device */
    struct map devices, receives, counters;
    struct graph_loop **loops;
    struct buffer unfinished; /* the struct counter that lack their condition */
};

struct counter {
    const struct graph_loop *loop;
    uint32_t device, switch_node;
};

static struct node *node_at(const struct cutter *cutter, uint32_t index)
{
    return &cutter->editor.graph.nodes[index];
}

static uint32_t home_of(const struct cutter *cutter, uint32_t index)
{
    const char *name = node_at(cutter, index)->device;
    const struct known_device *known =
        MAP_FIND(&cutter->devices, name, strlen(name), struct known_device, entry);

    return known ? (uint32_t)(known - cutter->known) : NO_DEVICE;
}

static uint32_t recall(const struct map *map, struct made_key key)
{
    const struct made *made = MAP_FIND(map, &key, sizeof key, struct made, entry);

    return made ? made->node : NO_NODE;
}

static struct status *remember(struct cutter *cutter, struct map *map, struct made_key key,
                               uint32_t node)
{
    struct made *made;

    ARENA_TRY(cutter->editor.arena, made, 1);
    made->key = key;
    made->node = node;
    return map_insert(map, &made->entry, &made->key, sizeof key);
}

/* A site beside node `near`, with a name that no other graph of the session has. */
static struct status *make_site(struct cutter *cutter, uint32_t near, uint32_t device,
                                struct site *site)
{
    struct editor *editor = &cutter->editor;
    struct span name = span_of(node_at(cutter, near)->name);

    name = span_take_until(&name, ':');
    site->device = cutter->partitioning->devices[device].name;
    site->name = arena_printf(editor->arena, "%.*s/_%" PRIu64 "_%zu", SPAN_ARGS(name),
                              cutter->partitioning->serial, editor->graph.node_count);
    return site->name ? NULL : arena_failure(editor->arena);
}

/* Its Switch still takes the condition from wherever that is. */
static struct status *add_counter(struct cutter *cutter, const struct graph_loop *loop,
                                  uint32_t device, uint32_t *start_node, uint32_t *merge_node)
{
    struct editor *editor = &cutter->editor;
    struct attrs attrs = node_at(cutter, loop->enter)->attrs;
    struct site site;

    if (loop->condition == NO_NODE)
        return invalid_argument("the loop that '%s' enters spans devices but has no LoopCond",
                                node_at(cutter, loop->enter)->name);
    TRY(make_site(cutter, loop->condition, device, &site));

    struct endpoint start = editor_add_token(editor, site);
    struct endpoint enter =
        EDITOR_ADD(editor, site, "Enter", INPUTS(start),
                   .attrs = {{"frame_name", *attrs_find(attrs, "frame_name")},
                             {"parallel_iterations", *attrs_find(attrs, "parallel_iterations")}});
    struct endpoint merge =
        EDITOR_ADD(editor, site, "Merge", INPUTS(enter, enter), .attrs = {{"N", attr_of_int(2)}});
    struct endpoint test = EDITOR_ADD(editor, site, "Switch", INPUTS(merge, {loop->condition, 0}));
    struct endpoint next = EDITOR_ADD(editor, site, "NextIteration", INPUTS(output_of(test, 1)));

    editor_connect(editor, next, merge.node, 1);
    TRY(editor_status(editor));
    buffer_append(&cutter->unfinished, &(struct counter){loop, device, test.node},
                  sizeof(struct counter));
    TRY(buffer_status(&cutter->unfinished));
    *start_node = start.node;
    *merge_node = merge.node;
    return remember(cutter, &cutter->counters, (struct made_key){loop->enter, 0, device},
                    merge.node);
}

/* Makes `node` run once in every iteration of `loop`, which may be NULL. */
static struct status *run_each_iteration(struct cutter *cutter, const struct graph_loop *loop,
                                         uint32_t device, uint32_t node)
{
    for (; loop; loop = loop->parent) {
        uint32_t merge = recall(&cutter->counters, (struct made_key){loop->enter, 0, device});
        uint32_t start = NO_NODE;

        if (merge == NO_NODE)
            TRY(add_counter(cutter, loop, device, &start, &merge));
        editor_order(&cutter->editor, merge, node);
        if (start == NO_NODE)
            break;
        node = start; /* a new counter starts in every iteration of the loop around it */
    }
    return editor_status(&cutter->editor);
}

static bool fires_in_some_iterations(const struct node *node)
{
    return node->role == NODE_NEXT_ITERATION ||
           (node->role == NODE_ENTER && !attrs_flag(node->attrs, "is_constant"));
}

static struct endpoint add_cast(struct editor *editor, struct site site, struct endpoint value,
                                enum dtype from, enum dtype to)
{
    return EDITOR_ADD(editor, site, "Cast", INPUTS(value),
                      .attrs = {{"SrcT", attr_of_type(from)},
                                {"DstT", attr_of_type(to)},
                                {"Truncate", attr_of_bool(to == DT_BFLOAT16)}});
}

static struct status *add_transfer(struct cutter *cutter, struct endpoint source, uint32_t to,
                                   uint32_t *receive)
{
    struct editor *editor = &cutter->editor;
    const struct graph_loop *loop = cutter->loops[source.node];
    uint32_t from = home_of(cutter, source.node);
    const struct device_info *sender = &cutter->partitioning->devices[from];
    bool is_control = source.output == CONTROL;
    struct site here, there;

    if (fires_in_some_iterations(node_at(cutter, source.node)))
        return unimplemented("'%s' carries a loop's variable to more than one device",
                             node_at(cutter, source.node)->name);
    TRY(make_site(cutter, source.node, from, &here));
    there = (struct site){here.name, cutter->partitioning->devices[to].name};
    if (is_control) {
        struct endpoint token = editor_add_token(editor, here);

        editor_order(editor, source.node, token.node);
        TRY(editor_status(editor));
        source = token;
    }

    bool is_narrowed =
        cutter->partitioning->sends_bfloat16 && !is_control &&
        endpoint_type(&editor->graph, source) == DT_FLOAT &&
        !span_equal(device_task(span_of(here.device)), device_task(span_of(there.device)));
    if (is_narrowed) {
        source = add_cast(editor, here, source, DT_FLOAT, DT_BFLOAT16);
        TRY(editor_status(editor));
    }

    /* A ';' would split the rendezvous key, and the end of the name is what makes it unique. */
    const char *edge = strchr(here.name, ';') ? strrchr(here.name, '/') : here.name;
    Tensorflow__AttrValue type = attr_of_type(endpoint_type(&editor->graph, source));
    struct recipe recipe = {
        "_Send", INPUTS(source),
        .attrs = {{"T", type},
                  {"tensor_name", attr_of_string(span_of(edge))},
                  {"send_device", attr_of_string(span_of(here.device))},
                  {"send_device_incarnation", attr_of_int((int64_t)sender->incarnation)},
                  {"recv_device", attr_of_string(span_of(there.device))},
                  {"client_terminated", attr_of_bool(false)}}};
    uint32_t send = editor_add(editor, here, &recipe).node;

    recipe.op = "_Recv";
    recipe.input_count = 0;
    recipe.attrs[0].name = "tensor_type";
    *receive = editor_add(editor, there, &recipe).node;
    TRY(run_each_iteration(cutter, loop, from, send));
    TRY(run_each_iteration(cutter, loop, to, *receive));
    if (is_control) /* A _Recv passes deadness on through its output only. */
        *receive = EDITOR_ADD(editor, there, "Identity", INPUTS({*receive, 0})).node;
    if (is_narrowed)
        *receive =
            add_cast(editor, there, (struct endpoint){*receive, 0}, DT_BFLOAT16, DT_FLOAT).node;
    return editor_status(editor);
}

static bool is_reference(const struct cutter *cutter, struct endpoint source)
{
    return source.output != CONTROL &&
           node_at(cutter, source.node)->outputs.is_reference[source.output];
}

/* Points `source` at a node on `device` that gives the same. */
static struct status *bring(struct cutter *cutter, struct endpoint *source, uint32_t device)
{
    struct made_key key = {source->node, source->output, device};

    if (home_of(cutter, source->node) == device)
        return NULL;

    uint32_t receive = recall(&cutter->receives, key);
    if (receive == NO_NODE) {
        TRY(add_transfer(cutter, *source, device, &receive));
        if (!is_reference(cutter, *source))
            TRY(remember(cutter, &cutter->receives, key, receive));
    }
    *source = (struct endpoint){receive, 0};
    return NULL;
}

/* A variable is read when its consumer is otherwise ready, so its _Recv waits for the same. */
static struct status *bring_references(struct cutter *cutter, uint32_t index, uint32_t device)
{
    struct editor *editor = &cutter->editor;
    const struct node node = *node_at(cutter, index);
    uint32_t ready = NO_NODE;

    for (size_t i = 0; i < node.inputs.count; i++) {
        if (home_of(cutter, node.sources[i].node) == device)
            continue;
        if (ready == NO_NODE && node.role != NODE_MERGE && node_edge_count(&node) > 1) {
            ready =
                EDITOR_ADD(editor, ((struct site){node.name, node.device}), "NoOp", "_ready").node;
            for (size_t edge = 0; edge < node_edge_count(&node); edge++)
                if (edge >= node.inputs.count || !is_reference(cutter, node.sources[edge]))
                    editor_order(editor, node_predecessor(&node, edge), ready);
            TRY(run_each_iteration(cutter, cutter->loops[node.sources[i].node], device, ready));
        }
        TRY(bring(cutter, &node.sources[i], device));
        TRY(editor_status(editor));

        const struct node *brought = node_at(cutter, node.sources[i].node);
        editor_order(editor, ready,
                     brought->role == NODE_RECV ? node.sources[i].node : brought->sources[0].node);
    }
    return editor_status(editor);
}

static struct status *cut_edges_into(struct cutter *cutter, uint32_t index)
{
    const struct node node = *node_at(cutter, index); /* its edges stay where they are */
    uint32_t device = home_of(cutter, index);

    for (size_t i = 0; i < node.inputs.count; i++)
        if (!is_reference(cutter, node.sources[i]))
            TRY(bring(cutter, &node.sources[i], device));
    for (size_t i = 0; i < node.control_count; i++) {
        struct endpoint source = {node.controls[i], CONTROL};

        TRY(bring(cutter, &source, device));
        node.controls[i] = source.node;
    }
    return bring_references(cutter, index, device);
}

/* Bringing a condition may start more counters. */
static struct status *finish_counters(struct cutter *cutter)
{
    for (size_t done = 0; done < cutter->unfinished.size; done += sizeof(struct counter)) {
        struct counter counter;

        memcpy(&counter, cutter->unfinished.data + done, sizeof counter);
        TRY(bring(cutter, &node_at(cutter, counter.switch_node)->sources[1], counter.device));
    }
    return NULL;
}

/* What enters a loop or its next iteration is better sent before it does, and often must be. */
static struct status *move_loop_entries(struct cutter *cutter)
{
    const struct graph *graph = &cutter->editor.graph;
    uint32_t *wanted;

    ARENA_TRY(cutter->editor.arena, wanted, graph->node_count);
    for (uint32_t i = 0; i < graph->node_count; i++)
        wanted[i] = NO_DEVICE;
    for (uint32_t i = 0; i < graph->node_count; i++) {
        uint32_t device = home_of(cutter, i);

        if (device == NO_DEVICE)
            return invalid_argument("'%s' is on the unknown device '%s'", graph->nodes[i].name,
                                    graph->nodes[i].device);
        for (size_t edge = 0; edge < node_edge_count(&graph->nodes[i]); edge++) {
            uint32_t *seen = &wanted[node_predecessor(&graph->nodes[i], edge)];

            *seen = *seen == NO_DEVICE || *seen == device ? device : SEVERAL_DEVICES;
        }
    }
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++, wanted++)
        if ((node->role == NODE_ENTER || node->role == NODE_NEXT_ITERATION) &&
            *wanted < SEVERAL_DEVICES && !node->inputs.is_reference[0] &&
            node->inputs.types[0] != DT_RESOURCE)
            node->device = cutter->partitioning->devices[*wanted].name;
    return NULL;
}

static struct status *cut_all(struct cutter *cutter, uint32_t **homes)
{
    const struct partitioning *partitioning = cutter->partitioning;
    struct editor *editor = &cutter->editor;
    size_t count = editor->graph.node_count;

    TRY(editor_status(editor));
    ARENA_TRY(editor->arena, cutter->known, partitioning->device_count);
    for (size_t i = 0; i < partitioning->device_count; i++) {
        const char *name = partitioning->devices[i].name;

        if (!map_find(&cutter->devices, name, strlen(name)))
            TRY(map_insert(&cutter->devices, &cutter->known[i].entry, name, strlen(name)));
    }
    TRY(graph_find_loops(editor->arena, &editor->graph, &cutter->loops));
    TRY(move_loop_entries(cutter));
    for (uint32_t i = 0; i < count; i++)
        TRY(cut_edges_into(cutter, i));
    TRY(finish_counters(cutter));

    ARENA_TRY(editor->arena, *homes, editor->graph.node_count);
    for (uint32_t i = 0; i < editor->graph.node_count; i++)
        (*homes)[i] = home_of(cutter, i);
    return NULL;
}

struct status *graph_add_transfers(struct arena *arena, const struct graph *graph,
                                   const struct partitioning *partitioning, struct graph *cut,
                                   uint32_t **homes)
{
    struct cutter cutter = {.partitioning = partitioning};

    editor_open(&cutter.editor, arena, graph);
    struct status *status = cut_all(&cutter, homes);
    map_clear(&cutter.devices);
    map_clear(&cutter.receives);
    map_clear(&cutter.counters);
    buffer_done(&cutter.unfinished);
    return editor_close(&cutter.editor, status, cut);
}
