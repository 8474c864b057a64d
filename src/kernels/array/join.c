/* Joining tensors along an axis, and cutting one up along it. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/registry.h"

/* Older clients give an axis as a vector of one. */
static struct status *read_axis(const struct kernel_call *call, size_t index, int rank, int *axis)
{
    const struct tensor *given = call->inputs[index];

    if (given->count != 1 || given->shape.rank > 1)
        TRY(kernel_check_rank(call, index, 0, "the axis"));
    return shape_axis(rank, tensor_integer(given, 0), axis);
}

static struct status *prepare_axis(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "axis");
    return NULL;
}

/* Each part fills its share of every row of the output, a row being all from `axis` on. */
static struct status *output_joined(struct kernel_call *call, struct tensor *const *parts,
                                    size_t count, const struct shape *shape, int axis)
{
    struct tensor *output;

    if (count == 1)
        return kernel_output_view(call, 0, parts[0], shape, 0);
    TRY(kernel_output(call, 0, shape, &output));

    struct window share = window_folded(output, axis, shape->rank);
    for (size_t i = 0; i < count; i++) {
        const struct window part = window_folded(parts[i], axis, parts[i]->shape.rank);

        share.axes[1].length = part.axes[1].length;
        window_copy(call, &share, &part);
        share.offset += part.axes[1].length;
    }
    return NULL;
}

static struct status *mismatch(struct tensor *const *parts, size_t index)
{
    return invalid_argument("input %zu has shape %s, which does not go with the first's, %s", index,
                            SHAPE_STRING(&parts[index]->shape), SHAPE_STRING(&parts[0]->shape));
}

static struct status *concatenate(struct kernel_call *call, struct tensor *const *parts,
                                  size_t axis_index)
{
    size_t count = call->input_count - 1;
    int64_t total = 0;
    int axis;

    if (count == 0)
        return invalid_argument("there is nothing to concatenate");
    if (!parts[0]->shape.rank)
        return invalid_argument("Can't concatenate scalars (use tf.stack instead)");

    struct shape shape = parts[0]->shape;
    TRY(read_axis(call, axis_index, shape.rank, &axis));
    for (size_t i = 0; i < count; i++) {
        if (parts[i]->shape.rank == shape.rank)
            shape.dims[axis] = parts[i]->shape.dims[axis];
        if (!shape_equal(&parts[i]->shape, &shape))
            return mismatch(parts, i);
        if (__builtin_add_overflow(total, shape.dims[axis], &total))
            return invalid_argument("the concatenation is too long");
    }
    shape.dims[axis] = total;
    return output_joined(call, parts, count, &shape, axis);
}

static struct status *run_concat(struct kernel_call *call)
{
    return concatenate(call, call->inputs + 1, 0);
}

static struct status *run_concat_v2(struct kernel_call *call)
{
    return concatenate(call, call->inputs, call->input_count - 1);
}

static struct status *run_pack(struct kernel_call *call)
{
    struct shape shape = {0};
    int axis;

    if (call->input_count == 0)
        return invalid_argument("there is nothing to stack");

    const struct shape *each = &call->inputs[0]->shape;
    TRY(shape_axis(each->rank + 1, *(const int64_t *)call->state, &axis));
    for (size_t i = 1; i < call->input_count; i++)
        if (!shape_equal(&call->inputs[i]->shape, each))
            return mismatch(call->inputs, i);
    TRY(shape_append_range(&shape, each, 0, axis));
    TRY(shape_append(&shape, (int64_t)call->input_count));
    TRY(shape_append_range(&shape, each, axis, each->rank));
    return output_joined(call, call->inputs, call->input_count, &shape, axis);
}

/* Cuts `input` into the call's outputs: pieces of these lengths, or equal ones if that is NULL. */
static struct status *output_pieces(struct kernel_call *call, const struct tensor *input, int axis,
                                    const int64_t *lengths)
{
    struct window piece = window_of(input);
    struct shape shape = input->shape;
    int64_t previous = 0;

    for (size_t i = 0; i < call->output_count; i++) {
        shape.dims[axis] =
            lengths ? lengths[i] : input->shape.dims[axis] / (int64_t)call->output_count;
        window_narrow(&piece, axis, previous, shape.dims[axis]);
        TRY(window_output(call, i, &piece, &shape));
        previous = shape.dims[axis];
    }
    return NULL;
}

static struct status *run_split(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[1];
    int axis;

    TRY(kernel_check_rank(call, 0, 0, "split_dim"));
    TRY(read_axis(call, 0, input->shape.rank, &axis));
    if (call->output_count == 0 || input->shape.dims[axis] % (int64_t)call->output_count)
        return invalid_argument("cannot split axis %d of shape %s evenly in %zu", axis,
                                SHAPE_STRING(&input->shape), call->output_count);
    return output_pieces(call, input, axis, NULL);
}

/* Checks that the lengths add up to `total`, once one that is -1 has taken what is left. */
static struct status *complete_lengths(int64_t *lengths, size_t count, int64_t total)
{
    int64_t left = total, *unknown = NULL;

    for (size_t i = 0; i < count; i++) {
        if (lengths[i] == -1 && !unknown)
            unknown = &lengths[i];
        else if (lengths[i] >= 0 && lengths[i] <= left)
            left -= lengths[i];
        else
            return invalid_argument("size_splits[%zu] is %" PRId64 ", but %" PRId64 " of %" PRId64
                                    " are left",
                                    i, lengths[i], left, total);
    }
    if (unknown)
        *unknown = left;
    else if (left)
        return invalid_argument("size_splits add up to %" PRId64 ", not %" PRId64, total - left,
                                total);
    return NULL;
}

static struct status *run_split_v(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    int64_t *lengths;
    int axis;

    TRY(read_axis(call, 2, input->shape.rank, &axis));
    if (!shape_equal(&call->inputs[1]->shape, SHAPE_OF((int64_t)call->output_count)))
        return invalid_argument("size_splits must be a vector of length %zu, not of shape %s",
                                call->output_count, SHAPE_STRING(&call->inputs[1]->shape));
    TRY(kernel_input_integers(call, 1, "size_splits", &lengths));
    TRY(complete_lengths(lengths, call->output_count, input->shape.dims[axis]));
    return output_pieces(call, input, axis, lengths);
}

static struct status *run_unpack(struct kernel_call *call)
{
    const struct shape *whole = &call->inputs[0]->shape;
    struct window piece = window_of(call->inputs[0]);
    struct shape shape = {0};
    int axis;

    TRY(shape_axis(whole->rank, *(const int64_t *)call->state, &axis));
    if (whole->dims[axis] != (int64_t)call->output_count)
        return invalid_argument("cannot unstack axis %d of shape %s into %zu tensors", axis,
                                SHAPE_STRING(whole), call->output_count);
    TRY(shape_append_range(&shape, whole, 0, axis));
    TRY(shape_append_range(&shape, whole, axis + 1, whole->rank));
    for (size_t i = 0; i < call->output_count; i++) {
        window_narrow(&piece, axis, i > 0, 1);
        TRY(window_output(call, i, &piece, &shape));
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"Concat", run_concat},
    {"ConcatV2", run_concat_v2, .types = {{"Tidx", DTYPES_INDEX}}},
    {"Pack", run_pack, prepare_axis, sizeof(int64_t)},
    {"Split", run_split},
    {"SplitV", run_split_v, .types = {{"Tlen", DTYPES_SIGNED}}},
    {"Unpack", run_unpack, prepare_axis, sizeof(int64_t)},
};

const struct kernel_family join_kernels = KERNEL_FAMILY("Slicing and joining", kernels);
