/* Writes a part of a graph as a function. */
#include "graph/editor.h"
#include "graph/partition.h"

struct component {
    struct arena *arena;
    const struct graph *graph;
    Tensorflow__FunctionDef *function;
};

/* Stores `made`, which came from the arena and may be NULL for lack of memory. */
static struct status *keep(struct component *self, char **place, char *made)
{
    *place = made;
    return made ? NULL : arena_failure(self->arena);
}

static size_t port_of(const struct node *node)
{
    return (size_t)attrs_find(node->attrs, "index")->i;
}

/* An argument's own name may be "list:1", which a signature cannot have. */
static char *name_of(struct component *self, const struct node *node)
{
    if (node->role == NODE_ARGUMENT && strchr(node->name, ':'))
        return arena_printf(self->arena, "list_argument_%zu_", port_of(node));
    return (char *)node->name;
}

/* "argument" or "node:output:index" */
static char *spell_source(struct component *self, struct endpoint source)
{
    const struct node *node = &self->graph->nodes[source.node];
    Tensorflow__OpDef__ArgDef *const *output = node->signature->output_arg;
    size_t index = source.output;

    if (node->role == NODE_ARGUMENT)
        return name_of(self, node);
    while (index >= argument_width(*output, node->attrs))
        index -= argument_width(*output++, node->attrs);
    return arena_printf(self->arena, "%s:%s:%zu", node->name, (*output)->name, index);
}

static struct status *declare(struct component *self, Tensorflow__OpDef__ArgDef **place, char *name,
                              enum dtype dtype)
{
    ARENA_TRY(self->arena, *place, 1);
    tensorflow__op_def__arg_def__init(*place);
    (*place)->type = (int32_t)dtype;
    return keep(self, &(*place)->name, name);
}

static struct status *add_entry(struct component *self, Tensorflow__FunctionDef__NameEntry **place,
                                const char *key, char *value)
{
    ARENA_TRY(self->arena, *place, 1);
    tensorflow__function_def__name_entry__init(*place);
    (*place)->key = (char *)key;
    return keep(self, &(*place)->value, value);
}

static struct status *add_result(struct component *self, const struct node *node)
{
    size_t port = port_of(node);
    char *name = arena_printf(self->arena, "result_%zu_", port);

    TRY(declare(self, &self->function->signature->output_arg[port], name, node->inputs.types[0]));
    return add_entry(self, &self->function->ret[port], name, spell_source(self, node->sources[0]));
}

static struct status *add_node(struct component *self, const struct node *node)
{
    Tensorflow__NodeDef *def;

    ARENA_TRY(self->arena, def, 1);
    TRY(node_to_bare_def(self->arena, node, def));
    for (size_t i = 0; i < node->inputs.count; i++)
        TRY(keep(self, &def->input[i], spell_source(self, node->sources[i])));
    for (size_t i = node->inputs.count; i < def->n_input; i++) {
        TRY(keep(self, &def->input[i],
                 name_of(self, &self->graph->nodes[node_predecessor(node, i)])));
        TRY(keep(self, &def->input[i], arena_printf(self->arena, "^%s", def->input[i])));
    }
    self->function->node_def[self->function->n_node_def++] = def;
    return NULL;
}

/* A task prunes what leads to no result, so the nodes that nothing follows become results. */
static struct status *add_control_results(struct component *self)
{
    const struct graph *graph = self->graph;
    Tensorflow__FunctionDef *function = self->function;
    bool *is_followed;

    ARENA_TRY(self->arena, is_followed, graph->node_count);
    ARENA_TRY(self->arena, function->control_ret, graph->node_count);
    ARENA_TRY(self->arena, function->signature->control_output, graph->node_count);
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t edge = 0; edge < node_edge_count(node); edge++)
            is_followed[node_predecessor(node, edge)] = true;
    for (size_t i = 0; i < graph->node_count; i++) {
        char *name = (char *)graph->nodes[i].name;

        if (is_followed[i] || graph->nodes[i].role != NODE_PLAIN)
            continue;
        function->signature->control_output[function->signature->n_control_output++] = name;
        TRY(add_entry(self, &function->control_ret[function->n_control_ret++], name, name));
    }
    return NULL;
}

struct status *part_to_function(struct arena *arena, const struct part *part, const char *name,
                                Tensorflow__FunctionDef **function)
{
    Tensorflow__FunctionDef *new = message_new(arena, &tensorflow__function_def__descriptor);
    Tensorflow__OpDef *signature = message_new(arena, &tensorflow__op_def__descriptor);
    struct component self = {arena, &part->graph, new};

    if (!new || !signature)
        return arena_failure(arena);
    new->signature = signature;
    signature->name = (char *)name;
    signature->is_stateful = true;
    signature->n_input_arg = part->argument_count;
    signature->n_output_arg = new->n_ret = part->result_count;
    ARENA_TRY(arena, signature->input_arg, part->argument_count);
    ARENA_TRY(arena, signature->output_arg, part->result_count);
    ARENA_TRY(arena, new->ret, part->result_count);
    ARENA_TRY(arena, new->node_def, part->graph.node_count);

    for (size_t i = 0; i < part->graph.node_count; i++) {
        const struct node *node = &part->graph.nodes[i];

        if (node->role == NODE_ARGUMENT)
            TRY(declare(&self, &signature->input_arg[port_of(node)], name_of(&self, node),
                        node->outputs.types[0]));
        else
            TRY(node->role == NODE_RESULT ? add_result(&self, node) : add_node(&self, node));
    }
    TRY(add_control_results(&self));
    *function = new;
    return NULL;
}
