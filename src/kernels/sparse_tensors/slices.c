/* Cutting sparse tensors and joining them. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/sparse_tensors/entries.h"

static struct status *read_per_axis(struct kernel_call *call, size_t index, const char *what,
                                    int64_t rank, int64_t **values)
{
    TRY(kernel_input_integers(call, index, what, values));
    if (!shape_equal(&call->inputs[index]->shape, SHAPE_OF(rank)))
        return invalid_argument("%s must be a vector of length %" PRId64 ", not of shape %s", what,
                                rank, SHAPE_STRING(&call->inputs[index]->shape));
    return NULL;
}

/* Moves the origin to `start`, and tells whether the entry then lies within `size`. */
static bool move_into_slice(int64_t *coordinates, const int64_t *start, const int64_t *size,
                            int64_t rank)
{
    for (int64_t axis = 0; axis < rank; axis++)
        if (__builtin_sub_overflow(coordinates[axis], start[axis], &coordinates[axis]) ||
            coordinates[axis] < 0 || coordinates[axis] >= size[axis])
            return false;
    return true;
}

static struct status *run_slice(struct kernel_call *call)
{
    int64_t *start, *size, *picks, count = 0;
    struct sparse sparse;

    TRY(sparse_input(call, 0, &sparse));
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    TRY(read_per_axis(call, 3, "start", sparse.dense.rank, &start));
    TRY(read_per_axis(call, 4, "size", sparse.dense.rank, &size));
    for (int axis = 0; axis < sparse.dense.rank; axis++) {
        int64_t *dim = &sparse.dense.dims[axis];

        *dim = start[axis] < *dim - size[axis] ? size[axis] : *dim - MIN(start[axis], *dim);
    }
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    TRY(kernel_scratch(call, sparse.entries.count, sizeof *picks, &picks));
    for (int64_t i = 0; i < sparse.entries.count; i++)
        if (move_into_slice(coordinates_of(&sparse.entries, i), start, size, sparse.dense.rank))
            picks[count++] = i;
    TRY(output_picked(call, &sparse, picks, count));
    return output_dense_shape(call, 2, &sparse.dense);
}

static struct status *run_slice_grad(struct kernel_call *call)
{
    const struct tensor *gradients = call->inputs[0];
    int64_t *start, *picks, used = 0;
    struct entries whole, slice;

    TRY(entries_input(call, 1, &whole));
    TRY(entries_input(call, 3, &slice));
    TRY(read_per_axis(call, 2, "input_start", whole.rank, &start));
    if (slice.rank != whole.rank || slice.count > whole.count ||
        !shape_equal(&gradients->shape, SHAPE_OF(slice.count)))
        return invalid_argument("indices of shape %s cannot have a slice with indices of shape %s "
                                "and gradients of shape %s",
                                SHAPE_STRING(&call->inputs[1]->shape),
                                SHAPE_STRING(&call->inputs[3]->shape),
                                SHAPE_STRING(&gradients->shape));
    for (int64_t i = 0; i < slice.count * slice.rank; i++)
        slice.coordinates[i] += start[i % slice.rank];
    TRY(kernel_scratch(call, whole.count, sizeof *picks, &picks));
    for (int64_t i = 0; i < whole.count; i++) {
        bool is_next = used < slice.count &&
                       coordinates_compare(coordinates_of(&whole, i), coordinates_of(&slice, used),
                                           whole.rank) == 0;

        picks[i] = is_next ? used++ : -1;
    }
    if (used < slice.count)
        return status_new(STATUS_INTERNAL,
                          "output_indices[%" PRId64 "] is not among the input's, in their order",
                          used);
    return output_picked_values(call, 0, gradients, picks, whole.count);
}

static struct status *find_axis(const struct shape *dense, int64_t given, int *axis)
{
    *axis = (int)(given < 0 ? given + dense->rank : given);
    if (given < -dense->rank || given >= dense->rank)
        return invalid_argument("the axis should be in range [%d, %d), not %" PRId64, -dense->rank,
                                dense->rank, given);
    return NULL;
}

static struct status *prepare_concat(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "concat_dim");
    return NULL;
}

/* Moves `part` along the axis to the end of `joined`, which grows by as much. */
static struct status *place_after(struct shape *joined, int axis, struct sparse *part)
{
    const int64_t offset = joined->dims[axis];
    struct shape expected = *joined;

    if (part->dense.rank == joined->rank)
        expected.dims[axis] = part->dense.dims[axis];
    if (!shape_equal(&expected, &part->dense))
        return invalid_argument("Input shapes must match but for dimension %d: %s cannot follow %s",
                                axis, SHAPE_STRING(&part->dense), SHAPE_STRING(joined));
    if (__builtin_add_overflow(offset, part->dense.dims[axis], &joined->dims[axis]))
        return invalid_argument("Encountered overflow in the length of dimension %d", axis);
    for (int64_t i = 0; i < part->entries.count; i++)
        coordinates_of(&part->entries, i)[axis] += offset;
    return NULL;
}

static struct status *run_concat(struct kernel_call *call)
{
    const size_t part_count = call->input_count / 3;
    int64_t total = 0, *order;
    struct sparse *parts;
    int axis;

    TRY(kernel_scratch(call, (int64_t)part_count, sizeof *parts, &parts));
    for (size_t i = 0; i < part_count; i++) {
        TRY(sparse_input_spaced(call, i, part_count, &parts[i]));
        TRY(sparse_check_shape(&parts[i].dense, STATUS_INTERNAL));
        total += parts[i].entries.count;
    }

    struct sparse joined = {.dense = parts[0].dense};
    TRY(find_axis(&joined.dense, *(const int64_t *)call->state, &axis));
    for (size_t i = 1; i < part_count; i++)
        TRY(place_after(&joined.dense, axis, &parts[i]));
    TRY(entries_new(call, total, joined.dense.rank, &joined.entries));
    TRY(kernel_temporary(call, call->output_types[1], SHAPE_OF(total), &joined.values));
    for (int64_t i = 0, at = 0; i < (int64_t)part_count; at += parts[i++].entries.count) {
        const struct entries *entries = &parts[i].entries;

        elements_copy(DT_INT64, coordinates_of(&joined.entries, at), entries->coordinates,
                      entries->count * entries->rank);
        elements_copy(joined.values->dtype, tensor_element(joined.values, at),
                      parts[i].values->data, entries->count);
    }
    TRY(entries_sort(call, &joined.entries, &order));
    TRY(output_picked(call, &joined, order, total));
    return output_dense_shape(call, 2, &joined.dense);
}

/* An axis cut into parts of `length`, of which the first `longer` have one more. */
struct cuts {
    int64_t length, longer;
};

/* Returns the part that has the coordinate, which becomes relative to it. */
static int64_t move_into_part(const struct cuts *cuts, int64_t *coordinate)
{
    const int64_t boundary = cuts->longer * (cuts->length + 1);
    const bool is_late = *coordinate >= boundary;
    const int64_t offset = is_late ? *coordinate - boundary : *coordinate;
    const int64_t length = cuts->length + !is_late;

    *coordinate = offset % length;
    return offset / length + (is_late ? cuts->longer : 0);
}

static struct status *run_split(struct kernel_call *call)
{
    const size_t part_count = call->output_count / 3;
    struct entries parts;
    struct sparse sparse;
    int64_t given, *order;
    int axis;

    if (call->inputs[0]->shape.rank != 0)
        return invalid_argument("the axis should be a scalar, not of shape %s",
                                SHAPE_STRING(&call->inputs[0]->shape));
    TRY(kernel_input_integer(call, 0, "the axis", &given));
    TRY(sparse_input(call, 1, &sparse));
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    TRY(entries_check_bounds(&sparse.entries, &sparse.dense, STATUS_INVALID_ARGUMENT));
    TRY(find_axis(&sparse.dense, given, &axis));

    const int64_t dim = sparse.dense.dims[axis], count = sparse.entries.count;
    if (part_count == 0 || (int64_t)part_count > dim)
        return invalid_argument("num_split should be between 1 and %" PRId64 ", not %zu", dim,
                                part_count);

    const struct cuts cuts = {dim / (int64_t)part_count, dim % (int64_t)part_count};
    TRY(entries_new(call, count, 1, &parts));
    for (int64_t i = 0; i < count; i++)
        parts.coordinates[i] = move_into_part(&cuts, &coordinates_of(&sparse.entries, i)[axis]);
    TRY(entries_sort(call, &parts, &order));
    for (size_t part = 0, end = 0; part < part_count; part++) {
        const size_t begin = end;

        while (end < (size_t)count && parts.coordinates[order[end]] == (int64_t)part)
            end++;

        const int64_t *picks = order + begin, picked = (int64_t)(end - begin);
        sparse.dense.dims[axis] = cuts.length + ((int64_t)part < cuts.longer);
        TRY(output_picked_indices(call, part, &sparse.entries, picks, picked));
        TRY(output_picked_values(call, part_count + part, sparse.values, picks, picked));
        TRY(output_dense_shape(call, 2 * part_count + part, &sparse.dense));
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"SparseSlice", run_slice},
    {"SparseSliceGrad", run_slice_grad, .types = {{"T", DTYPES_NUMBER}}},
    {"SparseConcat", run_concat, prepare_concat, sizeof(int64_t)},
    {"SparseSplit", run_split},
};

const struct kernel_family sparse_slice_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
