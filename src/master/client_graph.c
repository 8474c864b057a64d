#include "master/client_graph.h"

#include "base/memory.h"

static void client_graph_destroy(void *self)
{
    struct client_graph *graph = self;

    map_clear(&graph->names);
    object_unref(graph->arena);
    mem_free(graph);
}

static const struct node *find(const struct client_graph *graph, struct span name)
{
    const struct map_entry *entry = graph ? map_find(&graph->names, name.data, name.size) : NULL;

    return entry ? &graph->graph.nodes[entry - graph->entries] : NULL;
}

/* Points `*array` at a copy with room for `more` pointers. */
static struct status *make_room(struct arena *arena, void *array, size_t count, size_t more)
{
    void **old, **new;

    ARENA_TRY(arena, new, count + more);
    memcpy(&old, array, sizeof old);
    if (count)
        memcpy(new, old, count * sizeof *new);
    memcpy(array, &new, sizeof new);
    return NULL;
}

static struct status *add_functions(struct client_graph *graph, struct library *library,
                                    const Tensorflow__FunctionDefLibrary *more)
{
    Tensorflow__FunctionDefLibrary *all = graph->def.library;
    struct arena *home = graph->extensions[graph->extension_count - 1];

    /* A client sends its whole library each time, so only what is new is kept. */
    TRY(make_room(graph->arena, &all->function, all->n_function, more->n_function));
    for (size_t i = 0; i < more->n_function; i++) {
        const Tensorflow__OpDef *signature = more->function[i]->signature;
        const Tensorflow__FunctionDef *known;

        TRY(library_find(library, signature ? signature->name : "", graph->arena, &known));
        if (known)
            continue;
        TRY(message_copy(home, more->function[i], &all->function[all->n_function]));
        TRY(library_add(library, all->function[all->n_function++], graph->arena));
    }
    if (!more->n_gradient)
        return NULL;
    all->n_gradient = more->n_gradient;
    ARENA_TRY(graph->arena, all->gradient, more->n_gradient);
    for (size_t i = 0; i < more->n_gradient; i++)
        TRY(message_copy(home, more->gradient[i], &all->gradient[i]));
    return NULL;
}

static struct status *inherit(struct client_graph *graph, const struct client_graph *previous)
{
    struct arena *arena = graph->arena;
    Tensorflow__FunctionDefLibrary *functions;

    ARENA_TRY(arena, functions, 1);
    tensorflow__function_def_library__init(functions);
    tensorflow__graph_def__init(&graph->def);
    if (previous) {
        graph->version = previous->version + 1;
        graph->extensions = previous->extensions;
        graph->extension_count = previous->extension_count;
        graph->def = previous->def;
        *functions = *previous->def.library;
    }
    graph->def.library = functions;
    TRY(make_room(arena, &functions->function, functions->n_function, 0));
    TRY(make_room(arena, &functions->gradient, functions->n_gradient, 0));
    TRY(make_room(arena, &graph->extensions, graph->extension_count, 1));
    for (size_t i = 0; i < graph->extension_count; i++)
        TRY(arena_adopt(arena, object_ref(graph->extensions[i])));
    TRY(arena_new(&graph->extensions[graph->extension_count]));
    return arena_adopt(arena, graph->extensions[graph->extension_count++]);
}

static struct status *add_definitions(struct client_graph *graph, struct library *library,
                                      const Tensorflow__GraphDef *more)
{
    struct arena *home = graph->extensions[graph->extension_count - 1];
    Tensorflow__GraphDef *def = &graph->def;

    TRY(library_add_all(library, def->library, graph->arena));
    if (more->library)
        TRY(add_functions(graph, library, more->library));
    if (more->versions)
        TRY(message_copy(home, more->versions, &def->versions));
    TRY(make_room(graph->arena, &def->node, def->n_node, more->n_node));
    for (size_t i = 0; i < more->n_node; i++)
        TRY(message_copy(home, more->node[i], &def->node[def->n_node++]));
    return NULL;
}

static struct status *index_nodes(struct client_graph *graph)
{
    ARENA_TRY(graph->arena, graph->entries, graph->graph.node_count);
    for (size_t i = 0; i < graph->graph.node_count; i++) {
        const struct node *node = &graph->graph.nodes[i];

        if (node->role == NODE_ARGUMENT || node->role == NODE_RESULT)
            return invalid_argument("'%s' is an %s outside any function", node->name, node->op);
        TRY(map_insert(&graph->names, &graph->entries[i], node->name, strlen(node->name)));
    }
    return NULL;
}

/* A graph that is about to be placed. */
struct draft_graph {
    struct client_graph *graph;
    bool *pinned;
};

/* `device` must last until the graph is placed. */
static void pin(const struct draft_graph *draft, const char *name, const char *op,
                const char *device)
{
    struct node *nodes = draft->graph->graph.nodes;
    const struct node *found = find(draft->graph, span_of(name));

    if (found && string_equal(found->op, op)) {
        draft->pinned[found - nodes] = true;
        nodes[found - nodes].device = device;
    }
}

static struct status *build(struct draft_graph *draft, const struct client_graph *previous,
                            const Tensorflow__GraphDef *more, struct library *library,
                            bool keeps_control_flow)
{
    struct client_graph *graph = draft->graph;

    TRY(arena_new(&graph->arena));
    TRY(inherit(graph, previous));
    TRY(add_definitions(graph, library, more));
    TRY(graph_from_def(graph->arena, &graph->def, library, &graph->graph));
    TRY(graph_lower(graph->arena, library, &graph->graph, keeps_control_flow, &graph->moved));
    ARENA_TRY(graph->arena, draft->pinned, graph->graph.node_count);
    return index_nodes(graph);
}

/* Whether or not this fails, end_draft must follow. */
static struct status *begin_draft(struct draft_graph *draft, const struct client_graph *previous,
                                  const Tensorflow__GraphDef *more, bool keeps_control_flow)
{
    struct library *library;

    if (!(draft->graph = mem_zalloc(1, sizeof *draft->graph)))
        return status_no_memory();
    object_init(&draft->graph->object, client_graph_destroy);
    TRY(library_new(&library));

    struct status *status = build(draft, previous, more, library, keeps_control_flow);
    object_unref(library);
    return status;
}

/* Passes a failure on, and otherwise places the graph. */
static struct status *end_draft(const struct draft_graph *draft, struct status *status,
                                struct placement placement, struct client_graph **graph)
{
    placement.pinned = draft->pinned;
    if (status || (status = graph_place(&draft->graph->graph, &placement)))
        object_unref(draft->graph);
    else
        *graph = draft->graph;
    return status;
}

struct status *client_graph_extend(const struct client_graph *previous,
                                   const Tensorflow__GraphDef *more, struct placement placement,
                                   bool keeps_control_flow, struct client_graph **graph)
{
    static const Tensorflow__GraphDef nothing = TENSORFLOW__GRAPH_DEF__INIT;
    struct draft_graph draft = {0};
    struct status *status =
        begin_draft(&draft, previous, more ? more : &nothing, keeps_control_flow);

    for (size_t i = 0; !status && previous && i < previous->graph.node_count; i++) {
        const struct node *before = &previous->graph.nodes[i];

        if (before->signature->is_stateful)
            pin(&draft, before->name, before->op, before->device);
    }
    return end_draft(&draft, status, placement, graph);
}

/* In an image */

static void save_pin(struct image_writer *writer, void *item)
{
    const struct node *node = item;

    image_put_string(writer, node->name);
    image_put_string(writer, node->op);
    image_put_string(writer, node->device);
}

void client_graph_put(struct image_writer *writer, const struct client_graph *graph)
{
    image_put_number(writer, graph->version);
    image_put_message(writer, &graph->def);
    for (size_t i = 0; i < graph->graph.node_count; i++)
        if (graph->graph.nodes[i].signature->is_stateful)
            image_put_item(writer, save_pin, &graph->graph.nodes[i]);
    image_end_list(writer);
}

static struct status *load_pin(struct image_reader *reader, void *draft)
{
    const char *name = image_get_string(reader), *op = image_get_string(reader);

    pin(draft, name, op, image_get_string(reader));
    return NULL;
}

struct status *client_graph_get(struct image_reader *reader, struct placement placement,
                                bool keeps_control_flow, struct client_graph **graph)
{
    int64_t version = (int64_t)image_get_number(reader);
    struct draft_graph draft = {0};
    Tensorflow__GraphDef *def;

    TRY(image_get_message(reader, image_reader_scope(reader)->arena,
                          &tensorflow__graph_def__descriptor, &def));

    struct status *status = begin_draft(&draft, NULL, def, keeps_control_flow);
    if (!status) {
        draft.graph->version = version;
        status = image_get_list(reader, load_pin, &draft);
    }
    return end_draft(&draft, status, placement, graph);
}

/* Finding */

static struct status *parse(const struct client_graph *graph, const char *name,
                            struct endpoint *endpoint)
{
    struct span rest = span_of(name);
    const struct node *node = find(graph, span_take_until(&rest, ':'));
    uint64_t output = 0;

    if (!node || node >= graph->graph.nodes + graph->def.n_node ||
        (rest.size && !span_to_unsigned(rest, 10, &output)))
        return not_found("'%s' is not in the graph", name);
    *endpoint = (struct endpoint){(uint32_t)(node - graph->graph.nodes), MIN(output, UINT32_MAX)};
    return NULL;
}

struct status *client_graph_find_node(const struct client_graph *graph, const char *name,
                                      uint32_t *index)
{
    struct endpoint found;

    TRY(parse(graph, name + (name[0] == '^'), &found));
    *index = found.node;
    return NULL;
}

struct status *client_graph_find_tensor(const struct client_graph *graph, const char *name,
                                        struct endpoint *tensor)
{
    struct endpoint found;

    TRY(parse(graph, name, &found));

    const struct moved_outputs *moved = &graph->moved[found.node];
    size_t count = moved->outputs ? moved->count : graph->graph.nodes[found.node].outputs.count;
    if (found.output >= count)
        return invalid_argument("there is no tensor '%s': its node has %zu outputs", name, count);
    *tensor = moved->outputs ? moved->outputs[found.output] : found;
    return NULL;
}
