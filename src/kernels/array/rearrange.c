/* Ops that repeat a tensor's elements or put them in another order. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/registry.h"
#include "tensor/numeric.h"

static struct status *check_one_per_axis(const struct kernel_call *call, const char *what)
{
    const struct shape *shape = &call->inputs[0]->shape, *given = &call->inputs[1]->shape;

    if (!shape_equal(given, SHAPE_OF(shape->rank)))
        return invalid_argument("%s must have one element for each axis of %s, but has shape %s",
                                what, SHAPE_STRING(shape), SHAPE_STRING(given));
    return NULL;
}

static struct status *run_broadcast_to(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct window repeated;
    struct shape shape;

    TRY(kernel_check_rank(call, 1, 1, "shape"));
    TRY(kernel_input_shape(call, 1, "shape", &shape));
    if (input->shape.rank > shape.rank)
        return invalid_argument("cannot broadcast shape %s to %s, which has fewer dimensions",
                                SHAPE_STRING(&input->shape), SHAPE_STRING(&shape));
    TRY(window_broadcast(input, &shape, &repeated));
    return window_output(call, 0, &repeated, &shape);
}

static struct status *run_tile(struct kernel_call *call)
{
    const struct window input = window_of(call->inputs[0]);
    struct window tiled = {.tensor = input.tensor};
    struct shape shape = {.rank = input.rank};

    TRY(check_one_per_axis(call, "multiples"));
    for (int i = 0; i < input.rank; i++) {
        int64_t times = tensor_integer(call->inputs[1], i);

        if (times < 0 || __builtin_mul_overflow(input.axes[i].length, times, &shape.dims[i]))
            return invalid_argument("cannot repeat axis %d %" PRId64 " times", i, times);
        window_append(&tiled, times, 0);
        window_append(&tiled, input.axes[i].length, input.axes[i].stride);
    }
    return window_output(call, 0, &tiled, &shape);
}

/* Reads an axis from input 1 and marks it in `seen`, where it must not be yet. */
static struct status *read_new_axis(const struct kernel_call *call, int64_t index, bool *seen,
                                    int *axis)
{
    TRY(shape_axis(call->inputs[0]->shape.rank, tensor_integer(call->inputs[1], index), axis));
    if (seen[*axis])
        return invalid_argument("axis %d is given twice", *axis);
    seen[*axis] = true;
    return NULL;
}

static struct status *transpose(const struct kernel_call *call, struct window *transposed)
{
    const struct window input = window_of(call->inputs[0]);
    bool seen[SHAPE_MAX_RANK] = {0};

    *transposed = input;
    TRY(check_one_per_axis(call, "perm"));
    for (int i = 0, axis; i < input.rank; i++) {
        TRY(read_new_axis(call, i, seen, &axis));
        transposed->axes[i] = input.axes[axis];
    }
    return NULL;
}

static struct status *run_transpose(struct kernel_call *call)
{
    struct window transposed;

    TRY(transpose(call, &transposed));

    const struct shape shape = window_shape(&transposed);
    return window_output(call, 0, &transposed, &shape);
}

static struct status *run_conjugate_transpose(struct kernel_call *call)
{
    struct window transposed;
    struct tensor *output;

    if (!dtype_in(call->output_types[0], DTYPES_COMPLEX))
        return run_transpose(call);
    TRY(transpose(call, &transposed));

    const struct shape shape = window_shape(&transposed);
    TRY(kernel_output(call, 0, &shape, &output));
    window_gather(call, output, &transposed);
    for (int64_t i = 0; i < output->count; i++) {
        if (output->dtype == DT_COMPLEX64)
            ((c64_stored *)output->data)[i] = conjf(((c64_stored *)output->data)[i]);
        else
            ((c128_stored *)output->data)[i] = conj(((c128_stored *)output->data)[i]);
    }
    return NULL;
}

static struct status *run_reverse(struct kernel_call *call)
{
    struct window reversed = window_of(call->inputs[0]);

    if (reversed.rank > 0)
        TRY(check_one_per_axis(call, "dims"));
    for (int axis = 0; axis < reversed.rank; axis++)
        if (tensor_integer(call->inputs[1], axis))
            window_flip(&reversed, axis);
    return window_output(call, 0, &reversed, &reversed.tensor->shape);
}

static struct status *run_reverse_v2(struct kernel_call *call)
{
    struct window reversed = window_of(call->inputs[0]);
    bool seen[SHAPE_MAX_RANK] = {0};
    int axis;

    /* TensorFlow does not look at the axes when there is nothing to reverse. */
    if (reversed.rank == 0 || reversed.tensor->count == 0) {
        kernel_forward(call, 0, reversed.tensor);
        return NULL;
    }
    TRY(kernel_check_rank(call, 1, 1, "axis"));
    for (int64_t i = 0; i < call->inputs[1]->count; i++) {
        TRY(read_new_axis(call, i, seen, &axis));
        window_flip(&reversed, axis);
    }
    return window_output(call, 0, &reversed, &reversed.tensor->shape);
}

struct sequence_axes {
    int64_t batch, sequence;
};

static struct status *prepare_reverse_sequence(struct kernel_setup *setup)
{
    struct sequence_axes *axes = setup->state;

    axes->batch = kernel_attr_int(setup, "batch_dim");
    axes->sequence = kernel_attr_int(setup, "seq_dim");
    if (axes->batch < 0 || axes->sequence < 0 || axes->batch == axes->sequence)
        return invalid_argument(
            "batch_dim and seq_dim must differ and not be negative, but are %" PRId64
            " and %" PRId64,
            axes->batch, axes->sequence);
    return NULL;
}

static struct status *run_reverse_sequence(struct kernel_call *call)
{
    const struct sequence_axes *axes = call->state;
    const struct tensor *input = call->inputs[0];
    struct tensor *output;
    int batch, sequence;
    int64_t *lengths;

    TRY(shape_axis(input->shape.rank, axes->batch, &batch));
    TRY(shape_axis(input->shape.rank, axes->sequence, &sequence));
    if (!shape_equal(&call->inputs[1]->shape, SHAPE_OF(input->shape.dims[batch])))
        return invalid_argument("seq_lengths must have shape [%" PRId64 "], not %s",
                                input->shape.dims[batch], SHAPE_STRING(&call->inputs[1]->shape));
    TRY(kernel_input_indices(call, 1, "seq_lengths", input->shape.dims[sequence] + 1, &lengths));
    TRY(kernel_output(call, 0, &input->shape, &output));

    const struct window whole = window_of(input);
    window_gather(call, output, &whole);
    for (int64_t i = 0; i < input->shape.dims[batch]; i++) {
        struct window from = whole;

        window_narrow(&from, batch, i, 1);
        window_narrow(&from, sequence, 0, lengths[i]);

        struct window to = from;
        to.tensor = output;
        window_flip(&from, sequence);
        window_copy(call, &to, &from);
    }
    return NULL;
}

/* A shift cuts its axis in two parts that change places, each rolled along the later axes. */
static void roll(const struct kernel_call *call, const struct window *to, const struct window *from,
                 const int64_t *shifts, int axis)
{
    while (axis < to->rank && shifts[axis] == 0)
        axis++;
    if (axis == to->rank) {
        window_copy(call, to, from);
        return;
    }

    int64_t wrapped = shifts[axis], kept = to->axes[axis].length - wrapped;
    struct window to_part = *to, from_part = *from;

    window_narrow(&to_part, axis, wrapped, kept);
    window_narrow(&from_part, axis, 0, kept);
    roll(call, &to_part, &from_part, shifts, axis + 1);
    window_narrow(&to_part, axis, -wrapped, wrapped);
    window_narrow(&from_part, axis, kept, wrapped);
    roll(call, &to_part, &from_part, shifts, axis + 1);
}

static struct status *run_roll(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0], *amounts = call->inputs[1];
    const struct tensor *axes = call->inputs[2];
    int64_t shifts[SHAPE_MAX_RANK] = {0};
    struct tensor *output;
    int axis;

    if (input->shape.rank == 0)
        return invalid_argument("cannot roll a scalar: the input must be 1-D or higher");
    if (amounts->shape.rank > 1 || axes->shape.rank > 1)
        return invalid_argument("%s must be a scalar or a 1-D vector",
                                amounts->shape.rank > 1 ? "shift" : "axis");
    if (!shape_equal(&amounts->shape, &axes->shape))
        return invalid_argument("shift and axis must have the same size, not shapes %s and %s",
                                SHAPE_STRING(&amounts->shape), SHAPE_STRING(&axes->shape));
    for (int64_t i = 0; i < axes->count; i++) {
        TRY(shape_axis(input->shape.rank, tensor_integer(axes, i), &axis));

        int64_t length = MAX(input->shape.dims[axis], 1);
        shifts[axis] = (shifts[axis] + tensor_integer(amounts, i) % length + length) % length;
    }
    TRY(kernel_output(call, 0, &input->shape, &output));

    const struct window to = window_of(output), from = window_of(input);
    if (output->count)
        roll(call, &to, &from, shifts, 0);
    return NULL;
}

static const struct kernel kernels[] = {
    {"BroadcastTo", run_broadcast_to, .types = {{"Tidx", DTYPES_INDEX}}},
    {"Tile", run_tile, .types = {{"Tmultiples", DTYPES_INDEX}}},
    {"Transpose", run_transpose, .types = {{"Tperm", DTYPES_INDEX}}},
    {"ConjugateTranspose", run_conjugate_transpose, .types = {{"Tperm", DTYPES_INDEX}}},
    {"Reverse", run_reverse},
    {"ReverseV2", run_reverse_v2, .types = {{"Tidx", DTYPES_INDEX}}},
    {"ReverseSequence", run_reverse_sequence, prepare_reverse_sequence,
     sizeof(struct sequence_axes), .types = {{"Tlen", DTYPES_INDEX}}},
    {"Roll", run_roll, .types = {{"Tshift", DTYPES_INDEX}, {"Taxis", DTYPES_INDEX}}},
};

const struct kernel_family rearrange_kernels = KERNEL_FAMILY("Slicing and joining", kernels);
