/* Tensors as strings that hold a TensorProto. */
#include "kernels/registry.h"
#include "kernels/strings/output.h"
#include "tensor/codec.h"

enum {
    TENSOR_DTYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    TENSOR_STRINGS = 8,
    SHAPE_DIM = 2,
    DIM_SIZE = 1
};

/* A handle comes out unbound, as one from the wire does. */
static struct status *parse(struct kernel_call *call)
{
    TRY(kernel_check_rank(call, 0, 0, "serialized"));
    TRY(status_prefix(
        tensor_decode(wire_reader_of(tensor_string(call->inputs[0], 0)), &call->outputs[0]),
        "Could not parse `serialized` as TensorProto: "));
    if (call->outputs[0]->dtype != call->output_types[0])
        return invalid_argument("Type mismatch between parsed tensor (%s) and dtype (%s)",
                                dtype_name(call->outputs[0]->dtype),
                                dtype_name(call->output_types[0]));
    return NULL;
}

/* Programs hash and compare these strings, so the bytes are the ones that protobuf would write,
 * which tensor_encode does not promise. */
static void write_canonical(struct wire_writer *writer, const struct tensor *tensor)
{
    struct wire_writer shape = {0}, dim = {0};

    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dims[axis])
            wire_write_varint_field(&dim, DIM_SIZE, (uint64_t)tensor->shape.dims[axis]);
        wire_write_nested(&shape, SHAPE_DIM, &dim);
    }
    wire_write_varint_field(writer, TENSOR_DTYPE, tensor->dtype);
    wire_write_nested(writer, TENSOR_SHAPE, &shape);
    if (tensor->dtype == DT_STRING) {
        for (int64_t i = 0; i < tensor->count; i++) {
            wire_write_header(writer, TENSOR_STRINGS, tensor_string(tensor, i).size);
            wire_attach(writer, tensor_string(tensor, i), tensor_box(tensor, i));
        }
    } else if (tensor->count) {
        wire_write_header(writer, TENSOR_CONTENT, tensor_bytes(tensor));
        wire_attach(writer, (struct span){tensor->data, tensor_bytes(tensor)}, tensor);
    }
}

/* Leaves the payload of the one field that `message` holds. */
static void unwrap_field(struct buffer *message)
{
    struct wire_reader reader = wire_reader_of(buffer_span(message));
    struct wire_field field;

    if (wire_read_field(&reader, &field)) {
        memmove(message->data, field.bytes.current.data, field.bytes.left);
        message->size = field.bytes.left;
    }
}

static struct status *serialize(struct kernel_call *call)
{
    const struct tensor *tensor = call->inputs[0];
    const bool is_opaque = tensor->dtype == DT_VARIANT || tensor->dtype == DT_RESOURCE;
    struct wire_writer writer = {0};
    struct buffer message = {0};

    if (is_opaque)
        tensor_encode(&writer, 1, tensor);
    else
        write_canonical(&writer, tensor);

    struct status *status = wire_writer_status(&writer);
    if (!status && wire_writer_size(&writer) > WIRE_MESSAGE_MAX)
        status = invalid_argument("a serialized tensor cannot exceed 2 GiB");
    if (!status)
        wire_writer_flatten(&writer, &message);
    wire_writer_done(&writer);
    TRY(status);
    if (is_opaque)
        unwrap_field(&message);
    return output_text(call, &message);
}

static const struct kernel kernels[] = {
    {"ParseTensor", parse},
    {"SerializeTensor", serialize},
};

const struct kernel_family serialized_tensor_kernels = KERNEL_FAMILY("Parsing", kernels);
