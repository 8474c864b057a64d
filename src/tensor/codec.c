#include "tensor/codec.h"

#include <inttypes.h>

#include "base/message.h"
#include "proto/tensor.pb-c.h"
#include "tensor/scattered.h"

enum {
    TENSOR_DTYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4
};
enum {
    SHAPE_DIM = 2,
    SHAPE_UNKNOWN_RANK = 3,
    DIM_SIZE = 1
};

/* Room for the fields that surround a tensor in its message. */
#define ENVELOPE_SIZE (4 * KIB)

/* The repeated field that holds a dtype's elements when tensor_content does not. */
struct typed_field {
    uint32_t number;
    enum wire_type type;
};

static struct typed_field typed_field_of(enum dtype dtype)
{
    static const struct typed_field fields[DT_COUNT] = {
        [DT_FLOAT] = {5, WIRE_FIXED32},       [DT_DOUBLE] = {6, WIRE_FIXED64},
        [DT_STRING] = {8, WIRE_BYTES},        [DT_COMPLEX64] = {9, WIRE_FIXED32},
        [DT_INT64] = {10, WIRE_VARINT},       [DT_BOOL] = {11, WIRE_VARINT},
        [DT_COMPLEX128] = {12, WIRE_FIXED64}, [DT_HALF] = {13, WIRE_VARINT},
        [DT_BFLOAT16] = {13, WIRE_VARINT},    [DT_RESOURCE] = {14, WIRE_BYTES},
        [DT_VARIANT] = {15, WIRE_BYTES},      [DT_UINT32] = {16, WIRE_VARINT},
        [DT_UINT64] = {17, WIRE_VARINT},
    };

    if (dtype >= DT_FLOAT8_E5M2 && dtype <= DT_FLOAT8_E5M2FNUZ)
        return (struct typed_field){18, WIRE_BYTES};
    return fields[dtype].number ? fields[dtype] : (struct typed_field){7, WIRE_VARINT};
}

static struct status *malformed(const char *what)
{
    return invalid_argument("malformed %s", what);
}

struct status *shape_decode(struct wire_reader message, struct shape *shape)
{
    struct shape decoded = {.rank = 0};
    struct wire_field field, inner;
    bool unknown = false;

    while (message.left) {
        if (!wire_read_field(&message, &field))
            return malformed("shape");
        if (wire_field_is(&field, SHAPE_UNKNOWN_RANK, WIRE_VARINT))
            unknown = field.value;
        if (!wire_field_is(&field, SHAPE_DIM, WIRE_BYTES))
            continue;

        int64_t size = 0;
        while (field.bytes.left) {
            if (!wire_read_field(&field.bytes, &inner))
                return malformed("shape");
            if (wire_field_is(&inner, DIM_SIZE, WIRE_VARINT))
                size = (int64_t)inner.value;
        }
        if (size < SHAPE_UNKNOWN)
            return invalid_argument("a shape has the negative dimension %" PRId64, size);
        TRY(shape_append(&decoded, size));
    }
    if (unknown)
        decoded.rank = SHAPE_UNKNOWN;
    *shape = decoded;
    return NULL;
}

static size_t dim_size(int64_t dim)
{
    return 1 + wire_varint_size((uint64_t)dim);
}

static size_t shape_size(const struct shape *shape)
{
    size_t size = shape->rank < 0 ? 2 : 0;

    for (int i = 0; i < shape->rank; i++)
        size += wire_field_size(SHAPE_DIM, dim_size(shape->dims[i]));
    return size;
}

void shape_encode(struct wire_writer *writer, uint32_t number, const struct shape *shape)
{
    wire_write_header(writer, number, shape_size(shape));
    if (shape->rank < 0)
        wire_write_varint_field(writer, SHAPE_UNKNOWN_RANK, true);
    for (int i = 0; i < shape->rank; i++) {
        wire_write_header(writer, SHAPE_DIM, dim_size(shape->dims[i]));
        wire_write_varint_field(writer, DIM_SIZE, (uint64_t)shape->dims[i]);
    }
}

static struct status *decode_handle(struct wire_reader bytes, struct handle **handle)
{
    Tensorflow__ResourceHandleProto *proto;
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status =
        message_decode(arena, &tensorflow__resource_handle_proto__descriptor, bytes, &proto);
    if (!status)
        status = handle_new(&(struct handle){.device = proto->device,
                                             .container = proto->container,
                                             .name = proto->name,
                                             .type_name = proto->maybe_type_name,
                                             .type_hash = proto->hash_code},
                            handle);
    object_unref(arena);
    return status;
}

static struct status *decode_box(struct wire_reader bytes, struct tensor *tensor, int64_t index)
{
    void *element = tensor_element(tensor, index);
    struct string *string;

    if (!bytes.left)
        return NULL;
    if (tensor->dtype == DT_RESOURCE)
        return decode_handle(bytes, element);

    TRY(string_new((struct span){NULL, bytes.left}, &string));
    struct status *status =
        wire_read(&bytes, string->data, bytes.left) ? NULL : malformed("tensor");
    if (!status && tensor->dtype == DT_VARIANT)
        status = encoded_variant_new(string, element);
    else if (!status)
        *(struct string **)element = object_ref(string);
    object_unref(string);
    return status;
}

/* All the lengths, as varints, and then all the bytes. */
static struct status *decode_boxed_content(struct wire_reader content, struct tensor *tensor)
{
    struct wire_reader lengths = content;
    uint64_t length;

    for (int64_t i = 0; i < tensor->count; i++)
        if (!wire_read_varint(&content, &length))
            return malformed("tensor: it has fewer lengths than elements");
    for (int64_t i = 0; i < tensor->count; i++) {
        struct wire_reader element = content;

        if (!wire_read_varint(&lengths, &length) || !wire_read(&content, NULL, length))
            return malformed("tensor: its elements are longer than its content");
        element.left = length;
        TRY(decode_box(element, tensor, i));
    }
    return content.left ? malformed("tensor: its content is longer than its elements") : NULL;
}

/* One occurrence of the typed field, packed or not. `filled` counts the tensor's bytes. As in
 * TensorFlow, values that the shape has no room for are ignored. */
static struct status *decode_values(struct wire_field *field, enum wire_type type,
                                    struct tensor *tensor, size_t *filled)
{
    size_t width = dtype_size(tensor->dtype), room = tensor_bytes(tensor);
    uint64_t value;

    if (dtype_is_boxed(tensor->dtype)) {
        *filled += width;
        return decode_box(field->bytes, tensor, (int64_t)(*filled / width) - 1);
    }
    if (type != WIRE_VARINT) {
        size_t size = MIN(field->bytes.left, room - *filled);

        if (!wire_read(&field->bytes, (char *)tensor->data + *filled, size))
            return malformed("tensor");
        *filled += size;
        return NULL;
    }
    for (; field->bytes.left && *filled < room; *filled += width) {
        if (!wire_read_varint(&field->bytes, &value))
            return malformed("tensor");
        value = tensor->dtype == DT_BOOL ? value != 0 : value;
        memcpy((char *)tensor->data + *filled, &value, width);
    }
    return NULL;
}

static struct status *decode_typed(struct wire_reader message, struct tensor *tensor)
{
    struct typed_field typed = typed_field_of(tensor->dtype);
    size_t width = dtype_size(tensor->dtype), filled = 0;
    struct wire_field field;

    while (filled < tensor_bytes(tensor) && message.left && wire_read_field(&message, &field))
        if (field.number == typed.number && (field.type == typed.type || field.type == WIRE_BYTES))
            TRY(decode_values(&field, typed.type, tensor, &filled));
    if (filled % width)
        return malformed("tensor: its last value is cut short");

    int64_t given = (int64_t)(filled / width);
    if (given)
        elements_fill(tensor->dtype, tensor_element(tensor, given),
                      tensor_element(tensor, given - 1), tensor->count - given);
    else
        elements_zero(tensor->dtype, tensor->data, tensor->count);
    return NULL;
}

/* Before anything is allocated on the strength of the shape. */
static struct status *check_content(enum dtype dtype, const struct shape *shape, size_t size)
{
    int64_t count;

    TRY(shape_count(shape, &count));
    if (dtype_is_boxed(dtype) ? size >= (size_t)count : size == (size_t)count * dtype_size(dtype))
        return NULL;
    return invalid_argument("a %s tensor of shape %s cannot have %zu bytes of content",
                            dtype_name(dtype), SHAPE_STRING(shape), size);
}

static struct status *decode_header(struct wire_reader fields, enum dtype *dtype,
                                    struct shape *shape, struct wire_reader *content)
{
    struct wire_field field;
    int64_t number = DT_INVALID;

    shape->rank = 0;
    while (fields.left) {
        if (!wire_read_field(&fields, &field))
            return malformed("tensor");
        if (wire_field_is(&field, TENSOR_DTYPE, WIRE_VARINT))
            number = (int64_t)field.value;
        else if (wire_field_is(&field, TENSOR_SHAPE, WIRE_BYTES))
            TRY(shape_decode(field.bytes, shape));
        else if (wire_field_is(&field, TENSOR_CONTENT, WIRE_BYTES))
            *content = field.bytes;
    }
    if (!dtype_is_valid(number))
        return invalid_argument("a tensor has the invalid dtype %" PRId64, number);
    *dtype = (enum dtype)number;
    return NULL;
}

struct status *tensor_measure(struct wire_reader message, enum dtype *dtype, size_t *bytes)
{
    struct wire_reader content;
    struct shape shape;
    int64_t count;

    TRY(decode_header(message, dtype, &shape, &content));
    TRY(shape_count(&shape, &count));
    *bytes = (size_t)count * dtype_size(*dtype);
    return NULL;
}

struct status *tensor_decode(struct wire_reader message, struct tensor **tensor)
{
    return tensor_decode_in_place(message, NULL, tensor);
}

struct status *tensor_decode_in_place(struct wire_reader message, const void *owner,
                                      struct tensor **tensor)
{
    struct wire_reader content = {0};
    enum dtype dtype = DT_INVALID;
    struct shape shape;
    struct tensor *decoded;
    struct status *status;

    TRY(decode_header(message, &dtype, &shape, &content));
    if (content.left)
        TRY(check_content(dtype, &shape, content.left));
    if (owner && scattered_is_wanted(dtype, content.left))
        return scattered_new(dtype, &shape, content, owner, tensor);

    TRY(tensor_new(dtype, &shape, &decoded));
    if (!content.left)
        status = decode_typed(message, decoded);
    else if (dtype_is_boxed(dtype))
        status = decode_boxed_content(content, decoded);
    else
        status = wire_read(&content, decoded->data, content.left) ? NULL : malformed("tensor");
    if (status)
        object_unref(decoded);
    else
        *tensor = decoded;
    return status;
}

static void encode_handle(struct wire_writer *writer, const struct handle *handle)
{
    Tensorflow__ResourceHandleProto proto = TENSORFLOW__RESOURCE_HANDLE_PROTO__INIT;

    proto.device = (char *)handle->device;
    proto.container = (char *)handle->container;
    proto.name = (char *)handle->name;
    proto.maybe_type_name = (char *)handle->type_name;
    proto.hash_code = handle->type_hash;
    message_encode(writer, &proto);
}

static void encode_box(struct wire_writer *writer, enum dtype dtype, const void *box)
{
    const struct variant *variant = box;

    if (dtype == DT_STRING)
        wire_attach(writer, string_span(box), box);
    else if (dtype == DT_RESOURCE)
        encode_handle(writer, box);
    else if (variant->type->encode)
        variant->type->encode(variant, writer);
    else
        wire_writer_fail(writer, unimplemented("%s cannot leave its task", variant->type->name));
}

static void encode_boxed_content(struct wire_writer *content, const struct tensor *tensor)
{
    struct wire_writer elements = {0};

    /* One variant can be there many times over, so going on after a failure could take hours. */
    for (int64_t i = 0; i < tensor->count && !elements.own.failure; i++) {
        size_t before = wire_writer_size(&elements);

        if (tensor_box(tensor, i))
            encode_box(&elements, tensor->dtype, tensor_box(tensor, i));
        wire_write_varint(content, wire_writer_size(&elements) - before);
    }
    wire_write_all(content, &elements);
    wire_writer_done(&elements);
}

static size_t proto_size(const struct shape *shape, size_t content)
{
    return 2 + (shape->rank ? wire_field_size(TENSOR_SHAPE, shape_size(shape)) : 0) +
           wire_field_size(TENSOR_CONTENT, content);
}

size_t tensor_encoded_size(uint32_t number, const struct tensor *tensor)
{
    return wire_field_size(number, proto_size(&tensor->shape, tensor_bytes(tensor)));
}

void tensor_encode(struct wire_writer *writer, uint32_t number, const struct tensor *tensor)
{
    struct wire_writer boxed = {0};
    size_t content = tensor_bytes(tensor);

    if (dtype_is_boxed(tensor->dtype)) {
        encode_boxed_content(&boxed, tensor);
        content = wire_writer_size(&boxed);
    }
    if (content > WIRE_MESSAGE_MAX - ENVELOPE_SIZE)
        wire_writer_fail(writer, invalid_argument("a %s tensor of shape %s has %zu bytes, and the "
                                                  "limit of a message is 2 GiB: partition it, or "
                                                  "gather the rows that you need",
                                                  dtype_name(tensor->dtype),
                                                  SHAPE_STRING(&tensor->shape), content));

    wire_write_header(writer, number, proto_size(&tensor->shape, content));
    wire_write_varint_field(writer, TENSOR_DTYPE, tensor->dtype);
    if (tensor->shape.rank)
        shape_encode(writer, TENSOR_SHAPE, &tensor->shape);
    wire_write_header(writer, TENSOR_CONTENT, content);
    if (dtype_is_boxed(tensor->dtype)) {
        wire_write_all(writer, &boxed);
        wire_writer_done(&boxed);
    } else {
        wire_attach(writer, (struct span){tensor->data, content}, tensor);
    }
}
