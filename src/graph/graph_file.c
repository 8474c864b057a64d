#include "graph/graph_file.h"

#include <ctype.h>

/* A SavedModel has its MetaGraphDefs in this field, and each of those its GraphDef. */
#define INNER_FIELD 2

/* Protobuf's text format */

static void skip_blanks(struct span *rest)
{
    while (rest->size && (isspace((unsigned char)*rest->data) || strchr(",;:#", *rest->data))) {
        if (*rest->data == '#')
            span_take_until(rest, '\n');
        else
            *rest = (struct span){rest->data + 1, rest->size - 1};
    }
}

/* A string with its quotes, a word, or one other character. Empty at the end. */
static struct span take_token(struct span *rest)
{
    size_t size = 0;

    skip_blanks(rest);
    if (rest->size && (*rest->data == '"' || *rest->data == '\'')) {
        for (size = 1; size < rest->size && rest->data[size] != *rest->data;)
            size += 1 + (rest->data[size] == '\\');
        size++;
    } else {
        while (size < rest->size &&
               (isalnum((unsigned char)rest->data[size]) || strchr("_-+.", rest->data[size])))
            size++;
    }

    struct span token = {rest->data, MIN(MAX(size, 1), rest->size)};
    *rest = (struct span){rest->data + token.size, rest->size - token.size};
    return token;
}

static const ProtobufCFieldDescriptor *field_named(const ProtobufCMessageDescriptor *type,
                                                   struct span name)
{
    for (size_t i = 0; type && i < type->n_fields; i++)
        if (span_equal(name, span_of(type->fields[i].name)))
            return &type->fields[i];
    return NULL;
}

/* Encodes the strings and messages that `type`, which may be NULL, declares. */
static bool encode_text(struct span *rest, const ProtobufCMessageDescriptor *type, int depth,
                        struct wire_writer *writer)
{
    struct span name = {0};

    for (struct span token; (token = take_token(rest)).size;) {
        const ProtobufCFieldDescriptor *field = field_named(type, name);
        bool is_wrapper =
            span_equal(name, span_of("meta_graphs")) || span_equal(name, span_of("graph_def"));
        bool is_message = field && field->type == PROTOBUF_C_TYPE_MESSAGE;
        struct wire_writer inner = {0};

        if (*token.data == '}')
            return depth > 0;
        if (*token.data == '{') {
            bool is_whole = depth < MESSAGE_MAX_DEPTH &&
                            (is_wrapper ? encode_text(rest, type, depth + 1, writer)
                                        : encode_text(rest, is_message ? field->descriptor : NULL,
                                                      depth + 1, &inner));

            if (is_message)
                wire_write_nested(writer, field->id, &inner);
            wire_writer_done(&inner);
            if (!is_whole)
                return false;
        } else if (*token.data != '"' && *token.data != '\'') {
            name = isalpha((unsigned char)*token.data) ? token : name;
        } else if (field && field->type == PROTOBUF_C_TYPE_STRING && token.size >= 2) {
            wire_write_bytes_field(writer, field->id,
                                   (struct span){token.data + 1, token.size - 2});
        }
    }
    return depth == 0;
}

/* The binary format. A file does not say what it holds, so each reading is tried. */

static bool unwrap(struct wire_reader bytes, int levels, struct wire_writer *graphs)
{
    struct wire_field field;

    if (!levels) {
        wire_write(graphs, bytes.current.data, bytes.left);
        return true;
    }
    while (bytes.left)
        if (!wire_read_field(&bytes, &field) || (wire_field_is(&field, INNER_FIELD, WIRE_BYTES) &&
                                                 !unwrap(field.bytes, levels - 1, graphs)))
            return false;
    return true;
}

static bool is_plausible(const Tensorflow__GraphDef *graph)
{
    for (size_t i = 0; i < graph->n_node; i++)
        if (!graph->node[i]->name[0] ||
            !(isalpha((unsigned char)graph->node[i]->op[0]) || graph->node[i]->op[0] == '_'))
            return false;
    return graph->n_node > 0;
}

/* Empties `encoded`. */
static bool decode(struct arena *arena, bool is_whole, struct wire_writer *encoded,
                   Tensorflow__GraphDef **graph)
{
    struct status *status = is_whole
                                ? message_decode(arena, &tensorflow__graph_def__descriptor,
                                                 wire_reader_of(buffer_span(&encoded->own)), graph)
                                : NULL;
    bool is_graph = is_whole && !status && !encoded->own.failure && is_plausible(*graph);

    object_unref(status);
    wire_writer_done(encoded);
    return is_graph;
}

struct status *graph_file_read(struct arena *arena, struct span contents,
                               Tensorflow__GraphDef **graph)
{
    struct wire_writer encoded = {0};

    for (int levels = 2; levels >= 0; levels--)
        if (decode(arena, unwrap(wire_reader_of(contents), levels, &encoded), &encoded, graph))
            return NULL;
    span_take_prefix(&contents, UTF8_BYTE_ORDER_MARK);
    if (decode(arena, encode_text(&contents, &tensorflow__graph_def__descriptor, 0, &encoded),
               &encoded, graph))
        return NULL;
    return invalid_argument("it is not a GraphDef, a MetaGraphDef or a SavedModel with any node");
}
