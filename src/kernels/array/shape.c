/* Ops that read a tensor's shape, or give its elements another. */
#include <inttypes.h>

#include "kernels/registry.h"

static struct status *run_shape(struct kernel_call *call)
{
    for (size_t i = 0; i < call->input_count; i++) {
        const struct shape *shape = &call->inputs[i]->shape;

        TRY(kernel_output_integers(call, i, SHAPE_OF(shape->rank), shape->dims));
    }
    return NULL;
}

static struct status *run_size(struct kernel_call *call)
{
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &call->inputs[0]->count);
}

static struct status *run_rank(struct kernel_call *call)
{
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &(int64_t){call->inputs[0]->shape.rank});
}

static int64_t product_without_zeros(const struct shape *shape)
{
    int64_t product = 1;

    for (int i = 0; i < shape->rank; i++)
        product *= MAX(shape->dims[i], 1);
    return product;
}

/* Replaces the first -1. If both shapes are empty, their other dimensions decide it. */
static struct status *infer_dimension(const struct tensor *input, struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++) {
        int64_t known;

        if (shape->dims[i] != -1)
            continue;
        shape->dims[i] = 1;
        TRY(shape_count(shape, &known));
        shape->dims[i] = known
                             ? input->count / known
                             : product_without_zeros(&input->shape) / product_without_zeros(shape);
        break;
    }
    return NULL;
}

static struct status *run_reshape(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct shape given;
    int64_t count;

    TRY(kernel_input_shape(call, 1, "shape", &given));

    struct shape shape = given;
    TRY(infer_dimension(input, &shape));
    TRY(shape_count(&shape, &count));
    if (count != input->count)
        return invalid_argument("cannot reshape a tensor of shape %s to %s",
                                SHAPE_STRING(&input->shape), SHAPE_STRING(&given));
    return kernel_output_view(call, 0, input, &shape, 0);
}

static struct status *run_expand_dims(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct shape shape = {0};
    int axis;

    if (call->inputs[1]->count != 1)
        return invalid_argument("dim must have one element, not shape %s",
                                SHAPE_STRING(&call->inputs[1]->shape));
    TRY(shape_axis(input->shape.rank + 1, tensor_integer(call->inputs[1], 0), &axis));
    TRY(shape_append_range(&shape, &input->shape, 0, axis));
    TRY(shape_append(&shape, 1));
    TRY(shape_append_range(&shape, &input->shape, axis, input->shape.rank));
    return kernel_output_view(call, 0, input, &shape, 0);
}

struct squeeze {
    const int64_t *axes;
    size_t count; /* none stands for every dimension of 1 */
};

static struct status *prepare_squeeze(struct kernel_setup *setup)
{
    struct squeeze *squeeze = setup->state;

    squeeze->count = kernel_attr_ints(setup, "squeeze_dims", &squeeze->axes);
    return NULL;
}

static struct status *run_squeeze(struct kernel_call *call)
{
    const struct squeeze *squeeze = call->state;
    const struct shape *before = &call->inputs[0]->shape;
    bool named[SHAPE_MAX_RANK] = {0};
    struct shape after = {0};

    for (size_t i = 0; i < squeeze->count; i++) {
        int axis;

        TRY(shape_axis(before->rank, squeeze->axes[i], &axis));
        if (before->dims[axis] != 1)
            return invalid_argument("cannot squeeze axis %d of shape %s", axis,
                                    SHAPE_STRING(before));
        named[axis] = true;
    }
    for (int i = 0; i < before->rank; i++)
        if (squeeze->count ? !named[i] : before->dims[i] != 1)
            after.dims[after.rank++] = before->dims[i];
    return kernel_output_view(call, 0, call->inputs[0], &after, 0);
}

static struct status *prepare_ensure_shape(struct kernel_setup *setup)
{
    return kernel_attr_shape(setup, "shape", setup->state);
}

static struct status *run_ensure_shape(struct kernel_call *call)
{
    const struct shape *expected = call->state, *actual = &call->inputs[0]->shape;

    if (!shape_is_compatible(expected, actual))
        return invalid_argument("shape %s is not compatible with the expected shape %s",
                                SHAPE_STRING(actual), SHAPE_STRING(expected));
    kernel_forward(call, 0, call->inputs[0]);
    return NULL;
}

/* Copies, since the bytes may not be aligned for a wider dtype. */
static struct status *run_bitcast(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    int64_t from = (int64_t)dtype_size(input->dtype);
    int64_t to = (int64_t)dtype_size(call->output_types[0]);
    struct shape shape = input->shape;
    struct tensor *output;

    if (from > to)
        TRY(shape_append(&shape, from / to));
    if (from < to && (shape.rank == 0 || shape.dims[--shape.rank] != to / from))
        return invalid_argument("to bitcast %s to %s the last dimension must be %" PRId64
                                ", but the shape is %s",
                                dtype_name(input->dtype), dtype_name(call->output_types[0]),
                                to / from, SHAPE_STRING(&input->shape));
    TRY(kernel_output(call, 0, &shape, &output));
    memcpy(output->data, input->data, tensor_bytes(output));
    return NULL;
}

static const struct kernel kernels[] = {
    {"Shape", run_shape, .flags = KERNEL_CHEAP, .types = {{"out_type", DTYPES_INDEX}}},
    {"ShapeN", run_shape, .flags = KERNEL_CHEAP, .types = {{"out_type", DTYPES_INDEX}}},
    {"Size", run_size, .flags = KERNEL_CHEAP, .types = {{"out_type", DTYPES_INDEX}}},
    {"Rank", run_rank, .flags = KERNEL_CHEAP},
    {"Reshape", run_reshape, .flags = KERNEL_CHEAP, .types = {{"Tshape", DTYPES_INDEX}}},
    {"ExpandDims", run_expand_dims, .flags = KERNEL_CHEAP, .types = {{"Tdim", DTYPES_INDEX}}},
    {"Squeeze", run_squeeze, prepare_squeeze, sizeof(struct squeeze), .flags = KERNEL_CHEAP},
    {"EnsureShape", run_ensure_shape, prepare_ensure_shape, sizeof(struct shape),
     .flags = KERNEL_CHEAP},
    {"Bitcast", run_bitcast, .types = {{"T", ~DTYPES_BOXED}, {"type", ~DTYPES_BOXED}}},
};

const struct kernel_family shape_kernels = KERNEL_FAMILY("Shapes", kernels);
