/* Turns a function into a graph: its arguments' nodes, then its body, then its results' nodes.
 *
 * The first tensor of an argument has the argument's name and the others "NAME:1" and so on. */
#include "graph/builder.h"

struct instantiation {
    struct builder builder;
    const Tensorflow__FunctionDef *function;
    struct ports arguments, results;
    struct map returned; /* the entries of `ret`, by key */
    struct map outputs;  /* of the nodes that call a function, which may have a million */
};

/* Its key is "node:output". */
struct output {
    struct map_entry entry;
    size_t first, width;
};

struct returned {
    struct map_entry entry;
    char *value;
};

static struct status *index_outputs(struct instantiation *self, const struct node *node)
{
    struct output *outputs;

    ARENA_TRY(self->builder.arena, outputs, node->signature->n_output_arg);
    for (size_t i = 0, first = 0; i < node->signature->n_output_arg; first += outputs[i++].width) {
        const Tensorflow__OpDef__ArgDef *argument = node->signature->output_arg[i];
        const char *key = arena_printf(self->builder.arena, "%s:%s", node->name, argument->name);

        if (!key)
            return arena_failure(self->builder.arena);
        outputs[i] =
            (struct output){.first = first, .width = argument_width(argument, node->attrs)};
        if (!map_find(&self->outputs, key, strlen(key)))
            TRY(map_insert(&self->outputs, &outputs[i].entry, key, strlen(key)));
    }
    return NULL;
}

/* `name` is the end of `key`. An output that does not exist has no width. */
static struct output find_output(const struct instantiation *self, const struct node *node,
                                 struct span key, struct span name)
{
    struct output found = {0};

    if (node->calls_function) {
        const struct output *indexed =
            MAP_FIND(&self->outputs, key.data, key.size, struct output, entry);

        return indexed ? *indexed : found;
    }
    for (size_t i = 0; i < node->signature->n_output_arg; i++, found.first += found.width) {
        found.width = argument_width(node->signature->output_arg[i], node->attrs);
        if (span_equal(name, span_of(node->signature->output_arg[i]->name)))
            return found;
    }
    return (struct output){0};
}

/* "argument", "argument:1", "node:output" or "node:output:1" */
static struct status *resolve(struct builder *builder, struct span name, struct endpoint *source)
{
    struct span rest = name, first = span_take_until(&rest, ':');
    uint64_t index = 0;

    TRY(builder_find(builder, first, &source->node));

    const struct node *node = &builder->graph.nodes[source->node];
    if (node->role == NODE_ARGUMENT) {
        source->output = 0;
        return !rest.size || span_equal(rest, span_of("0"))
                   ? NULL
                   : builder_find(builder, name, &source->node);
    }

    struct span output = span_take_until(&rest, ':');
    if (rest.size && !span_to_unsigned(rest, 10, &index))
        return invalid_argument("'%.*s' names no output", SPAN_ARGS(name));

    struct span key = {name.data, MIN(first.size + 1 + output.size, name.size)};
    struct output found =
        find_output(CONTAINER_OF(builder, struct instantiation, builder), node, key, output);
    if (index >= found.width)
        return invalid_argument("node '%s' has no output %.*s:%zu", node->name, SPAN_ARGS(output),
                                (size_t)index);
    source->output = (uint32_t)(found.first + index);
    return NULL;
}

static struct status *add_port(struct builder *builder, const char *op, char *name, size_t index,
                               enum dtype dtype)
{
    Tensorflow__NodeDef def = TENSORFLOW__NODE_DEF__INIT;
    struct attrs attrs = {0};

    if (!name)
        return arena_failure(builder->arena);
    TRY(attrs_add(builder->arena, &attrs, "T", attr_of_type(dtype)));
    TRY(attrs_add(builder->arena, &attrs, "index", attr_of_int((int64_t)index)));
    def.name = name;
    def.op = (char *)op;
    def.attr = attrs.entries;
    def.n_attr = attrs.count;
    return builder_add(builder, &def);
}

static struct status *add_arguments(struct instantiation *self)
{
    const Tensorflow__OpDef *signature = self->function->signature;
    struct builder *builder = &self->builder;

    for (size_t i = 0, index = 0; i < signature->n_input_arg; i++) {
        const Tensorflow__OpDef__ArgDef *argument = signature->input_arg[i];

        for (size_t j = 0; j < argument_width(argument, builder->caller); j++, index++) {
            char *name =
                j ? arena_printf(builder->arena, "%s:%zu", argument->name, j) : argument->name;

            TRY(add_port(builder, "_Arg", name, index, self->arguments.types[index]));
        }
    }
    return NULL;
}

static struct status *index_returned(struct instantiation *self)
{
    struct returned *returned;

    ARENA_TRY(self->builder.arena, returned, self->function->n_ret);
    for (size_t i = self->function->n_ret; i-- > 0;) {
        const Tensorflow__FunctionDef__NameEntry *given = self->function->ret[i];

        returned[i].value = given->value;
        if (!map_find(&self->returned, given->key, strlen(given->key)))
            TRY(map_insert(&self->returned, &returned[i].entry, given->key, strlen(given->key)));
    }
    return NULL;
}

static struct status *add_result(struct instantiation *self, const char *name, size_t index,
                                 char *source)
{
    struct builder *builder = &self->builder;

    if (!source)
        return arena_failure(builder->arena);
    TRY(add_port(builder, "_Retval", arena_printf(builder->arena, "%s_RetVal_%zu", name, index),
                 index, self->results.types[index]));
    return builder_connect(builder, &builder->graph.nodes[builder->graph.node_count - 1], &source,
                           1);
}

static struct status *add_results(struct instantiation *self)
{
    const Tensorflow__OpDef *signature = self->function->signature;

    TRY(index_returned(self));
    for (size_t i = 0, index = 0; i < signature->n_output_arg; i++) {
        const char *name = signature->output_arg[i]->name;
        size_t width = argument_width(signature->output_arg[i], self->builder.caller);
        const struct returned *returned =
            MAP_FIND(&self->returned, name, strlen(name), struct returned, entry);

        if (!returned)
            return invalid_argument("nothing is returned as '%s'", name);
        for (size_t j = 0; j < width; j++)
            TRY(add_result(self, name, index++,
                           j ? arena_printf(self->builder.arena, "%s:%zu", returned->value, j)
                             : returned->value));
    }
    return NULL;
}

static struct status *prune(struct instantiation *self)
{
    struct graph *graph = &self->builder.graph;
    bool *needed;
    uint32_t index;

    ARENA_TRY(self->builder.arena, needed, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++)
        needed[i] = graph->nodes[i].signature->is_stateful; /* arguments and results are */
    for (size_t i = 0; i < self->function->n_control_ret; i++) {
        TRY(builder_find(&self->builder, span_of(self->function->control_ret[i]->value), &index));
        needed[index] = true;
    }
    return graph_prune(graph, needed);
}

static struct status *instantiate(struct instantiation *self)
{
    const Tensorflow__FunctionDef *function = self->function;
    struct builder *builder = &self->builder;

    TRY(signature_apply(builder->arena, function->signature, &builder->caller, &self->arguments,
                        &self->results));
    TRY(builder_reserve(builder,
                        self->arguments.count + function->n_node_def + self->results.count));
    TRY(add_arguments(self));
    for (size_t i = 0; i < function->n_node_def; i++) {
        const struct node *node = &builder->graph.nodes[builder->graph.node_count];

        TRY(builder_add(builder, function->node_def[i]));
        if (node->calls_function)
            TRY(index_outputs(self, node));
    }
    for (size_t i = 0; i < function->n_node_def; i++)
        TRY(builder_connect(builder, &builder->graph.nodes[self->arguments.count + i],
                            function->node_def[i]->input, function->node_def[i]->n_input));
    TRY(add_results(self));
    return prune(self);
}

struct status *graph_from_function(struct arena *arena, const Tensorflow__FunctionDef *function,
                                   struct attrs attrs, struct library *library, struct graph *graph)
{
    struct instantiation self = {
        .builder = {.arena = arena, .library = library, .caller = attrs, .resolve = resolve},
        .function = function};
    struct status *status = instantiate(&self);

    if (!status)
        *graph = self.builder.graph;
    map_clear(&self.returned);
    map_clear(&self.outputs);
    builder_done(&self.builder);
    return status_prefix(status, "in function %s: ", function->signature->name);
}
