/* Ops whose inputs are themselves shapes, axes or positions. Gradients are full of them. */
#include <inttypes.h>

#include "kernels/registry.h"

static struct status *read_dimensions(struct kernel_call *call, size_t index, struct shape *shape)
{
    TRY(kernel_check_rank(call, index, 1, "a shape"));
    return kernel_input_shape(call, index, "a shape", shape);
}

/* The dimension that lines up with `axis` of a shape of `rank` when the two are broadcast. */
static int64_t aligned_dimension(const struct shape *shape, int rank, int axis)
{
    axis -= rank - shape->rank;
    return axis < 0 ? 1 : shape->dims[axis];
}

static struct status *broadcast_inputs(struct kernel_call *call, struct shape operands[2],
                                       struct shape *result)
{
    TRY(read_dimensions(call, 0, &operands[0]));
    TRY(read_dimensions(call, 1, &operands[1]));
    result->rank = MAX(operands[0].rank, operands[1].rank);
    for (int i = 0; i < result->rank; i++) {
        int64_t a = aligned_dimension(&operands[0], result->rank, i);
        int64_t b = aligned_dimension(&operands[1], result->rank, i);

        if (a != b && a != 1 && b != 1)
            return invalid_argument("incompatible shapes: %s and %s", SHAPE_STRING(&operands[0]),
                                    SHAPE_STRING(&operands[1]));
        result->dims[i] = a == 1 ? b : a;
    }
    return NULL;
}

static struct status *run_broadcast_args(struct kernel_call *call)
{
    struct shape operands[2], result = {0};

    TRY(broadcast_inputs(call, operands, &result));
    return kernel_output_integers(call, 0, SHAPE_OF(result.rank), result.dims);
}

/* For each operand, the axes over which its gradient is summed. */
static struct status *run_broadcast_gradient_args(struct kernel_call *call)
{
    struct shape operands[2], result = {0};

    TRY(broadcast_inputs(call, operands, &result));

    bool same = shape_equal(&operands[0], &operands[1]);
    for (size_t i = 0; i < 2; i++) {
        int64_t axes[SHAPE_MAX_RANK] = {0}, count = 0;

        for (int axis = 0; axis < result.rank && !same; axis++)
            if (aligned_dimension(&operands[i], result.rank, axis) == 1)
                axes[count++] = axis;
        TRY(kernel_output_integers(call, i, SHAPE_OF(count), axes));
    }
    return NULL;
}

static struct status *run_concat_offset(struct kernel_call *call)
{
    int64_t given, offset[SHAPE_MAX_RANK] = {0};
    struct shape first, shape;
    int axis;

    TRY(kernel_input_integer(call, 0, "concat_dim", &given));
    if (call->output_count == 0)
        return NULL;
    TRY(read_dimensions(call, 1, &first));
    TRY(shape_axis(first.rank, given, &axis));
    for (size_t i = 0; i < call->output_count; i++) {
        TRY(read_dimensions(call, i + 1, &shape));
        if (shape.rank == first.rank)
            first.dims[axis] = shape.dims[axis];
        if (!shape_equal(&shape, &first))
            return invalid_argument(
                "shape %zu, %s, differs from the first on an axis other than %d", i,
                SHAPE_STRING(&shape), axis);
        TRY(kernel_output_integers(call, i, SHAPE_OF(first.rank), offset));
        offset[axis] += shape.dims[axis];
    }
    return NULL;
}

static struct status *run_invert_permutation(struct kernel_call *call)
{
    int64_t count = call->inputs[0]->count, *permutation, *inverse;

    TRY(kernel_check_rank(call, 0, 1, "x"));
    TRY(kernel_input_indices(call, 0, "x", count, &permutation));
    TRY(kernel_scratch(call, count, sizeof *inverse, &inverse));
    for (int64_t i = 0; i < count; i++)
        inverse[i] = -1;
    for (int64_t i = 0; i < count; i++) {
        if (inverse[permutation[i]] >= 0)
            return invalid_argument("%" PRId64 " is in the permutation twice", permutation[i]);
        inverse[permutation[i]] = i;
    }
    return kernel_output_integers(call, 0, SHAPE_OF(count), inverse);
}

static struct status *run_unravel_index(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    int64_t limit, *indices, *coordinates;
    struct shape dims;

    if (input->shape.rank > 1 || input->count == 0)
        return invalid_argument("indices must be a scalar or a non-empty vector, not of shape %s",
                                SHAPE_STRING(&input->shape));
    TRY(read_dimensions(call, 1, &dims));
    TRY(shape_count(&dims, &limit));
    if (!limit)
        return invalid_argument("dims cannot contain a dim of zero, but are %s",
                                SHAPE_STRING(&dims));
    TRY(kernel_input_indices(call, 0, "indices", limit, &indices));
    TRY(kernel_scratch(call, dims.rank * input->count, sizeof *coordinates, &coordinates));
    for (int axis = dims.rank - 1; axis >= 0; axis--) {
        for (int64_t i = 0; i < input->count; i++) {
            coordinates[axis * input->count + i] = indices[i] % dims.dims[axis];
            indices[i] /= dims.dims[axis];
        }
    }

    struct shape shape = {.rank = 1 + input->shape.rank, .dims = {dims.rank, input->count}};
    return kernel_output_integers(call, 0, &shape, coordinates);
}

static const struct kernel kernels[] = {
    {"BroadcastArgs", run_broadcast_args, .flags = KERNEL_CHEAP, .types = {{"T", DTYPES_INDEX}}},
    {"BroadcastGradientArgs", run_broadcast_gradient_args, .flags = KERNEL_CHEAP,
     .types = {{"T", DTYPES_INDEX}}},
    {"ConcatOffset", run_concat_offset, .flags = KERNEL_CHEAP,
     .types = {{"shape_type", DTYPES_INDEX}}},
    {"InvertPermutation", run_invert_permutation, .types = {{"T", DTYPES_INDEX}}},
    {"UnravelIndex", run_unravel_index, .types = {{"Tidx", DTYPES_INDEX}}},
};

const struct kernel_family shape_arithmetic_kernels = KERNEL_FAMILY("Shapes", kernels);
