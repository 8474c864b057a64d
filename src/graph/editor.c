#include "graph/editor.h"

static void *allocate(struct editor *editor, size_t count, size_t size)
{
    void *block = editor->failure ? NULL : arena_alloc(editor->arena, count, size);

    if (!block && !editor->failure)
        editor->failure = arena_failure(editor->arena);
    return block;
}

/* Lists of control inputs have room up to a power of two, so their length tells when to grow. */
static size_t control_capacity(size_t count)
{
    return count < 2 ? count : (size_t)2 << (63 - __builtin_clzll(count - 1));
}

static void copy_edges(struct editor *editor, struct node *node, uint32_t offset)
{
    struct endpoint *sources = allocate(editor, node->inputs.count, sizeof *sources);
    uint32_t *controls = allocate(editor, control_capacity(node->control_count), sizeof *controls);

    if (!sources || !controls)
        return;
    for (size_t i = 0; i < node->inputs.count; i++)
        sources[i] = (struct endpoint){node->sources[i].node + offset, node->sources[i].output};
    for (size_t i = 0; i < node->control_count; i++)
        controls[i] = node->controls[i] + offset;
    node->sources = sources;
    node->controls = controls;
}

static void reserve(struct editor *editor, size_t capacity)
{
    struct node *nodes = allocate(editor, capacity, sizeof *nodes);

    if (!nodes)
        return;
    for (size_t i = 0; i < editor->graph.node_count; i++)
        nodes[i] = editor->graph.nodes[i];
    editor->graph.nodes = nodes;
    editor->capacity = capacity;
}

static uint32_t append(struct editor *editor, struct node node, uint32_t offset)
{
    struct map_entry *entry = allocate(editor, 1, sizeof *entry);

    if (!editor->failure && editor->graph.node_count >= GRAPH_MAX_NODES)
        editor->failure = invalid_argument("a graph grows past %d nodes", GRAPH_MAX_NODES);
    if (editor->graph.node_count == editor->capacity)
        reserve(editor, 2 * editor->capacity);
    copy_edges(editor, &node, offset);
    if (!editor->failure)
        editor->failure = map_insert(&editor->names, entry, node.name, strlen(node.name));
    if (editor->failure)
        return NO_NODE;
    editor->graph.nodes[editor->graph.node_count] = node;
    return (uint32_t)editor->graph.node_count++;
}

void editor_open(struct editor *editor, struct arena *arena, const struct graph *graph)
{
    *editor = (struct editor){.arena = arena};
    reserve(editor, graph->node_count + graph->node_count / 2 + 8);
    for (size_t i = 0; i < graph->node_count; i++)
        append(editor, graph->nodes[i], 0);
}

struct status *editor_close(struct editor *editor, struct status *status, struct graph *graph)
{
    map_clear(&editor->names);
    if (editor->failure) {
        object_unref(status);
        return editor->failure;
    }
    if (!status)
        *graph = editor->graph;
    return status;
}

static const char *unused_name(struct editor *editor, const char *scope, const char *label)
{
    char *name = arena_printf(editor->arena, "%s/%s", scope, label);

    /* The tensors of a function's list argument have colons in their names. */
    for (char *colon = name; colon && (colon = strchr(colon, ':'));)
        *colon = '_';
    for (const char *wanted = name; name && map_find(&editor->names, name, strlen(name));)
        name = arena_printf(editor->arena, "%s_%zu", wanted, ++editor->renamed);
    if (!name)
        editor->failure = arena_failure(editor->arena);
    return name;
}

static struct status *cook(struct editor *editor, struct site site, const struct recipe *recipe,
                           struct node *node)
{
    Tensorflow__NodeDef def = TENSORFLOW__NODE_DEF__INIT;
    struct attrs attrs = {0};

    for (size_t i = 0; i < ARRAY_SIZE(recipe->attrs) && recipe->attrs[i].name; i++)
        TRY(attrs_add(editor->arena, &attrs, recipe->attrs[i].name, recipe->attrs[i].value));
    if (recipe->input_count && !attrs_find(attrs, "T") && !string_equal(recipe->op, "LoopCond"))
        TRY(attrs_add(editor->arena, &attrs, "T",
                      attr_of_type(endpoint_type(&editor->graph, recipe->inputs[0]))));
    def.name = (char *)site.name;
    def.op = (char *)recipe->op;
    def.device = (char *)site.device;
    def.attr = attrs.entries;
    def.n_attr = attrs.count;
    TRY(node_from_def(editor->arena, &def, NULL, (struct attrs){0}, node));
    node->sources = (struct endpoint *)recipe->inputs;
    return NULL;
}

struct endpoint editor_add(struct editor *editor, struct site site, const struct recipe *recipe)
{
    struct node node;

    if (!editor->failure)
        site.name = unused_name(editor, site.name, recipe->label ? recipe->label : recipe->op);
    if (!editor->failure)
        editor->failure = cook(editor, site, recipe, &node);
    return (struct endpoint){editor->failure ? NO_NODE : append(editor, node, 0), 0};
}

struct endpoint editor_add_token(struct editor *editor, struct site site)
{
    /* A TensorProto: dtype float, and one dimension of size 0. */
    static const char empty[] = {0x08, 0x01, 0x12, 0x02, 0x12, 0x00};

    return EDITOR_ADD(editor, site, "Const", "token",
                      .attrs = {{"dtype", attr_of_type(DT_FLOAT)},
                                {"value", attr_of_tensor((struct span){empty, sizeof empty})}});
}

uint32_t editor_import(struct editor *editor, const char *scope, const struct node *node,
                       uint32_t offset)
{
    struct node copy = *node;

    if (!editor->failure)
        copy.name = unused_name(editor, scope, node->name);
    return append(editor, copy, offset);
}

void editor_replace(struct editor *editor, uint32_t index, const struct recipe *recipe)
{
    struct node new;

    if (editor->failure)
        return;

    struct node *node = &editor->graph.nodes[index];
    editor->failure = cook(editor, (struct site){node->name, node->device}, recipe, &new);
    if (editor->failure)
        return;
    new.controls = node->controls;
    new.control_count = node->control_count;
    copy_edges(editor, &new, 0);
    if (!editor->failure)
        *node = new;
}

void editor_order(struct editor *editor, uint32_t before, uint32_t index)
{
    if (editor->failure || before == NO_NODE)
        return;

    struct node *node = &editor->graph.nodes[index];
    size_t count = node->control_count;
    if (count == control_capacity(count)) {
        uint32_t *controls = allocate(editor, control_capacity(count + 1), sizeof *controls);

        if (!controls)
            return;
        node->controls = memcpy(controls, node->controls, count * sizeof *controls);
    }
    node->controls[node->control_count++] = before;
}

void editor_connect(struct editor *editor, struct endpoint source, uint32_t node, size_t input)
{
    if (!editor->failure)
        editor->graph.nodes[node].sources[input] = source;
}
