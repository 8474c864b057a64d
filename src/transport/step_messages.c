#include "transport/step_messages.h"

#include "tensor/codec.h"

enum {
    NAMED_NAME = 1,
    NAMED_TENSOR = 2
};

static struct status *malformed(void)
{
    return invalid_argument("malformed request");
}

static struct status *add_named(struct arena *arena, struct wire_reader bytes, struct buffer *list)
{
    struct named_tensor named = {.name = span_of("")};
    struct wire_field field;
    char *name;

    while (bytes.left) {
        if (!wire_read_field(&bytes, &field))
            return malformed();
        if (wire_field_is(&field, NAMED_TENSOR, WIRE_BYTES))
            named.encoded = field.bytes;
        if (!wire_field_is(&field, NAMED_NAME, WIRE_BYTES))
            continue;
        ARENA_TRY(arena, name, field.bytes.left + 1);
        named.name = (struct span){name, field.bytes.left};
        if (!wire_read(&field.bytes, name, named.name.size) || !utf8_is_valid(named.name))
            return malformed();
    }
    buffer_append(list, &named, sizeof named);
    return NULL;
}

static struct status *split(struct arena *arena, struct wire_reader bytes, uint32_t number,
                            struct buffer *rest, struct buffer *list)
{
    struct wire_field field;

    while (bytes.left) {
        struct wire_reader whole = bytes;

        if (!wire_read_field(&bytes, &field))
            return malformed();
        if (wire_field_is(&field, number, WIRE_BYTES)) {
            TRY(add_named(arena, field.bytes, list));
            continue;
        }

        size_t size = whole.left - bytes.left;
        char *room = buffer_extend(rest, size);
        if (!room || !wire_read(&whole, room, size))
            break;
    }
    return buffer_status(rest);
}

struct status *named_tensors_split(struct arena *arena,
                                   const ProtobufCMessageDescriptor *descriptor,
                                   struct wire_reader bytes, uint32_t number, void *message,
                                   struct named_tensor **list, size_t *count)
{
    struct buffer rest = {0}, items = {0};
    struct status *status = split(arena, bytes, number, &rest, &items);

    if (!status)
        status = message_decode(arena, descriptor, wire_reader_of(buffer_span(&rest)), message);
    if (!status)
        status = arena_take_array(arena, &items, sizeof **list, list, count);
    buffer_done(&rest);
    buffer_done(&items);
    return status;
}

void named_tensor_encode(struct wire_writer *writer, uint32_t number, const char *name,
                         const struct tensor *tensor)
{
    struct wire_writer named = {0};

    wire_write_bytes_field(&named, NAMED_NAME, span_of(name));
    tensor_encode(&named, NAMED_TENSOR, tensor);
    wire_write_nested(writer, number, &named);
}

static uint32_t field_number(const ProtobufCMessageDescriptor *message, const char *name)
{
    return protobuf_c_message_descriptor_get_field_by_name(message, name)->id;
}

void step_reply(struct rpc_call *call, struct status *status, struct wire_writer *reply,
                const ProtobufCMessageDescriptor *response, bool errors_in_body)
{
    struct wire_writer failure = {0};

    if (!status || !errors_in_body) {
        rpc_finish(call, status, reply);
        return;
    }
    status = rpc_explain(call, status);
    wire_write_varint_field(&failure, field_number(response, "status_code"), status->code);
    wire_write_bytes_field(&failure, field_number(response, "status_error_message"),
                           span_of(status->message));
    wire_writer_done(reply);
    object_unref(status);
    rpc_count_error(call);
    rpc_finish(call, NULL, &failure);
}
