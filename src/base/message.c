#include "base/message.h"

static struct status *malformed(const ProtobufCMessageDescriptor *descriptor)
{
    return invalid_argument("malformed %s message", descriptor->name);
}

static struct status *check(const ProtobufCMessageDescriptor *descriptor, struct span bytes,
                            int depth)
{
    struct wire_reader reader = wire_reader_of(bytes);
    struct wire_field field;

    if (depth > MESSAGE_MAX_DEPTH)
        return invalid_argument("a %s message is nested more than %d deep", descriptor->name,
                                MESSAGE_MAX_DEPTH);
    while (reader.left) {
        if (!wire_read_field(&reader, &field))
            return malformed(descriptor);
        if (field.type != WIRE_BYTES)
            continue;

        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        struct span value = wire_span(field.bytes);

        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE)
            TRY(check(known->descriptor, value, depth + 1));
        if (known && known->type == PROTOBUF_C_TYPE_STRING &&
            (memchr(value.data, 0, value.size) || !utf8_is_valid(value)))
            return invalid_argument("%s.%s holds a NUL or is not UTF-8", descriptor->name,
                                    known->name);
    }
    return NULL;
}

struct allocation {
    struct arena *arena;
    bool failed;
};

static void *allocate(void *context, size_t size)
{
    struct allocation *allocation = context;
    void *block = arena_reserve(allocation->arena, size);

    allocation->failed |= !block;
    return block;
}

static void leave_to_arena(UNUSED void *context, UNUSED void *block)
{
}

static struct status *unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                             struct span bytes, void *message)
{
    struct allocation allocation = {.arena = arena};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &allocation};

    TRY(check(descriptor, bytes, 1));
    ProtobufCMessage *unpacked =
        protobuf_c_message_unpack(descriptor, &allocator, bytes.size, (const uint8_t *)bytes.data);
    if (!unpacked)
        return allocation.failed ? arena_failure(arena) : malformed(descriptor);
    memcpy(message, &unpacked, sizeof unpacked);
    return NULL;
}

struct status *message_decode(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                              struct wire_reader bytes, void *message)
{
    if (bytes.left <= bytes.current.size)
        return unpack(arena, descriptor, wire_span(bytes), message);

    struct buffer flat = {0};
    char *room = buffer_extend(&flat, bytes.left);
    struct status *status = room && wire_read(&bytes, room, bytes.left)
                                ? unpack(arena, descriptor, buffer_span(&flat), message)
                                : buffer_status(&flat);
    buffer_done(&flat);
    return status;
}

void message_encode(struct wire_writer *writer, const void *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    char *room = size ? buffer_extend(&writer->own, size) : NULL;

    if (room)
        protobuf_c_message_pack(message, (uint8_t *)room);
}

void message_encode_field(struct wire_writer *writer, uint32_t number, const void *message)
{
    wire_write_header(writer, number, protobuf_c_message_get_packed_size(message));
    message_encode(writer, message);
}

void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_reserve(arena, descriptor->sizeof_message);

    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

struct status *message_copy(struct arena *arena, const void *message, void *copy)
{
    struct wire_writer writer = {0};

    message_encode(&writer, message);

    struct status *status = wire_writer_status(&writer);
    if (!status)
        status = message_decode(arena, ((const ProtobufCMessage *)message)->descriptor,
                                wire_reader_of(buffer_span(&writer.own)), copy);
    wire_writer_done(&writer);
    return status;
}
