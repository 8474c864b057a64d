/* What a context can run: its functions, and single ops. */
#include "eager/context.h"
#include "exec/missing.h"

/* A plan with more than this in its attributes, such as a large Const, is not worth keeping. */
#define CACHED_NODE_MAX (4 * KIB)

static struct status *add_component(struct context *context,
                                    const Tensorflow__FunctionDef *function,
                                    struct library *library)
{
    struct functions *functions;

    TRY(functions_new(context->device, library, &functions));
    struct status *status =
        catalog_put(&context->components, span_of(function->signature->name), functions);
    object_unref(functions);
    return status;
}

static bool remove_whole(struct context *context, const char *name)
{
    catalog_remove(&context->partitioned, span_of(name));
    return functions_remove(context->functions, name);
}

static struct status *add_all(struct library *library, const Tensorflow__FunctionDef *function,
                              const Tensorflow__FunctionDefLibrary *others, struct arena *home)
{
    TRY(library_add_all(library, others, home));
    return library_add(library, function, home);
}

struct status *context_add_function(struct context *context,
                                    const Tensorflow__FunctionDef *function,
                                    const Tensorflow__FunctionDefLibrary *library,
                                    bool is_component, struct arena *home)
{
    struct library *own;

    if (!function || !function->signature)
        return invalid_argument("a function has no name");
    if (!is_component) {
        remove_whole(context, function->signature->name);
        return add_all(functions_library(context->functions), function, library, home);
    }

    TRY(library_new(&own));
    struct status *status = add_all(own, function, library, home);
    if (!status)
        status = add_component(context, function, own);
    object_unref(own);
    return status;
}

struct status *context_remove_function(struct context *context, const char *name)
{
    if (remove_whole(context, name) || catalog_remove(&context->components, span_of(name)))
        return NULL;
    return invalid_argument("Tried to remove non-existent function '%s'.", name);
}

struct status *context_find_component(struct context *context, const char *name,
                                      struct functions **functions)
{
    struct functions *found = catalog_get(&context->components, span_of(name));

    if (!found)
        return status_new(STATUS_INTERNAL, "the component function %s is not registered", name);
    *functions = found;
    return NULL;
}

/* Single ops */

static struct status *make_port(struct arena *arena, const struct node *op, bool is_result,
                                uint32_t index, struct node *node)
{
    const struct ports *ports = is_result ? &op->outputs : &op->inputs;
    Tensorflow__NodeDef def = TENSORFLOW__NODE_DEF__INIT;
    struct attrs attrs = {0};

    if (ports->is_reference[index])
        return invalid_argument("%s passes a reference, which eager execution cannot", op->op);
    TRY(attrs_add(arena, &attrs, "T", attr_of_type(ports->types[index])));
    TRY(attrs_add(arena, &attrs, "index", attr_of_int(index)));
    def.name = (char *)op->name;
    def.op = is_result ? "_Retval" : "_Arg";
    def.attr = attrs.entries;
    def.n_attr = attrs.count;
    return node_from_def(arena, &def, NULL, (struct attrs){0}, node);
}

/* The op, then its arguments, then its results. */
static struct status *surround(struct arena *arena, struct node op, struct graph *graph)
{
    struct node *nodes, *next;

    ARENA_TRY(arena, op.sources, op.inputs.count);
    ARENA_TRY(arena, nodes, 1 + op.inputs.count + op.outputs.count);
    nodes[0] = op;
    next = nodes + 1;
    for (uint32_t i = 0; i < op.inputs.count; i++, next++) {
        TRY(make_port(arena, &op, false, i, next));
        op.sources[i].node = 1 + i;
    }
    for (uint32_t i = 0; i < op.outputs.count; i++, next++) {
        TRY(make_port(arena, &op, true, i, next));
        ARENA_TRY(arena, next->sources, 1);
        next->sources->output = i;
    }
    *graph = (struct graph){nodes, (size_t)(next - nodes)};
    return NULL;
}

/* The kernel of such an op may own the resource, which must not go when the cache drops a plan. */
static bool makes_resource(const struct node *op)
{
    for (size_t i = 0; i < op->outputs.count; i++)
        if (op->outputs.types[i] == DT_RESOURCE)
            return true;
    return false;
}

static struct status *compile_op(struct context *context, struct span encoded, struct arena *home,
                                 struct plan **plan)
{
    Tensorflow__NodeDef *def;
    struct graph graph;
    struct node op;

    TRY(message_decode(home, &tensorflow__node_def__descriptor, wire_reader_of(encoded), &def));
    def->name = def->op;
    TRY(node_from_def(home, def, NULL, (struct attrs){0}, &op));
    if (op.role != NODE_PLAIN && op.role != NODE_SEND && op.role != NODE_RECV)
        return invalid_argument("%s runs only as part of a graph", op.op);
    if (op.role == NODE_RECV &&
        context_has_device(context, span_of_bytes(attrs_find(op.attrs, "send_device")->s)))
        return invalid_argument("a task cannot copy a tensor from itself");
    TRY(check_for_missing_ops(context->device, functions_library(context->functions), &def, 1));
    TRY(surround(home, op, &graph));
    return plan_compile(context->device, &graph, home, makes_resource(&op), plan);
}

struct status *context_op_plan(struct context *context, struct span node, struct plan **plan)
{
    struct plan *found = catalog_get(&context->op_plans, node);
    struct arena *home;

    if (!found) {
        TRY(arena_new(&home));
        struct status *status = compile_op(context, node, home, &found);
        object_unref(home);
        TRY(status);

        /* Each copy has a name of its own, so its plan is never needed again. */
        if (found->graph.nodes[0].role == NODE_PLAIN && node.size <= CACHED_NODE_MAX)
            object_unref(catalog_put(&context->op_plans, node, found));
    }
    *plan = found;
    return NULL;
}
