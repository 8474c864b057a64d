#include "graph/inline.h"

#include "graph/names.h"

static struct status *inherit_device(struct arena *arena, struct node *node, const char *caller)
{
    struct device_name own, given;
    struct buffer merged = {0};

    if (!node->device[0]) {
        node->device = caller;
        return NULL;
    }
    /* A malformed name is the placer's to report. */
    if (!device_name_parse(span_of(node->device), &own) ||
        !device_name_parse(span_of(caller), &given))
        return NULL;
    if (own.job.size && !span_equal(own.job, given.job))
        return NULL; /* the caller's task number means nothing in another job */
    device_name_complete(&own, &given);
    device_name_print(&own, &merged);

    struct status *status = buffer_status(&merged);
    if (!status && !(node->device = arena_string(arena, buffer_span(&merged))))
        status = arena_failure(arena);
    buffer_done(&merged);
    return status;
}

static struct status *scope_name(struct arena *arena, const char *prefix, const char *scope,
                                 ProtobufCBinaryData *name)
{
    struct span rest = span_of_bytes(*name);

    if (!span_take_prefix(&rest, prefix))
        return NULL;

    const char *scoped = arena_printf(arena, "%s%s/%.*s", prefix, scope, SPAN_ARGS(rest));
    if (!scoped)
        return arena_failure(arena);
    *name = bytes_of_span(span_of(scoped));
    return NULL;
}

/* The attributes that name nodes and loops must tell one copy of a body from another. */
static struct status *scope_attrs(struct arena *arena, struct node *node, const char *scope)
{
    const Tensorflow__AttrValue *classes = attrs_find(node->attrs, "_class");

    if (node->role == NODE_ENTER) {
        Tensorflow__AttrValue frame = *attrs_find(node->attrs, "frame_name");

        TRY(scope_name(arena, "", scope, &frame.s));
        TRY(attrs_set(arena, &node->attrs, "frame_name", frame));
    }
    if (!classes || !attr_list(classes)->n_s)
        return NULL;

    Tensorflow__AttrValue scoped = *classes;
    ARENA_TRY(arena, scoped.list, 1);
    *scoped.list = *classes->list;
    ARENA_TRY(arena, scoped.list->s, scoped.list->n_s);
    for (size_t i = 0; i < scoped.list->n_s; i++) {
        scoped.list->s[i] = classes->list->s[i];
        TRY(scope_name(arena, "loc:@", scope, &scoped.list->s[i]));
    }
    return attrs_set(arena, &node->attrs, "_class", scoped);
}

static struct status *check_ports(const struct editor *editor, const struct inlining *inlining,
                                  const struct graph *body)
{
    const struct ports *expected = inlining->expected;
    size_t arguments = 0, results = 0, result_count = expected ? expected->count : 1;
    bool fits = true;

    for (const struct node *node = body->nodes; node < body->nodes + body->node_count; node++) {
        if (node->role == NODE_ARGUMENT)
            fits = fits && arguments < inlining->argument_count &&
                   node->outputs.types[0] ==
                       endpoint_type(&editor->graph, inlining->arguments[arguments++]);
        if (node->role == NODE_RESULT)
            fits = fits && results++ < result_count &&
                   (!expected || node->inputs.types[0] == expected->types[results - 1]);
    }
    if (fits && arguments == inlining->argument_count && results == result_count)
        return NULL;
    return invalid_argument("the arguments or the results of function %s are not those of its call",
                            inlining->function->signature->name);
}

static struct status *gather_effects(struct editor *editor, const struct inlining *inlining,
                                     const struct graph *body, uint32_t first, uint32_t *effects)
{
    const Tensorflow__FunctionDef *function = inlining->function;
    struct status *status = NULL;
    struct map_entry *entries;
    struct map wanted = {0};

    *effects = inlining->pivot;
    if (!function->n_control_ret)
        return NULL;
    ARENA_TRY(editor->arena, entries, function->n_control_ret);
    for (size_t i = 0; i < function->n_control_ret && !status; i++) {
        const char *name = function->control_ret[i]->value;

        if (!map_find(&wanted, name, strlen(name)))
            status = map_insert(&wanted, &entries[i], name, strlen(name));
    }
    *effects = EDITOR_ADD(editor, inlining->site, "NoOp", "effects").node;
    for (uint32_t i = 0; i < body->node_count; i++)
        if (map_find(&wanted, body->nodes[i].name, strlen(body->nodes[i].name)))
            editor_order(editor, first + i, *effects);
    map_clear(&wanted);
    return status;
}

struct status *editor_inline(struct editor *editor, struct library *library,
                             const struct inlining *inlining, struct inlined *inlined)
{
    uint32_t first = (uint32_t)editor->graph.node_count;
    size_t arguments = 0, results = 0;
    struct graph body;

    TRY(editor_status(editor));
    TRY(graph_from_function(editor->arena, inlining->function, inlining->attrs, library, &body));
    TRY(check_ports(editor, inlining, &body));
    for (struct node *node = body.nodes; node < body.nodes + body.node_count; node++) {
        TRY(inherit_device(editor->arena, node, inlining->site.device));
        TRY(scope_attrs(editor->arena, node, inlining->site.name));
        editor_import(editor, inlining->site.name, node, first);
    }
    TRY(gather_effects(editor, inlining, &body, first, &inlined->effects));

    ARENA_TRY(editor->arena, inlined->results, inlining->expected ? inlining->expected->count : 1);
    for (uint32_t i = 0; i < body.node_count; i++) {
        const struct node *node = &body.nodes[i];

        if (!node_edge_count(node))
            editor_order(editor, inlining->pivot, first + i);
        if (node->role == NODE_ARGUMENT)
            editor_replace(editor, first + i,
                           &(struct recipe){"Identity", .inputs = &inlining->arguments[arguments++],
                                            .input_count = 1});
        if (node->role != NODE_RESULT)
            continue;

        struct endpoint source = {first + node->sources[0].node, node->sources[0].output};
        editor_replace(editor, first + i, &(struct recipe){"Identity", INPUTS(source)});
        if (inlined->effects != inlining->pivot)
            editor_order(editor, inlined->effects, first + i);
        inlined->results[results++] = (struct endpoint){first + i, 0};
    }
    return editor_status(editor);
}
