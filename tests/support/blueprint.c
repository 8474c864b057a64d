#include "support/blueprint.h"

#include <stdarg.h>

#include "graph/signature.h"
#include "support/must.h"
#include "tensor/codec.h"

/* On the wire, the reference to a type is its number plus this. */
#define DT_REF_OFFSET 100

static void *present(void *allocated)
{
    REQUIRE(allocated);
    return allocated;
}

#define NEW(blueprint, message)                                                                    \
    present(message_new((blueprint)->arena, &tensorflow__##message##__descriptor))

static char *keep(struct blueprint *blueprint, struct span text)
{
    return present(arena_string(blueprint->arena, text));
}

/* Adds an item to the repeated field whose pointer is at `field`. It doubles at powers of two. */
static void *extend(struct blueprint *blueprint, void *field, size_t *count, size_t size)
{
    char *items;

    memcpy(&items, field, sizeof items);
    if ((*count & (*count - 1)) == 0) {
        char *larger = present(arena_alloc(blueprint->arena, 2 * *count + 1, size));

        items = *count ? memcpy(larger, items, *count * size) : larger;
        memcpy(field, &items, sizeof items);
    }
    return items + (*count)++ * size;
}

#define APPEND(blueprint, message, field, pointer)                                                 \
    (*(void **)extend(blueprint, &(message)->field, &(message)->n_##field, sizeof(void *)) =       \
         (pointer))

static struct span take_word(struct span *rest)
{
    while (span_take_prefix(rest, " "))
        continue;
    return span_take_until(rest, ' ');
}

static int32_t parse_type(struct blueprint *blueprint, struct span text)
{
    bool is_reference = span_take_prefix(&text, "&");
    enum dtype dtype = dtype_from_name(text);

    return dtype ? (int32_t)dtype + is_reference * DT_REF_OFFSET
                 : (int32_t)strtol(keep(blueprint, text), NULL, 10);
}

/* "[2,-1]", or "?" for an unknown rank. */
static struct shape parse_shape(struct blueprint *blueprint, struct span text)
{
    struct shape shape = {.rank = span_take_prefix(&text, "[") ? 0 : SHAPE_UNKNOWN};

    for (text = span_take_until(&text, ']'); shape.rank >= 0 && text.size;)
        MUST(shape_append(&shape, strtoll(keep(blueprint, span_take_until(&text, ',')), NULL, 10)));
    return shape;
}

/* Appends the payload of the one field in `writer`, which is consumed. */
static struct status *unwrap(struct wire_writer *writer, struct buffer *payload)
{
    struct buffer flat = {0};
    struct wire_field field;

    wire_writer_flatten(writer, &flat);
    struct wire_reader reader = wire_reader_of(buffer_span(&flat));
    struct status *status = buffer_status(&flat);
    if (!status) {
        REQUIRE(wire_read_field(&reader, &field) && !reader.left);
        buffer_append(payload, field.bytes.current.data, field.bytes.left);
        status = buffer_status(payload);
    }
    buffer_done(&flat);
    wire_writer_done(writer);
    return status;
}

struct status *tensor_to_bytes(const struct tensor *tensor, struct buffer *bytes)
{
    struct wire_writer writer = {0};

    tensor_encode(&writer, 1, tensor);
    return unwrap(&writer, bytes);
}

static ProtobufCBinaryData keep_payload(struct blueprint *blueprint, struct wire_writer *writer)
{
    struct buffer payload = {0};
    ProtobufCBinaryData kept;

    MUST(unwrap(writer, &payload));
    MUST(arena_take_array(blueprint->arena, &payload, 1, &kept.data, &kept.len));
    return kept;
}

static void parse_item(struct blueprint *blueprint, const struct attr_kind *kind, struct span text,
                       void *item)
{
    char *string = keep(blueprint, text);
    struct wire_writer writer = {0};
    struct shape shape;

    switch (kind->value_case) {
    case TENSORFLOW__ATTR_VALUE__VALUE_I:
        *(int64_t *)item = strtoll(string, NULL, 10);
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_F:
        *(float *)item = strtof(string, NULL);
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_B:
        *(protobuf_c_boolean *)item = string_equal(string, "true");
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_TYPE:
        *(int32_t *)item = parse_type(blueprint, text);
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_FUNC:
        *(Tensorflow__NameAttrList **)item = NEW(blueprint, name_attr_list);
        (*(Tensorflow__NameAttrList **)item)->name = string;
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_SHAPE:
        shape = parse_shape(blueprint, text);
        shape_encode(&writer, 1, &shape);
        *(ProtobufCBinaryData *)item = keep_payload(blueprint, &writer);
        break;
    default:
        *(ProtobufCBinaryData *)item = bytes_of_span((struct span){string, text.size});
    }
}

static Tensorflow__AttrValue *add_attr(struct blueprint *blueprint, Tensorflow__NodeDef *node,
                                       const char *name)
{
    Tensorflow__AttrEntry *entry = APPEND(blueprint, node, attr, NEW(blueprint, attr_entry));

    entry->key = keep(blueprint, span_of(name));
    return entry->value = NEW(blueprint, attr_value);
}

static struct span take_item(struct span *list)
{
    bool is_shape = list->data[0] == '[';
    struct span item = span_take_until(list, is_shape ? ']' : ',');

    if (is_shape)
        span_take_prefix(list, ",");
    return item;
}

void blueprint_attr(struct blueprint *blueprint, Tensorflow__NodeDef *node, const char *name,
                    const char *kind_name, struct span text)
{
    Tensorflow__AttrValue *value = add_attr(blueprint, node, name);
    bool is_list;
    const struct attr_kind *kind = present((void *)attr_kind_find(kind_name, &is_list));

    if (span_take_prefix(&text, "$")) {
        value->value_case = TENSORFLOW__ATTR_VALUE__VALUE_PLACEHOLDER;
        value->placeholder = keep(blueprint, text);
    } else if (is_list) {
        char *list = (char *)(value->list = NEW(blueprint, attr_value__list_value));

        value->value_case = TENSORFLOW__ATTR_VALUE__VALUE_LIST;
        while (text.size)
            parse_item(blueprint, kind, take_item(&text),
                       extend(blueprint, list + kind->items_offset,
                              (void *)(list + kind->count_offset), kind->item_size));
    } else {
        value->value_case = kind->value_case;
        parse_item(blueprint, kind, text, &value->s);
    }
}

void blueprint_tensor_attr(struct blueprint *blueprint, Tensorflow__NodeDef *node, const char *name,
                           const struct tensor *tensor)
{
    Tensorflow__AttrValue *value = add_attr(blueprint, node, name);
    struct wire_writer writer = {0};

    tensor_encode(&writer, 1, tensor);
    value->value_case = TENSORFLOW__ATTR_VALUE__VALUE_TENSOR;
    value->tensor = keep_payload(blueprint, &writer);
}

void blueprint_input(struct blueprint *blueprint, Tensorflow__NodeDef *node, const char *input)
{
    APPEND(blueprint, node, input, keep(blueprint, span_of(input)));
}

static void make_constant(struct blueprint *blueprint, Tensorflow__NodeDef *node,
                          struct span *words)
{
    struct span values = take_word(words);
    struct shape shape = {.rank = 0};
    struct tensor *tensor;

    if (values.data[0] == '[') {
        shape = parse_shape(blueprint, values);
        values = take_word(words);
    }
    MUST(tensor_zeros(dtype_from_name(span_of(node->op)), &shape, &tensor));
    for (int64_t i = 0; i < tensor->count && values.size; i++) {
        const char *value = keep(blueprint, span_take_until(&values, ','));

        if (tensor->dtype == DT_STRING)
            MUST(tensor_set_string(tensor, i, span_of(value)));
        else if (tensor->dtype == DT_FLOAT)
            ((float *)tensor->data)[i] = strtof(value, NULL);
        else
            memcpy(tensor_element(tensor, i), &(int64_t){strtoll(value, NULL, 10)},
                   dtype_size(tensor->dtype));
    }
    blueprint_attr(blueprint, node, "dtype", "type", span_of(node->op));
    blueprint_tensor_attr(blueprint, node, "value", tensor);
    node->op = (char *)"Const";
    object_unref(tensor);
}

/* The attributes of a function are all taken for types. */
static const char *kind_of(const Tensorflow__OpDef *signature, const char *name)
{
    for (size_t i = 0; signature && i < signature->n_attr; i++)
        if (string_equal(signature->attr[i]->name, name))
            return signature->attr[i]->type;
    if (string_equal(name, "_lower_using_switch_merge"))
        return "bool";
    return string_equal(name, "_class") ? "list(string)" : "type";
}

static void fill_in(struct blueprint *blueprint, Tensorflow__NodeDef *node,
                    const Tensorflow__OpDef__AttrDef *attr)
{
    const char *text = string_equal(attr->type, "type")    ? "float"
                       : string_equal(attr->type, "shape") ? "?"
                       : strstr(attr->name, "incarnation") ? "1"
                       : strstr(attr->name, "_device")     ? BLUEPRINT_DEVICE
                                                           : NULL;

    if (string_equal(attr->name, "N"))
        text = present(arena_printf(blueprint->arena, "%zu", node->n_input));
    if (text && !attr->default_value && !attrs_find(ATTRS_OF(node), attr->name))
        blueprint_attr(blueprint, node, attr->name, attr->type, span_of(text));
}

static Tensorflow__NodeDef *add_node(struct blueprint *blueprint, struct span name,
                                     struct span words)
{
    Tensorflow__NodeDef *node = NEW(blueprint, node_def);
    const Tensorflow__OpDef *signature;

    if (blueprint->function)
        APPEND(blueprint, blueprint->function, node_def, node);
    else
        APPEND(blueprint, blueprint->def, node, node);
    REQUIRE(span_equal(take_word(&words), span_of("=")));
    node->name = keep(blueprint, name);
    node->op = keep(blueprint, take_word(&words));
    if (dtype_from_name(span_of(node->op)))
        make_constant(blueprint, node, &words);
    MUST(signature_find(node->op, &signature));
    for (struct span word; (word = take_word(&words)).size;) {
        bool is_attr = memchr(word.data, '=', word.size);
        char *head = keep(blueprint, span_take_until(&word, '='));

        if (is_attr)
            blueprint_attr(blueprint, node, head, kind_of(signature, head), word);
        else if (head[0] == '@')
            node->device = head + 1;
        else
            blueprint_input(blueprint, node, head);
    }
    for (size_t i = 0; signature && i < signature->n_attr; i++)
        fill_in(blueprint, node, signature->attr[i]);
    return node;
}

/* "NAME:TYPE", where a type that is no dtype is an attribute. */
static Tensorflow__OpDef__ArgDef *parse_argument(struct blueprint *blueprint, struct span word)
{
    Tensorflow__OpDef__ArgDef *argument = NEW(blueprint, op_def__arg_def);

    argument->name = keep(blueprint, span_take_until(&word, ':'));
    if (!(argument->type = dtype_from_name(word))) {
        Tensorflow__OpDef__AttrDef *attr = APPEND(blueprint, blueprint->function->signature, attr,
                                                  NEW(blueprint, op_def__attr_def));

        attr->name = argument->type_attr = keep(blueprint, word);
        attr->type = (char *)"type";
    }
    return argument;
}

static void begin_function(struct blueprint *blueprint, struct span words)
{
    Tensorflow__FunctionDef *function = blueprint->function =
        APPEND(blueprint, blueprint->def->library, function, NEW(blueprint, function_def));
    Tensorflow__OpDef *signature = function->signature = NEW(blueprint, op_def);
    struct span word;

    signature->name = keep(blueprint, take_word(&words));
    while ((word = take_word(&words)).size && !span_equal(word, span_of("->")))
        APPEND(blueprint, signature, input_arg, parse_argument(blueprint, word));
    while ((word = take_word(&words)).size) {
        Tensorflow__FunctionDef__NameEntry *entry = NEW(blueprint, function_def__name_entry);

        if (span_take_prefix(&word, "^")) {
            entry->key = entry->value = keep(blueprint, word);
            APPEND(blueprint, function, control_ret, entry);
            continue;
        }

        Tensorflow__OpDef__ArgDef *result = parse_argument(blueprint, span_take_until(&word, '='));
        APPEND(blueprint, signature, output_arg, result);
        entry->key = result->name;
        entry->value = keep(blueprint, word);
        if (word.size)
            APPEND(blueprint, function, ret, entry);
    }
}

Tensorflow__NodeDef *blueprint_add(struct blueprint *blueprint, const char *format, ...)
{
    Tensorflow__NodeDef *last = NULL;
    va_list arguments;
    char *text;

    va_start(arguments, format);
    REQUIRE(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    for (struct span rest = span_of(text); rest.size;) {
        struct span words = span_take_until(&rest, ';'), first = take_word(&words);

        if (span_equal(first, span_of("def")))
            begin_function(blueprint, words);
        else if (span_equal(first, span_of("end")))
            blueprint->function = NULL;
        else if (first.size)
            last = add_node(blueprint, first, words);
    }
    free(text);
    return last;
}

struct blueprint blueprint_of(const char *text)
{
    struct blueprint blueprint = {0};

    MUST(arena_new(&blueprint.arena));
    blueprint.def = NEW(&blueprint, graph_def);
    blueprint.def->library = NEW(&blueprint, function_def_library);
    blueprint_add(&blueprint, "%s", text);
    return blueprint;
}

void blueprint_done(struct blueprint *blueprint)
{
    object_unref(blueprint->arena);
}

void blueprint_encode(const struct blueprint *blueprint, struct buffer *bytes)
{
    struct wire_writer writer = {0};

    message_encode(&writer, blueprint->def);
    wire_writer_flatten(&writer, bytes);
    wire_writer_done(&writer);
    MUST(buffer_status(bytes));
}
