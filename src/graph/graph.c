#include "graph/graph.h"

#include "base/memory.h"
#include "graph/builder.h"

/* "node" or "node:1" */
static struct status *resolve(struct builder *builder, struct span name, struct endpoint *source)
{
    struct span rest = name, node = span_take_until(&rest, ':');
    uint64_t output = 0;

    if (rest.size && (!span_to_unsigned(rest, 10, &output) || output > NODE_MAX_PORTS))
        return invalid_argument("'%.*s' names no output", SPAN_ARGS(name));
    source->output = (uint32_t)output;
    return builder_find(builder, node, &source->node);
}

static struct status *build(struct builder *builder, const Tensorflow__GraphDef *def)
{
    TRY(builder_reserve(builder, def->n_node));
    for (size_t i = 0; i < def->n_node; i++)
        TRY(builder_add(builder, def->node[i]));
    for (size_t i = 0; i < def->n_node; i++)
        TRY(builder_connect(builder, &builder->graph.nodes[i], def->node[i]->input,
                            def->node[i]->n_input));
    return NULL;
}

struct status *graph_from_def(struct arena *arena, const Tensorflow__GraphDef *def,
                              struct library *library, struct graph *graph)
{
    struct builder builder = {.arena = arena, .library = library, .resolve = resolve};
    struct status *status = build(&builder, def);

    if (!status)
        *graph = builder.graph;
    builder_done(&builder);
    return status;
}

/* The indices of the nodes that feed `node`, data edges first. */
static uint32_t *predecessor(struct node *node, size_t edge)
{
    return edge < node->inputs.count ? &node->sources[edge].node
                                     : &node->controls[edge - node->inputs.count];
}

void graph_mark_predecessors(const struct graph *graph, bool *needed, uint32_t *stack)
{
    size_t depth = 0;

    for (uint32_t i = 0; i < graph->node_count; i++)
        if (needed[i])
            stack[depth++] = i;
    while (depth) {
        struct node *node = &graph->nodes[stack[--depth]];

        for (size_t edge = 0; edge < node->inputs.count + node->control_count; edge++) {
            uint32_t from = *predecessor(node, edge);

            if (!needed[from])
                stack[depth++] = from;
            needed[from] = true;
        }
    }
}

struct status *graph_prune(struct graph *graph, bool *needed)
{
    uint32_t *indices = mem_zalloc(graph->node_count, sizeof *indices), kept = 0;

    if (!indices)
        return status_no_memory();
    graph_mark_predecessors(graph, needed, indices);

    for (size_t i = 0; i < graph->node_count; i++) {
        indices[i] = kept;
        if (needed[i])
            graph->nodes[kept++] = graph->nodes[i];
    }
    graph->node_count = kept;
    for (struct node *node = graph->nodes; node < graph->nodes + kept; node++)
        for (size_t edge = 0; edge < node->inputs.count + node->control_count; edge++)
            *predecessor(node, edge) = indices[*predecessor(node, edge)];
    mem_free(indices);
    return NULL;
}

struct status *node_to_bare_def(struct arena *arena, const struct node *node,
                                Tensorflow__NodeDef *def)
{
    tensorflow__node_def__init(def);
    def->name = (char *)node->name;
    def->op = (char *)node->op;
    def->device = (char *)node->device;
    def->attr = node->attrs.entries;
    def->n_attr = node->attrs.count;
    def->n_input = node->inputs.count + node->control_count;
    ARENA_TRY(arena, def->input, def->n_input);
    return NULL;
}

static struct status *node_to_def(struct arena *arena, const struct graph *graph, struct node *node,
                                  Tensorflow__NodeDef *def)
{
    TRY(node_to_bare_def(arena, node, def));
    for (size_t i = 0; i < def->n_input; i++) {
        const char *from = graph->nodes[*predecessor(node, i)].name;

        if (i >= node->inputs.count)
            def->input[i] = arena_printf(arena, "^%s", from);
        else if (node->sources[i].output)
            def->input[i] = arena_printf(arena, "%s:%u", from, node->sources[i].output);
        else
            def->input[i] = (char *)from;
        if (!def->input[i])
            return arena_failure(arena);
    }
    return NULL;
}

struct status *graph_to_def(struct arena *arena, const struct graph *graph,
                            Tensorflow__GraphDef **def)
{
    Tensorflow__GraphDef *new;

    ARENA_TRY(arena, new, 1);
    tensorflow__graph_def__init(new);
    new->n_node = graph->node_count;
    ARENA_TRY(arena, new->node, new->n_node);
    for (size_t i = 0; i < graph->node_count; i++) {
        ARENA_TRY(arena, new->node[i], 1);
        TRY(node_to_def(arena, graph, &graph->nodes[i], new->node[i]));
    }
    *def = new;
    return NULL;
}
