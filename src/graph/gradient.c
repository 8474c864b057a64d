/* The backward sweep. The new graph computes `f` again, and the rules add to it node by node. */
#include "graph/gradient.h"

#include "graph/gradient_rules.h"

struct visit {
    uint32_t readers;           /* edges out of the node that are not yet in the order */
    bool varies;                /* with the arguments */
    struct endpoint *gradients; /* for each output; NULL until one arrives */
};

struct sweep {
    struct editor editor;
    struct graph forward; /* starts with its arguments, and has no nodes for its results */
    size_t argument_count, result_count;
    struct endpoint *results;
    struct visit *visits;
    uint32_t *order; /* readers first */
};

static struct endpoint add_argument(struct editor *editor, size_t index, enum dtype dtype)
{
    return EDITOR_ADD(
        editor, GRADIENT_SITE, "_Arg",
        .attrs = {{"T", attr_of_type(dtype)}, {"index", attr_of_int((int64_t)index)}});
}

static struct status *open_function(struct sweep *sweep, struct arena *arena,
                                    const Tensorflow__FunctionDef *function, struct attrs attrs,
                                    struct library *library)
{
    struct graph *forward = &sweep->forward;
    struct ports arguments, results;

    TRY(graph_from_function(arena, function, attrs, library, forward));
    TRY(signature_apply(arena, function->signature, &attrs, &arguments, &results));
    sweep->argument_count = arguments.count;
    sweep->result_count = results.count;
    forward->node_count -= results.count;
    ARENA_TRY(arena, sweep->results, results.count);
    for (size_t i = 0; i < results.count; i++)
        sweep->results[i] = forward->nodes[forward->node_count + i].sources[0];
    editor_open(&sweep->editor, arena, forward);
    return NULL;
}

static struct status *open_op(struct sweep *sweep, struct arena *arena,
                              const Tensorflow__NameAttrList *op)
{
    Tensorflow__NodeDef def = TENSORFLOW__NODE_DEF__INIT;
    struct node node;

    TRY(gradient_check_op(op->name));
    def.name = def.op = op->name;
    def.attr = op->attr;
    def.n_attr = op->n_attr;
    TRY(node_from_def(arena, &def, NULL, (struct attrs){0}, &node));
    sweep->argument_count = node.inputs.count;
    sweep->result_count = node.outputs.count;
    ARENA_TRY(arena, node.sources, node.inputs.count);
    ARENA_TRY(arena, sweep->results, node.outputs.count);

    editor_open(&sweep->editor, arena, &sweep->forward);
    for (size_t i = 0; i < node.inputs.count; i++)
        node.sources[i] = add_argument(&sweep->editor, i, node.inputs.types[i]);
    uint32_t index = editor_import(&sweep->editor, GRADIENT_SITE.name, &node, 0);
    for (uint32_t i = 0; i < node.outputs.count; i++)
        sweep->results[i] = (struct endpoint){index, i};
    sweep->forward = sweep->editor.graph;
    return editor_status(&sweep->editor);
}

/* Such an edge is left out of the order. No gradient crosses it, as Merge has no rule. */
static bool closes_loop(const struct sweep *sweep, struct endpoint source)
{
    return sweep->forward.nodes[source.node].role == NODE_NEXT_ITERATION;
}

static struct status *sort_nodes(struct sweep *sweep)
{
    const struct graph *forward = &sweep->forward;
    size_t sorted = 0;

    ARENA_TRY(sweep->editor.arena, sweep->visits, forward->node_count);
    ARENA_TRY(sweep->editor.arena, sweep->order, forward->node_count);
    for (size_t i = 0; i < forward->node_count; i++)
        for (size_t j = 0; j < forward->nodes[i].inputs.count; j++)
            if (!closes_loop(sweep, forward->nodes[i].sources[j]))
                sweep->visits[forward->nodes[i].sources[j].node].readers++;
    for (uint32_t i = 0; i < forward->node_count; i++)
        if (!sweep->visits[i].readers)
            sweep->order[sorted++] = i;
    for (size_t i = 0; i < sorted; i++) {
        const struct node *node = &forward->nodes[sweep->order[i]];

        for (size_t j = 0; j < node->inputs.count; j++)
            if (!closes_loop(sweep, node->sources[j]) &&
                !--sweep->visits[node->sources[j].node].readers)
                sweep->order[sorted++] = node->sources[j].node;
    }
    return sorted == forward->node_count ? NULL : invalid_argument("the function has a cycle");
}

static void mark_varying(struct sweep *sweep)
{
    for (size_t i = sweep->forward.node_count; i-- > 0;) {
        const struct node *node = &sweep->forward.nodes[sweep->order[i]];
        struct visit *visit = &sweep->visits[sweep->order[i]];

        visit->varies = sweep->order[i] < sweep->argument_count;
        for (size_t j = 0; j < node->inputs.count; j++)
            visit->varies |=
                sweep->visits[node->sources[j].node].varies || closes_loop(sweep, node->sources[j]);
    }
}

static struct status *no_gradients(struct arena *arena, size_t count, struct endpoint **gradients)
{
    ARENA_TRY(arena, *gradients, count);
    for (size_t i = 0; i < count; i++)
        (*gradients)[i] = NO_GRADIENT;
    return NULL;
}

static struct status *accumulate(struct sweep *sweep, struct endpoint of, struct endpoint gradient)
{
    struct visit *visit = &sweep->visits[of.node];

    if (gradient.node == NO_NODE || !visit->varies ||
        dtype_in(endpoint_type(&sweep->forward, of), DT_BIT(DT_BOOL) | DT_BIT(DT_STRING)))
        return NULL;
    if (!visit->gradients)
        TRY(no_gradients(sweep->editor.arena, sweep->forward.nodes[of.node].outputs.count,
                         &visit->gradients));

    struct endpoint *sum = &visit->gradients[of.output];
    *sum = sum->node == NO_NODE ? gradient : FORMULA(&sweep->editor, "AddN(a,b)", *sum, gradient);
    return editor_status(&sweep->editor);
}

static struct status *step_back(struct sweep *sweep, uint32_t index)
{
    struct backward step = {&sweep->editor, &sweep->forward.nodes[index], index,
                            sweep->visits[index].gradients};

    if (!step.of_outputs || index < sweep->argument_count)
        return NULL;
    TRY(no_gradients(sweep->editor.arena, step.node->inputs.count, &step.of_inputs));
    TRY(status_at_node(gradient_apply_rule(&step), step.node->name));
    for (size_t i = 0; i < step.node->inputs.count; i++)
        TRY(accumulate(sweep, step.node->sources[i], step.of_inputs[i]));
    return NULL;
}

static struct status *differentiate(struct sweep *sweep)
{
    struct editor *editor = &sweep->editor;

    TRY(editor_status(editor));
    TRY(sort_nodes(sweep));
    mark_varying(sweep);
    for (size_t i = 0; i < sweep->result_count; i++) {
        enum dtype dtype = gradient_type(endpoint_type(&sweep->forward, sweep->results[i]));

        TRY(accumulate(sweep, sweep->results[i],
                       add_argument(editor, sweep->argument_count + i, dtype)));
    }
    for (size_t i = 0; i < sweep->forward.node_count; i++)
        TRY(step_back(sweep, sweep->order[i]));
    for (uint32_t i = 0; i < sweep->argument_count; i++) {
        const struct endpoint *arrived = sweep->visits[i].gradients;
        struct endpoint gradient =
            arrived ? arrived[0] : gradient_zeros(editor, (struct endpoint){i, 0});

        EDITOR_ADD(editor, GRADIENT_SITE, "_Retval", INPUTS(gradient),
                   .attrs = {{"index", attr_of_int(i)}});
    }
    return NULL;
}

static struct status *prune(struct arena *arena, struct graph *graph)
{
    bool *needed;

    ARENA_TRY(arena, needed, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++)
        needed[i] = graph->nodes[i].signature->is_stateful; /* arguments and results are */
    return graph_prune(graph, needed);
}

struct status *graph_from_gradient(struct arena *arena, struct attrs attrs, struct library *library,
                                   struct graph *graph)
{
    const Tensorflow__AttrValue *value = attrs_find(attrs, "f");
    const Tensorflow__FunctionDef *function;
    struct sweep sweep = {0};

    if (!value || value->value_case != TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
        return invalid_argument(GRADIENT_OP " needs a function as its attribute 'f'");

    const Tensorflow__NameAttrList *f = value->func;
    TRY(library_find_gradient(library, f->name, arena, &function));
    if (function)
        return graph_from_function(arena, function, ATTRS_OF(f), library, graph);

    TRY(library_find(library, f->name, arena, &function));
    struct status *status = function ? open_function(&sweep, arena, function, ATTRS_OF(f), library)
                                     : open_op(&sweep, arena, f);
    status = editor_close(&sweep.editor, status ? status : differentiate(&sweep), graph);
    return status ? status_prefix(status, "in the gradient of %s: ", f->name) : prune(arena, graph);
}
