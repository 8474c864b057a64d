/* Making lists, and their form on the wire: a VariantTensorDataProto. */
#include "kernels/containers/tensor_list.h"

#include "base/memory.h"
#include "tensor/codec.h"

enum {
    FIELD_TYPE_NAME = 1,
    FIELD_METADATA = 2,
    FIELD_TENSORS = 3
};

static void tensor_list_destroy(void *self)
{
    pieces_done(&((struct tensor_list *)self)->pieces);
    bulk_free(self, sizeof(struct tensor_list));
}

struct status *tensor_list_new(const struct variant_type *type,
                               const struct tensor_list_header *header, int64_t count,
                               struct tensor_list **place)
{
    void *block;

    TRY(bulk_alloc(sizeof **place, &block));

    struct tensor_list *new = *place = block;
    *new = (struct tensor_list){.variant.type = type, .header = *header, .depth = 1};
    object_init(&new->variant.object, tensor_list_destroy);
    return pieces_resize(&new->pieces, count);
}

static bool is_bundle(const struct variant *variant)
{
    return variant->type == &list_type || variant->type == &optional_type;
}

struct status *tensor_list_set(struct tensor_list *list, int64_t index, const struct tensor *tensor)
{
    for (int64_t i = 0; tensor && tensor->dtype == DT_VARIANT && i < tensor->count; i++) {
        const struct tensor_list *inner = tensor_box(tensor, i);

        if (!inner || !is_bundle(&inner->variant))
            continue;
        if (inner->depth >= TENSOR_LIST_MAX_DEPTH)
            return invalid_argument("lists and optionals nest more than %d deep",
                                    TENSOR_LIST_MAX_DEPTH);
        list->depth = MAX(list->depth, inner->depth + 1);
    }

    struct tensor *replaced = list->pieces.items[index];
    list->pieces.items[index] = object_ref(tensor);
    object_unref(replaced);
    return NULL;
}

/* Encoding */

/* The bytes of a TensorShapeProto, without the field that shape_encode puts around them. */
static void write_bare_shape(struct wire_writer *writer, const struct shape *shape)
{
    struct wire_writer wrapped = {0};
    struct wire_field field;

    shape_encode(&wrapped, 1, shape);
    wire_writer_fail(writer, wire_writer_status(&wrapped));

    struct wire_reader reader = wire_reader_of(buffer_span(&wrapped.own));
    if (wire_read_field(&reader, &field))
        wire_write(writer, field.bytes.current.data, field.bytes.left);
    wire_writer_done(&wrapped);
}

/* As varints: how many elements are unset, their indices, the dtype and the limit. Then the shape.
 */
static void write_list_metadata(struct wire_writer *writer, const struct tensor_list *list)
{
    int64_t unset = 0;

    for (int64_t i = 0; i < list->pieces.count; i++)
        unset += !list->pieces.items[i];
    wire_write_varint(writer, unset);
    for (int64_t i = 0; i < list->pieces.count; i++)
        if (!list->pieces.items[i])
            wire_write_varint(writer, i);
    wire_write_varint(writer, list->header.dtype);
    wire_write_varint(writer, list->header.max_count);
    write_bare_shape(writer, &list->header.element_shape);
}

static bool should_stop(const struct wire_writer *writer)
{
    struct status *failure = wire_writer_status(writer);

    object_unref(failure);
    return failure;
}

static void encode(const struct variant *variant, struct wire_writer *writer)
{
    const struct tensor_list *list = (const struct tensor_list *)variant;
    struct wire_writer metadata = {0};

    wire_write_bytes_field(writer, FIELD_TYPE_NAME, span_of(variant->type->name));
    if (variant->type == &list_type)
        write_list_metadata(&metadata, list);
    else
        wire_write_varint(&metadata, list->header.has_value);
    wire_write_nested(writer, FIELD_METADATA, &metadata);
    for (int64_t i = 0; i < list->pieces.count && !should_stop(writer); i++) {
        if (list->pieces.items[i])
            tensor_encode(writer, FIELD_TENSORS, list->pieces.items[i]);
        /* A list can hold another many times over, so a small one can have a vast encoding. */
        if (wire_writer_size(writer) > WIRE_MESSAGE_MAX)
            wire_writer_fail(writer, invalid_argument("a list is too large to send"));
    }
}

/* In an image, where its handles stay bound and its tensors shared */

static void save(struct image_writer *writer, void *variant)
{
    const struct tensor_list *list = variant;

    image_put_number(writer, list->header.dtype);
    image_put_shape(writer, &list->header.element_shape);
    image_put_number(writer, list->header.max_count);
    image_put_number(writer, list->header.has_value);
    pieces_put(writer, &list->pieces);
}

static struct status *load(struct image_reader *reader, const struct variant_type *type,
                           void **variant)
{
    struct tensor_list_header header = {image_get_below(reader, DT_REFERENCE)};
    bool is_list = type == &list_type;

    header.element_shape = image_get_shape(reader);
    header.max_count = (int64_t)image_get_number(reader);
    header.has_value = image_get_number(reader);
    if (is_list && header.dtype == DT_INVALID)
        return image_malformed("list");
    TRY(tensor_list_new(type, &header, 0, (struct tensor_list **)variant));

    struct tensor_list *list = *variant;
    TRY(pieces_get(reader, is_list ? header.dtype : DT_INVALID, is_list, &list->pieces));
    for (int64_t i = 0; i < list->pieces.count; i++)
        TRY(tensor_list_set(list, i, list->pieces.items[i])); /* for its depth */
    return NULL;
}

const struct variant_type list_type = {"tensorflow::TensorList", encode, save, load};
const struct variant_type optional_type = {"tensorflow::data::Optional", encode, save, load};

/* Decoding */

struct envelope {
    struct span type_name;
    struct wire_reader metadata;
    int64_t tensor_count;
    struct wire_reader rest; /* from the next tensor on */
};

static struct status *malformed(void)
{
    return invalid_argument("a list or optional that came from another task is malformed");
}

static struct status *open_envelope(struct span message, struct envelope *envelope)
{
    struct wire_reader reader = wire_reader_of(message);
    struct wire_field field;

    *envelope = (struct envelope){.rest = reader};
    while (reader.left) {
        if (!wire_read_field(&reader, &field))
            return malformed();
        if (wire_field_is(&field, FIELD_TYPE_NAME, WIRE_BYTES))
            envelope->type_name = wire_span(field.bytes);
        if (wire_field_is(&field, FIELD_METADATA, WIRE_BYTES))
            envelope->metadata = field.bytes;
        envelope->tensor_count += wire_field_is(&field, FIELD_TENSORS, WIRE_BYTES);
    }
    return NULL;
}

/* Appends the next tensors until the list has `count` pieces. */
static struct status *decode_up_to(struct envelope *envelope, struct tensor_list *list,
                                   uint64_t count)
{
    struct pieces *pieces = &list->pieces;
    struct wire_field field;

    while ((uint64_t)pieces->count < count) {
        if (!wire_read_field(&envelope->rest, &field))
            return malformed();
        if (!wire_field_is(&field, FIELD_TENSORS, WIRE_BYTES))
            continue;
        TRY(pieces_append(pieces, NULL));
        TRY(tensor_decode(field.bytes, &pieces->items[pieces->count - 1]));
    }
    return NULL;
}

static struct status *decode_list(struct envelope *envelope, struct tensor_list *list)
{
    struct wire_reader *metadata = &envelope->metadata;
    uint64_t unset, index, dtype, max_count;

    if (!wire_read_varint(metadata, &unset))
        return malformed();
    for (uint64_t i = 0; i < unset; i++) {
        if (!wire_read_varint(metadata, &index) || index < (uint64_t)list->pieces.count)
            return malformed();
        TRY(decode_up_to(envelope, list, index));
        TRY(pieces_append(&list->pieces, NULL));
    }
    TRY(decode_up_to(envelope, list, unset + envelope->tensor_count));
    if (!wire_read_varint(metadata, &dtype) || !dtype_is_valid((int64_t)dtype) ||
        !wire_read_varint(metadata, &max_count))
        return malformed();
    list->header.dtype = dtype;
    list->header.max_count = (int32_t)max_count;
    for (int64_t i = 0; i < list->pieces.count; i++)
        if (list->pieces.items[i] && list->pieces.items[i]->dtype != dtype)
            return malformed();
    return shape_decode(*metadata, &list->header.element_shape);
}

static struct status *decode_optional(struct envelope *envelope, struct tensor_list *optional)
{
    uint8_t has_value;

    if (!wire_read(&envelope->metadata, &has_value, 1) || envelope->metadata.left)
        return malformed();
    optional->header.has_value = has_value;
    return decode_up_to(envelope, optional, has_value ? envelope->tensor_count : 0);
}

/* Bundles inside this one stay encoded until they are opened themselves. */
static struct status *decode(struct kernel_call *call, const struct encoded_variant *encoded,
                             const struct variant **variant)
{
    struct envelope envelope;
    struct tensor_list *list = NULL;

    TRY(open_envelope(string_span(encoded->message), &envelope));

    bool is_list = span_equal(envelope.type_name, span_of(list_type.name));
    if (!is_list && !span_equal(envelope.type_name, span_of(optional_type.name)))
        return invalid_argument("a variant of type '%.*s' is neither a list nor an optional",
                                SPAN_ARGS(envelope.type_name));
    TRY(tensor_list_new(is_list ? &list_type : &optional_type, &(struct tensor_list_header){0}, 0,
                        &list));
    TRY(kernel_keep(call, list));
    *variant = &list->variant;
    return is_list ? decode_list(&envelope, list) : decode_optional(&envelope, list);
}

struct status *tensor_list_open(struct kernel_call *call, const struct variant *variant,
                                const struct variant_type *type, const struct tensor_list **list)
{
    if (variant && variant->type == &encoded_variant_type)
        TRY(decode(call, (const struct encoded_variant *)variant, &variant));
    if (!variant || !is_bundle(variant) || (type && variant->type != type))
        return invalid_argument("expected a %s, but the variant holds %s",
                                type ? type->name : "list or an optional",
                                variant ? variant->type->name : "nothing");
    *list = (const struct tensor_list *)variant;
    return NULL;
}

struct status *kernel_input_list(struct kernel_call *call, size_t index,
                                 const struct variant_type *type, const struct tensor_list **list)
{
    TRY(kernel_check_rank(call, index, 0, type == &list_type ? "the list" : "the optional"));
    return tensor_list_open(call, tensor_box(call->inputs[index], 0), type, list);
}

struct status *kernel_output_list(struct kernel_call *call, const struct variant_type *type,
                                  const struct tensor_list_header *header, int64_t count,
                                  struct tensor_list **list)
{
    struct tensor *output;

    TRY(kernel_output(call, 0, SHAPE_SCALAR, &output));
    TRY(tensor_list_new(type, header, count, output->data));
    *list = tensor_box(output, 0);
    return NULL;
}
