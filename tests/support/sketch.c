#include "support/sketch.h"

#include <stdlib.h>

#include "graph/signature.h"
#include "support/test.h"

#define MOST_ITEMS 16

static struct arena *arena;
static struct library *library;

struct arena *sketch_arena(void)
{
    if (!arena)
        assert_ok(arena_new(&arena));
    return arena;
}

struct library *sketch_library(void)
{
    if (!library)
        assert_ok(library_new(&library));
    return library;
}

#define NEW(type) message_new(sketch_arena(), &tensorflow__##type##__descriptor)
#define ROOM(count) arena_alloc(sketch_arena(), count, sizeof(void *))

/* NULL at the end. */
static char *next(struct span *rest, char separator)
{
    while (span_take_prefix(rest, " "))
        continue;
    return rest->size ? arena_string(sketch_arena(), span_take_until(rest, separator)) : NULL;
}

static enum dtype type_named(const char *name)
{
    if (string_equal(name, "resource"))
        return DT_RESOURCE;
    return string_equal(name, "bool") ? DT_BOOL : DT_INT32;
}

static Tensorflow__AttrValue list_of(bool of_types, struct span items)
{
    Tensorflow__AttrValue value = TENSORFLOW__ATTR_VALUE__INIT;
    Tensorflow__AttrValue__ListValue *list = value.list = NEW(attr_value__list_value);

    value.value_case = TENSORFLOW__ATTR_VALUE__VALUE_LIST;
    list->type = ROOM(MOST_ITEMS);
    list->s = arena_alloc(arena, MOST_ITEMS, sizeof *list->s);
    for (char *item; (item = next(&items, ','));) {
        if (of_types)
            list->type[list->n_type++] = (int32_t)type_named(item);
        else
            list->s[list->n_s++] = bytes_of_span(span_of(item));
    }
    return value;
}

static Tensorflow__AttrValue scalar_of(uint64_t number)
{
    struct wire_writer writer = {0};

    wire_write_varint_field(&writer, 1, DT_INT32);
    wire_write_varint_field(&writer, 7, number);

    struct span bytes = {arena_string(arena, text_span(&writer.own)), writer.own.size};
    wire_writer_done(&writer);
    return attr_of_tensor(bytes);
}

static Tensorflow__AttrValue value_of(const char *kind, char *text)
{
    Tensorflow__AttrValue value = attr_of_string(span_of(text));

    if (string_equal(kind, "int"))
        return attr_of_int(strtol(text, NULL, 10));
    if (string_equal(kind, "bool"))
        return attr_of_bool(string_equal(text, "true"));
    if (string_equal(kind, "type"))
        return attr_of_type(type_named(text));
    if (string_equal(kind, "tensor"))
        return scalar_of(strtoull(text, NULL, 10));
    if (strchr(kind, '('))
        return list_of(string_equal(kind, "list(type)"), span_of(text));
    if (string_equal(kind, "shape"))
        value.value_case = TENSORFLOW__ATTR_VALUE__VALUE_SHAPE;
    if (string_equal(kind, "func")) {
        value.value_case = TENSORFLOW__ATTR_VALUE__VALUE_FUNC;
        value.func = NEW(name_attr_list);
        value.func->name = text;
    }
    return value;
}

static const char *kind_of(const Tensorflow__OpDef *signature, const char *name)
{
    for (size_t i = 0; signature && i < signature->n_attr; i++)
        if (string_equal(signature->attr[i]->name, name))
            return signature->attr[i]->type;
    return string_equal(name, "_class") ? "list(string)" : "bool";
}

static Tensorflow__NodeDef *node_of(struct span words)
{
    Tensorflow__NodeDef *def = NEW(node_def);
    const Tensorflow__OpDef *signature;
    struct attrs attrs = {0};

    def->name = next(&words, ' ');
    def->op = next(&words, ' ');
    def->input = ROOM(MOST_ITEMS);
    assert_ok(signature_find(def->op, &signature));
    for (char *word, *equals; (word = next(&words, ' '));) {
        if (word[0] == '@') {
            def->device = word + 1;
        } else if ((equals = strchr(word, '='))) {
            *equals = '\0';
            assert_ok(
                attrs_add(arena, &attrs, word, value_of(kind_of(signature, word), equals + 1)));
        } else {
            def->input[def->n_input++] = word;
        }
    }
    for (size_t i = 0; signature && i < signature->n_attr; i++) {
        const Tensorflow__OpDef__AttrDef *attr = signature->attr[i];

        if (!attrs_find(attrs, attr->name) && !attr->default_value)
            assert_ok(attrs_add(arena, &attrs, attr->name, value_of(attr->type, (char *)"")));
    }
    def->attr = attrs.entries;
    def->n_attr = attrs.count;
    return def;
}

static size_t nodes_of(struct span text, Tensorflow__NodeDef ***nodes)
{
    size_t count = 0;

    *nodes = ROOM(text.size);
    for (char *line; (line = next(&text, ';'));)
        (*nodes)[count++] = node_of(span_of(line));
    return count;
}

struct graph sketch_graph(const char *nodes)
{
    Tensorflow__GraphDef *def = NEW(graph_def);
    struct graph graph;

    def->n_node = nodes_of(span_of(nodes), &def->node);
    assert_ok(graph_from_def(arena, def, sketch_library(), &graph));
    return graph;
}

static Tensorflow__OpDef__ArgDef *argument_of(struct span word)
{
    Tensorflow__OpDef__ArgDef *argument = NEW(op_def__arg_def);

    argument->name = next(&word, ':');
    argument->type = (int32_t)type_named(word.size ? word.data : "");
    return argument;
}

void sketch_function(const char *name, const char *arguments, const char *nodes,
                     const char *results)
{
    Tensorflow__FunctionDef *function = NEW(function_def);
    Tensorflow__OpDef *signature = function->signature = NEW(op_def);
    struct span inputs = span_of(arguments), outputs = span_of(results);

    signature->name = (char *)name;
    signature->input_arg = ROOM(MOST_ITEMS);
    signature->output_arg = ROOM(MOST_ITEMS);
    function->ret = ROOM(MOST_ITEMS);
    function->control_ret = ROOM(MOST_ITEMS);
    function->n_node_def = nodes_of(span_of(nodes), &function->node_def);
    for (char *word; (word = next(&inputs, ' '));)
        signature->input_arg[signature->n_input_arg++] = argument_of(span_of(word));
    for (char *word; (word = next(&outputs, ' '));) {
        Tensorflow__FunctionDef__NameEntry *entry = NEW(function_def__name_entry);
        char *type = strchr(word, '=');

        if (word[0] == '^') {
            entry->key = entry->value = word + 1;
            function->control_ret[function->n_control_ret++] = entry;
            continue;
        }
        if (type)
            *type++ = '\0';
        entry->key = arena_printf(arena, "out%zu", function->n_ret);
        entry->value = word;
        function->ret[function->n_ret++] = entry;
        signature->output_arg[signature->n_output_arg++] =
            argument_of(span_of(arena_printf(arena, "%s:%s", entry->key, type ? type : "")));
    }
    assert_ok(library_add(sketch_library(), function, arena));
}

const struct node *sketch_node(const struct graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->node_count; i++)
        if (string_equal(graph->nodes[i].name, name))
            return &graph->nodes[i];
    ck_abort_msg("there is no node %s", name);
    abort();
}
