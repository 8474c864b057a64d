/* A sparse tensor as three strings, each a TensorProto, or as three variants that hold a tensor.
 * The variants are kept in the form in which they travel. */
#include "kernels/registry.h"
#include "kernels/sparse_tensors/batches.h"
#include "tensor/codec.h"

#define DTYPES_SERIALIZED (DT_BIT(DT_STRING) | DT_BIT(DT_VARIANT))
#define TENSOR_TYPE_NAME "tensorflow::Tensor"

/* Field numbers of VariantTensorDataProto, TensorProto, TensorShapeProto and its Dim. */
enum {
    VARIANT_TYPE_NAME = 1,
    VARIANT_TENSORS = 3,
    TENSOR_DTYPE = 1,
    TENSOR_SHAPE = 2,
    SHAPE_DIM = 2,
    DIM_SIZE = 1
};

/* Clients can see these strings, so fields of zero are left out as protobuf leaves them out. */
static void encode_empty(struct wire_writer *writer, uint32_t number, const struct tensor *tensor)
{
    struct wire_writer message = {0}, shape = {0};

    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        struct wire_writer dim = {0};

        if (tensor->shape.dims[axis])
            wire_write_varint_field(&dim, DIM_SIZE, (uint64_t)tensor->shape.dims[axis]);
        wire_write_nested(&shape, SHAPE_DIM, &dim);
    }
    wire_write_varint_field(&message, TENSOR_DTYPE, tensor->dtype);
    wire_write_nested(&message, TENSOR_SHAPE, &shape);
    wire_write_nested(writer, number, &message);
}

/* Writes a VariantTensorDataProto. */
static struct status *encode_variant(const struct tensor *tensor, struct buffer *message)
{
    struct wire_writer writer = {0};

    wire_write_bytes_field(&writer, VARIANT_TYPE_NAME, span_of(TENSOR_TYPE_NAME));
    if (tensor->count)
        tensor_encode(&writer, VARIANT_TENSORS, tensor);
    else
        encode_empty(&writer, VARIANT_TENSORS, tensor);

    struct status *status = wire_writer_status(&writer);
    if (!status)
        wire_writer_flatten(&writer, message);
    wire_writer_done(&writer);
    return status ? status : buffer_status(message);
}

/* Finds the TensorProto in a VariantTensorDataProto. */
static struct status *open_variant(struct span message, struct span *tensor)
{
    struct wire_reader reader = wire_reader_of(message);
    struct span type_name = {0}, found = {0};
    struct wire_field field;
    int tensors = 0;

    while (reader.left) {
        if (!wire_read_field(&reader, &field))
            return invalid_argument("the variant is malformed");
        if (wire_field_is(&field, VARIANT_TYPE_NAME, WIRE_BYTES))
            type_name = wire_span(field.bytes);
        if (wire_field_is(&field, VARIANT_TENSORS, WIRE_BYTES)) {
            found = wire_span(field.bytes);
            tensors++;
        }
    }
    if (tensors != 1 || !span_equal(type_name, span_of(TENSOR_TYPE_NAME)))
        return invalid_argument("Could not get a tensor from a variant of type '%.*s'",
                                SPAN_ARGS(type_name));
    *tensor = found;
    return NULL;
}

static struct status *store_message(struct tensor *output, int64_t index, struct span message)
{
    struct string *string;

    if (output->dtype == DT_STRING) {
        TRY(open_variant(message, &message));
        return tensor_set_string(output, index, message);
    }
    TRY(string_new(message, &string));

    struct status *status = encoded_variant_new(string, tensor_element(output, index));
    object_unref(string);
    return status;
}

static struct status *serialize_row(UNUSED struct kernel_call *call, void *output, int64_t row,
                                    struct tensor *const *parts)
{
    for (int part = 0; part < PART_COUNT; part++) {
        struct buffer message = {0};
        struct status *status = encode_variant(parts[part], &message);

        if (!status)
            status = store_message(output, row * PART_COUNT + part, buffer_span(&message));
        buffer_done(&message);
        TRY(status);
    }
    return NULL;
}

/* Whether the parts fit together is found out when they are deserialized, as in TensorFlow. */
static struct status *run_serialize(struct kernel_call *call)
{
    struct tensor *output;

    TRY(kernel_check_rank(call, PART_INDICES, 2, "the indices"));
    TRY(kernel_check_rank(call, PART_VALUES, 1, "the values"));
    TRY(kernel_check_rank(call, PART_SHAPE, 1, "the dense shape"));
    TRY(kernel_output(call, 0, SHAPE_OF(PART_COUNT), &output));
    return serialize_row(call, output, 0, call->inputs);
}

static struct status *run_serialize_many(struct kernel_call *call)
{
    struct tensor *output;
    struct sparse batch;

    TRY(sparse_batch_input(call, &batch));
    TRY(kernel_output(call, 0, SHAPE_OF(batch.dense.dims[0], PART_COUNT), &output));
    return sparse_batch_each_row(call, &batch, serialize_row, output);
}

static struct status *find_message(const struct tensor *input, int64_t index, struct span *message)
{
    if (input->dtype == DT_STRING) {
        *message = tensor_string(input, index);
        return NULL;
    }

    const struct variant *variant = tensor_box(input, index);
    if (!variant || variant->type != &encoded_variant_type)
        return invalid_argument("Could not get a tensor from a variant that holds %s",
                                variant ? variant->type->name : "nothing");
    return open_variant(string_span(((const struct encoded_variant *)variant)->message), message);
}

static struct status *run_deserialize(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct shape outer = input->shape;
    struct tensor **parts;

    if (outer.rank == 0 || outer.dims[outer.rank - 1] != PART_COUNT || input->count == 0)
        return invalid_argument("the input should have 3 as the last dimension and at least 1 "
                                "serialized tensor, not shape %s",
                                SHAPE_STRING(&outer));
    outer.rank--;
    TRY(kernel_scratch(call, input->count, sizeof(struct tensor *), &parts));
    for (int64_t i = 0; i < input->count; i++) {
        struct span message = {0};

        TRY(find_message(input, i, &message));
        TRY(status_prefix(tensor_decode(wire_reader_of(message), &parts[i]),
                          "Could not parse serialized proto: "));
        TRY(kernel_keep(call, parts[i]));
    }
    return sparse_batch_output(call, &outer, parts);
}

static const struct kernel kernels[] = {
    {"SerializeSparse", run_serialize, .types = {{"out_type", DTYPES_SERIALIZED}}},
    {"SerializeManySparse", run_serialize_many, .types = {{"out_type", DTYPES_SERIALIZED}}},
    {"DeserializeSparse", run_deserialize, .types = {{"Tserialized", DTYPES_SERIALIZED}}},
    {"DeserializeManySparse", run_deserialize},
};

const struct kernel_family sparse_serialize_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
