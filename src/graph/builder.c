#include "graph/builder.h"

#include "base/memory.h"

struct status *builder_reserve(struct builder *builder, size_t node_count)
{
    if (node_count > GRAPH_MAX_NODES)
        return invalid_argument("a graph has %zu nodes, and the limit is %d", node_count,
                                GRAPH_MAX_NODES);
    ARENA_TRY(builder->arena, builder->graph.nodes, node_count);
    builder->entries = mem_zalloc(node_count, sizeof *builder->entries);
    return builder->entries ? NULL : status_no_memory();
}

void builder_done(struct builder *builder)
{
    map_clear(&builder->names);
    mem_free(builder->entries);
}

struct status *builder_add(struct builder *builder, const Tensorflow__NodeDef *def)
{
    size_t index = builder->graph.node_count, size = strlen(def->name);

    if (map_find(&builder->names, def->name, size))
        return invalid_argument("two nodes are called '%s'", def->name);
    TRY(node_from_def(builder->arena, def, builder->library, builder->caller,
                      &builder->graph.nodes[index]));
    builder->graph.node_count++;
    return map_insert(&builder->names, &builder->entries[index], def->name, size);
}

struct status *builder_find(const struct builder *builder, struct span name, uint32_t *index)
{
    const struct map_entry *entry = map_find(&builder->names, name.data, name.size);

    if (!entry)
        return invalid_argument("there is no node '%.*s'", SPAN_ARGS(name));
    *index = (uint32_t)(entry - builder->entries);
    return NULL;
}

static struct status *check_edge(const struct graph *graph, const struct node *node, size_t input)
{
    struct endpoint source = node->sources[input];
    const struct node *from = &graph->nodes[source.node];

    if (source.output >= from->outputs.count)
        return invalid_argument("input %zu is output %u of '%s', which has %zu", input,
                                source.output, from->name, from->outputs.count);

    enum dtype given = from->outputs.types[source.output], wanted = node->inputs.types[input];
    bool gives_reference = from->outputs.is_reference[source.output];
    bool wants_reference = node->inputs.is_reference[input];
    if (given == wanted && (gives_reference || !wants_reference))
        return NULL;
    return invalid_argument("input %zu of %s must be %s%s, but '%s' gives %s%s", input, node->op,
                            dtype_name(wanted), wants_reference ? "_ref" : "", from->name,
                            dtype_name(given), gives_reference ? "_ref" : "");
}

static struct status *connect(struct builder *builder, struct node *node, char *const *inputs,
                              size_t count)
{
    size_t data_count = 0;

    for (size_t i = 0; i < count; i++)
        data_count += inputs[i][0] != '^';
    if (data_count != node->inputs.count)
        return invalid_argument("%s takes %zu inputs, not %zu", node->op, node->inputs.count,
                                data_count);
    ARENA_TRY(builder->arena, node->sources, data_count);
    ARENA_TRY(builder->arena, node->controls, count - data_count);

    for (size_t i = 0, input = 0; i < count; i++) {
        struct span name = span_of(inputs[i]);

        if (span_take_prefix(&name, "^")) {
            TRY(builder_find(builder, name, &node->controls[node->control_count++]));
        } else {
            TRY(builder->resolve(builder, name, &node->sources[input]));
            TRY(check_edge(&builder->graph, node, input++));
        }
    }
    return NULL;
}

struct status *builder_connect(struct builder *builder, struct node *node, char *const *inputs,
                               size_t count)
{
    return status_at_node(connect(builder, node, inputs, count), node->name);
}
