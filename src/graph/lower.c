#include "graph/lower.h"

#include "graph/inline.h"

/* Past these, calls stay calls: a few small functions can stand for billions of nodes. */
#define INLINE_MAX_DEPTH 64
#define INLINE_MAX_NODES 1000000

/* The body that a node was copied from, or the graph itself. */
struct origin {
    const struct origin *caller;
    const Tensorflow__FunctionDef *function;
    bool may_be_dead; /* or inside a loop: then calls in it need a pivot */
    size_t depth;
};

struct history {
    const struct origin *origin;
    struct moved_outputs moved;
};

struct lowering {
    bool keeps_control_flow;
    struct editor editor;
    struct library *library;
    struct buffer histories; /* a struct history for each node */
};

/* A node that is being replaced. */
struct call {
    struct lowering *lowering;
    struct editor *editor;
    uint32_t index;
    struct node node;
    struct site site;
    const struct origin *origin;
    struct endpoint *outputs;
    uint32_t finished;
};

static struct history *history_of(struct lowering *lowering, size_t index)
{
    return (struct history *)(void *)lowering->histories.data + index;
}

/* The nodes that have no history yet came from `origin`. */
static struct status *record(struct lowering *lowering, const struct origin *origin)
{
    while (!lowering->histories.failure &&
           lowering->histories.size / sizeof(struct history) < lowering->editor.graph.node_count)
        buffer_append(&lowering->histories, &(struct history){origin}, sizeof(struct history));
    return buffer_status(&lowering->histories);
}

static bool has_switch(const struct graph *graph, size_t first)
{
    for (size_t i = first; i < graph->node_count; i++)
        if (graph->nodes[i].role == NODE_SWITCH || graph->nodes[i].role == NODE_ENTER)
            return true;
    return false;
}

static const Tensorflow__NameAttrList *callee_in(const struct call *call, const char *attr)
{
    return attrs_find(call->node.attrs, attr)->func;
}

/* Completes `inlining` and carries it out. `label` may be NULL. */
static struct status *inline_callee(struct call *call, const Tensorflow__NameAttrList *callee,
                                    const char *label, struct inlining inlining,
                                    struct inlined *inlined)
{
    struct editor *editor = call->editor;
    size_t first = editor->graph.node_count;
    struct origin *origin;

    TRY(library_find(call->lowering->library, callee->name, editor->arena, &inlining.function));
    if (!inlining.function)
        return not_found("there is no function '%s'", callee->name);
    inlining.attrs = ATTRS_OF(callee);
    inlining.site = call->site;
    if (label &&
        !(inlining.site.name = arena_printf(editor->arena, "%s/%s", call->site.name, label)))
        return arena_failure(editor->arena);
    TRY(record(call->lowering, call->origin));
    TRY(editor_inline(editor, call->lowering->library, &inlining, inlined));

    ARENA_TRY(editor->arena, origin, 1);
    *origin = (struct origin){call->origin, inlining.function,
                              inlining.pivot != NO_NODE || has_switch(&editor->graph, first),
                              call->origin->depth + 1};
    return record(call->lowering, origin);
}

/* A node that runs if and when the call would have, or NO_NODE if that is always and at once. */
static uint32_t add_entry(struct call *call)
{
    const struct node *node = &call->node;
    bool has_other = node->control_count;

    if (!node->control_count && !call->origin->may_be_dead)
        return NO_NODE;

    uint32_t entry = EDITOR_ADD(call->editor, call->site, "NoOp", "entry").node;
    for (size_t i = 0; i < node->control_count; i++)
        editor_order(call->editor, node->controls[i], entry);
    for (size_t i = 0; i < node->inputs.count; i++)
        has_other |= node->inputs.types[i] != DT_RESOURCE;
    /* To wait for a handle would cost a message from its task, and say nothing new. */
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.types[i] != DT_RESOURCE || !has_other)
            editor_order(
                call->editor,
                EDITOR_ADD(call->editor, call->site, "Identity", "input", INPUTS(node->sources[i]))
                    .node,
                entry);
    return entry;
}

static struct status *lower_call(struct call *call)
{
    const struct node *node = &call->node;
    const Tensorflow__NameAttrList own = {
        .name = (char *)node->op, .attr = node->attrs.entries, .n_attr = node->attrs.count};
    struct inlined body;

    TRY(inline_callee(call, node->calls_function ? &own : callee_in(call, "f"), NULL,
                      (struct inlining){.arguments = node->sources,
                                        .argument_count = node->inputs.count,
                                        .pivot = add_entry(call),
                                        .expected = &node->outputs},
                      &body));
    call->outputs = body.results;
    call->finished = body.effects;
    return NULL;
}

/* Switch takes only a boolean scalar, which TensorFlow's own conditions are. */
static struct endpoint as_predicate(struct call *call, struct endpoint value)
{
    if (attrs_flag(call->node.attrs, "_lower_using_switch_merge") &&
        endpoint_type(&call->editor->graph, value) == DT_BOOL)
        return value;
    return EDITOR_ADD(call->editor, call->site, "ToBool", INPUTS(value));
}

static struct endpoint add_merge(struct call *call, const struct endpoint *inputs, size_t count)
{
    return EDITOR_ADD(call->editor, call->site, "Merge", .inputs = inputs, .input_count = count,
                      .attrs = {{"N", attr_of_int((int64_t)count)}});
}

/* Output i of `choice` is alive if branch i is taken. */
static struct status *lower_branches(struct call *call, struct endpoint choice,
                                     const Tensorflow__NameAttrList *const *branches, size_t count)
{
    const struct node *node = &call->node;
    struct editor *editor = call->editor;
    struct inlined *bodies;
    struct endpoint *ends;

    ARENA_TRY(editor->arena, bodies, count);
    ARENA_TRY(editor->arena, ends, count);
    editor_order(editor, add_entry(call), choice.node);
    for (uint32_t i = 0; i < count; i++) {
        const char *label = arena_printf(editor->arena, "branch_%u", i);
        struct endpoint pivot =
            EDITOR_ADD(editor, call->site, "Identity", "pivot", INPUTS(output_of(choice, i)));

        if (!label)
            return arena_failure(editor->arena);
        TRY(inline_callee(call, branches[i], label,
                          (struct inlining){.arguments = node->sources + 1,
                                            .argument_count = node->inputs.count - 1,
                                            .pivot = pivot.node,
                                            .expected = &node->outputs},
                          &bodies[i]));
        ends[i] = EDITOR_ADD(editor, call->site, "Identity", "taken", INPUTS(pivot));
        editor_order(editor, bodies[i].effects, ends[i].node);
    }
    call->finished = add_merge(call, ends, count).node;
    for (size_t output = 0; output < node->outputs.count; output++) {
        for (size_t i = 0; i < count; i++)
            ends[i] = bodies[i].results[output];
        call->outputs[output] = add_merge(call, ends, count);
    }
    return NULL;
}

static struct status *lower_if(struct call *call)
{
    const Tensorflow__NameAttrList *branches[] = {callee_in(call, "else_branch"),
                                                  callee_in(call, "then_branch")};
    struct endpoint predicate = as_predicate(call, call->node.sources[0]);

    return lower_branches(
        call, EDITOR_ADD(call->editor, call->site, "Switch", INPUTS(predicate, predicate)),
        branches, ARRAY_SIZE(branches));
}

static struct status *lower_case(struct call *call)
{
    const Tensorflow__AttrValue__ListValue *list =
        attr_list(attrs_find(call->node.attrs, "branches"));
    struct endpoint index = call->node.sources[0];
    struct endpoint choice =
        EDITOR_ADD(call->editor, call->site, "_SwitchN", INPUTS(index, index),
                   .attrs = {{"num_outs", attr_of_int((int64_t)list->n_func)}});

    return lower_branches(call, choice, (const Tensorflow__NameAttrList *const *)list->func,
                          list->n_func);
}

/* Returns the variable's Merge. A resource cannot change from turn to turn, so it has none. */
static struct endpoint enter_loop(struct call *call, struct endpoint value, uint32_t entry,
                                  bool is_constant)
{
    struct endpoint enter = EDITOR_ADD(
        call->editor, call->site, "Enter", INPUTS(value),
        .attrs = {{"frame_name", attr_of_string(span_of(call->site.name))},
                  {"is_constant", attr_of_bool(is_constant)},
                  {"parallel_iterations", *attrs_find(call->node.attrs, "parallel_iterations")}});

    if (is_constant)
        return enter;
    editor_order(call->editor, entry, enter.node);
    return add_merge(call, (struct endpoint[]){enter, enter}, 2);
}

/* Returns the variable as the body sees it. */
static struct endpoint leave_loop(struct call *call, struct endpoint merge,
                                  struct endpoint condition, struct endpoint *exit)
{
    struct endpoint test = EDITOR_ADD(call->editor, call->site, "Switch", INPUTS(merge, condition));

    *exit = EDITOR_ADD(call->editor, call->site, "Exit", INPUTS(test));
    return output_of(test, 1);
}

static uint32_t close_loop(struct call *call, struct endpoint merge, struct endpoint value)
{
    struct endpoint next = EDITOR_ADD(call->editor, call->site, "NextIteration", INPUTS(value));

    editor_connect(call->editor, next, merge.node, 1);
    return next.node;
}

/* One more variable, a token, makes each turn wait for the effects of the one before. */
static struct status *lower_while(struct call *call)
{
    const struct node *node = &call->node;
    struct editor *editor = call->editor;
    size_t count = node->inputs.count;
    struct endpoint *merges, *inside, finished;
    struct inlined test, body;

    ARENA_TRY(editor->arena, merges, count);
    ARENA_TRY(editor->arena, inside, count);

    uint32_t entry = add_entry(call);
    struct endpoint token = editor_add_token(editor, call->site);
    editor_order(editor, entry, token.node);
    token = enter_loop(call, token, NO_NODE, false);
    for (size_t i = 0; i < count; i++) {
        merges[i] = inside[i] =
            enter_loop(call, node->sources[i], entry, node->inputs.types[i] == DT_RESOURCE);
    }
    struct inlining inlining = {.arguments = inside, .argument_count = count, .pivot = token.node};
    TRY(inline_callee(call, callee_in(call, "cond"), "cond", inlining, &test));

    struct endpoint predicate = as_predicate(call, test.results[0]);
    struct endpoint condition = EDITOR_ADD(editor, call->site, "LoopCond", INPUTS(predicate));
    struct endpoint turn = leave_loop(call, token, condition, &finished);
    turn = EDITOR_ADD(editor, call->site, "Identity", "pivot", INPUTS(turn));
    for (size_t i = 0; i < count; i++) {
        if (node->inputs.types[i] == DT_RESOURCE)
            call->outputs[i] = EDITOR_ADD(editor, call->site, "Identity", INPUTS(node->sources[i]));
        else
            inside[i] = leave_loop(call, merges[i], condition, &call->outputs[i]);
    }
    inlining.pivot = turn.node;
    inlining.expected = &node->outputs;
    TRY(inline_callee(call, callee_in(call, "body"), "body", inlining, &body));

    editor_order(editor, body.effects, close_loop(call, token, turn));
    for (size_t i = 0; i < count; i++) {
        if (node->inputs.types[i] == DT_RESOURCE)
            editor_order(editor, finished.node, call->outputs[i].node);
        else
            close_loop(call, merges[i], body.results[i]);
    }
    call->finished = finished.node;
    return NULL;
}

static bool is_for_xla(struct attrs attrs)
{
    return attrs_flag(attrs, "_XlaMustCompile") || attrs_find(attrs, "_tpu_replicate");
}

static struct status *check_callee(struct call *call, const char *name, bool *may_inline)
{
    const Tensorflow__FunctionDef *function;

    TRY(library_find(call->lowering->library, name, call->editor->arena, &function));
    if (function && is_for_xla(ATTRS_OF(function)))
        *may_inline = false;
    for (const struct origin *origin = call->origin; function && origin; origin = origin->caller)
        if (origin->function == function)
            *may_inline = false;
    return NULL;
}

/* Control flow is lowered if the client asks for it. One with several resources is in any case,
 * since they may be on several devices. */
static bool wants_lowering(const struct call *call)
{
    const struct node *node = &call->node;
    size_t resources = 0;

    for (size_t i = 0; i < node->inputs.count; i++)
        resources += node->inputs.types[i] == DT_RESOURCE;
    return resources > 1 || (attrs_flag(node->attrs, "_lower_using_switch_merge") &&
                             !call->lowering->keeps_control_flow);
}

static struct status *check_callees(struct call *call, bool *may_inline)
{
    struct attrs attrs = call->node.attrs;

    *may_inline = !is_for_xla(attrs) && call->origin->depth < INLINE_MAX_DEPTH &&
                  call->editor->graph.node_count < INLINE_MAX_NODES;
    if (call->node.calls_function)
        return check_callee(call, call->node.op, may_inline);
    for (size_t i = 0; i < attrs.count; i++) {
        const Tensorflow__AttrValue *value = attrs.entries[i]->value;

        if (value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
            TRY(check_callee(call, value->func->name, may_inline));
        for (size_t j = 0; value && j < attr_list(value)->n_func; j++)
            TRY(check_callee(call, value->list->func[j]->name, may_inline));
    }
    return NULL;
}

static struct status *expand(struct call *call, struct status *(*lower)(struct call *call))
{
    struct editor *editor = call->editor;
    size_t count = call->node.outputs.count;
    bool may_inline;

    TRY(check_callees(call, &may_inline));
    if (!may_inline || (lower != lower_call && !wants_lowering(call)))
        return NULL;
    ARENA_TRY(editor->arena, call->outputs, count);
    TRY(lower(call));
    editor_order(editor, call->finished, call->index);
    for (size_t i = 0; i < count; i++)
        editor_order(editor, call->outputs[i].node, call->index);
    history_of(call->lowering, call->index)->moved = (struct moved_outputs){call->outputs, count};
    return NULL;
}

static void replace_by_sum(struct call *call)
{
    editor_replace(call->editor, call->index,
                   &(struct recipe){"AddN", .inputs = call->node.sources,
                                    .input_count = call->node.inputs.count,
                                    .attrs = {{"N", *attrs_find(call->node.attrs, "N")}}});
}

/* Each input is one row. */
static struct status *replace_by_concat(struct call *call)
{
    static const char zero[] = {0x08, DT_INT32}; /* a TensorProto with nothing but a dtype */
    size_t count = call->node.inputs.count;
    struct endpoint *inputs;

    ARENA_TRY(call->editor->arena, inputs, count + 1);
    memcpy(inputs, call->node.sources, count * sizeof *inputs);
    if (count == 1) {
        editor_replace(call->editor, call->index, &(struct recipe){"Identity", INPUTS(inputs[0])});
        return NULL;
    }
    inputs[count] =
        EDITOR_ADD(call->editor, call->site, "Const", "axis",
                   .attrs = {{"dtype", attr_of_type(DT_INT32)},
                             {"value", attr_of_tensor((struct span){zero, sizeof zero})}});
    editor_order(call->editor, inputs[0].node, inputs[count].node);
    editor_replace(call->editor, call->index,
                   &(struct recipe){"ConcatV2", .inputs = inputs, .input_count = count + 1,
                                    .attrs = {{"N", attr_of_int((int64_t)count)}}});
    return NULL;
}

static struct status *lower_node(struct call *call)
{
    static const struct {
        const char *op;
        struct status *(*lower)(struct call *call);
    } callers[] = {
        {"PartitionedCall", lower_call},
        {"StatefulPartitionedCall", lower_call},
        {"If", lower_if},
        {"StatelessIf", lower_if},
        {"Case", lower_case},
        {"StatelessCase", lower_case},
        {"While", lower_while},
        {"StatelessWhile", lower_while},
    };

    if (call->node.calls_function)
        return expand(call, lower_call);
    for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
        if (string_equal(call->node.op, callers[i].op))
            return expand(call, callers[i].lower);
    if (string_equal(call->node.op, "AccumulateNV2"))
        replace_by_sum(call);
    return string_equal(call->node.op, "ParallelConcat") ? replace_by_concat(call) : NULL;
}

static void follow_moves(struct lowering *lowering, const struct node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const struct moved_outputs *moved = &history_of(lowering, node->sources[i].node)->moved;

        if (moved->outputs)
            node->sources[i] = moved->outputs[node->sources[i].output];
    }
}

static struct status *lower_all(struct lowering *lowering, struct moved_outputs **moved)
{
    struct editor *editor = &lowering->editor;
    size_t count = editor->graph.node_count;
    const struct origin top = {.may_be_dead = has_switch(&editor->graph, 0)};

    TRY(editor_status(editor));
    TRY(record(lowering, &top));
    for (uint32_t i = 0; i < editor->graph.node_count; i++) {
        const struct node *node = &editor->graph.nodes[i];
        struct call call = {lowering,
                            editor,
                            i,
                            *node,
                            {node->name, node->device},
                            history_of(lowering, i)->origin};

        TRY(status_at_node(lower_node(&call), call.site.name));
        TRY(editor_status(editor));
        TRY(record(lowering, call.origin));
    }
    for (size_t i = 0; i < editor->graph.node_count; i++)
        follow_moves(lowering, &editor->graph.nodes[i]);
    /* Only now, since new nodes took their types from the outputs that these had. */
    for (uint32_t i = 0; i < editor->graph.node_count; i++)
        if (history_of(lowering, i)->moved.outputs)
            editor_replace(editor, i, &(struct recipe){"NoOp"});
    if (moved)
        ARENA_TRY(editor->arena, *moved, count);
    for (size_t i = 0; moved && i < count; i++)
        (*moved)[i] = history_of(lowering, i)->moved;
    return NULL;
}

struct status *graph_lower(struct arena *arena, struct library *library, struct graph *graph,
                           bool keeps_control_flow, struct moved_outputs **moved)
{
    struct lowering lowering = {.library = library, .keeps_control_flow = keeps_control_flow};

    editor_open(&lowering.editor, arena, graph);
    struct status *status = lower_all(&lowering, moved);
    buffer_done(&lowering.histories);
    return editor_close(&lowering.editor, status, graph);
}
