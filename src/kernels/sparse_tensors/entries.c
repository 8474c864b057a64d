#include "kernels/sparse_tensors/entries.h"

#include <inttypes.h>
#include <stdlib.h>

int coordinates_compare(const int64_t *a, const int64_t *b, int64_t rank)
{
    for (int64_t axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return a[axis] < b[axis] ? -1 : 1;
    return 0;
}

bool coordinates_within(const int64_t *coordinates, const struct shape *dense)
{
    for (int axis = 0; axis < dense->rank; axis++)
        if (coordinates[axis] < 0 || coordinates[axis] >= dense->dims[axis])
            return false;
    return true;
}

int64_t coordinates_flatten(const int64_t *coordinates, const struct shape *dense)
{
    int64_t position = 0;

    for (int axis = 0; axis < dense->rank; axis++)
        position = position * dense->dims[axis] + coordinates[axis];
    return position;
}

void coordinates_unflatten(int64_t position, const struct shape *dense, int64_t *coordinates)
{
    for (int axis = dense->rank - 1; axis > 0; axis--) {
        coordinates[axis] = position % dense->dims[axis];
        position /= dense->dims[axis];
    }
    if (dense->rank > 0)
        coordinates[0] = position;
}

struct status *entries_new(struct kernel_call *call, int64_t count, int64_t rank,
                           struct entries *entries)
{
    struct tensor *matrix;

    TRY(kernel_temporary(call, DT_INT64, SHAPE_OF(count, rank), &matrix));
    *entries = (struct entries){count, rank, matrix->data};
    return NULL;
}

static struct status *check_matrix(const struct tensor *indices)
{
    if (indices->shape.rank != 2)
        return invalid_argument("Input indices must be a 2-dimensional tensor, not of shape %s",
                                SHAPE_STRING(&indices->shape));
    return NULL;
}

struct status *entries_input(struct kernel_call *call, size_t index, struct entries *entries)
{
    const struct tensor *indices = call->inputs[index];

    TRY(check_matrix(indices));
    *entries = (struct entries){indices->shape.dims[0], indices->shape.dims[1]};
    return kernel_input_integers(call, index, "the indices", &entries->coordinates);
}

static int compare_entries(const void *left, const void *right, void *context)
{
    const struct entries *entries = context;
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order =
        coordinates_compare(coordinates_of(entries, a), coordinates_of(entries, b), entries->rank);

    return order ? order : (a > b) - (a < b);
}

struct status *entries_sort(struct kernel_call *call, const struct entries *entries,
                            int64_t **order)
{
    struct entries context = *entries;
    bool is_sorted = true;
    int64_t *numbers;

    TRY(kernel_scratch(call, entries->count, sizeof *numbers, &numbers));
    for (int64_t i = 0; i < entries->count; i++) {
        numbers[i] = i;
        is_sorted = is_sorted && (i == 0 || compare_entries(&numbers[i - 1], &i, &context) < 0);
    }
    if (!is_sorted)
        qsort_r(numbers, (size_t)entries->count, sizeof *numbers, compare_entries, &context);
    *order = numbers;
    return NULL;
}

struct status *entries_group(struct kernel_call *call, const struct entries *entries,
                             struct places *places)
{
    int64_t *order, *of_entry, count = 0;

    TRY(entries_sort(call, entries, &order));
    TRY(kernel_scratch(call, entries->count, sizeof *of_entry, &of_entry));
    /* The first entry of each place moves to the front of `order`. */
    for (int64_t i = 0; i < entries->count; i++) {
        const int64_t entry = order[i];

        if (count == 0 || coordinates_compare(coordinates_of(entries, order[count - 1]),
                                              coordinates_of(entries, entry), entries->rank))
            order[count++] = entry;
        of_entry[entry] = count - 1;
    }
    *places = (struct places){count, order, of_entry};
    return NULL;
}

struct status *sparse_check_parts(const struct tensor *indices, const struct tensor *values,
                                  const struct tensor *shape)
{
    if (shape->shape.rank != 1)
        return invalid_argument("Shape must be a 1D tensor, not one of shape %s",
                                SHAPE_STRING(&shape->shape));
    TRY(check_matrix(indices));
    if (values->shape.rank != 1)
        return invalid_argument("the values must be a vector, not of shape %s",
                                SHAPE_STRING(&values->shape));

    const int64_t count = indices->shape.dims[0], rank = indices->shape.dims[1];
    if (count != values->count)
        return invalid_argument("Number of elements in the indices, %" PRId64
                                ", and in the values, %" PRId64 ", do not match",
                                count, values->count);
    if (rank != shape->count)
        return invalid_argument("Index rank %" PRId64 " and shape rank %" PRId64 " do not match",
                                rank, shape->count);
    return NULL;
}

struct status *sparse_input_spaced(struct kernel_call *call, size_t first, size_t step,
                                   struct sparse *sparse)
{
    const size_t values = first + step, shape = values + step;

    TRY(sparse_check_parts(call->inputs[first], call->inputs[values], call->inputs[shape]));
    TRY(kernel_input_shape(call, shape, "the dense shape", &sparse->dense));
    sparse->values = call->inputs[values];
    return entries_input(call, first, &sparse->entries);
}

struct status *sparse_check_shape(const struct shape *dense, enum status_code code)
{
    int64_t product = 1;

    for (int axis = 0; axis < dense->rank; axis++) {
        if (dense->dims[axis] < 0)
            return status_new(code, "the dimensions of %s must be non-negative",
                              SHAPE_STRING(dense));
        if (__builtin_mul_overflow(product, dense->dims[axis], &product))
            return status_new(code, "Encountered overflow in the size of the dense shape %s",
                              SHAPE_STRING(dense));
    }
    return NULL;
}

struct status *entries_check_bounds(const struct entries *entries, const struct shape *dense,
                                    enum status_code code)
{
    for (int64_t i = 0; i < entries->count; i++)
        if (!coordinates_within(coordinates_of(entries, i), dense))
            return status_new(code,
                              "indices[%" PRId64 "] is out of bounds: an invalid index, "
                              "expected < %s and not negative",
                              i, SHAPE_STRING(dense));
    return NULL;
}

struct status *sparse_check_canonical(const struct sparse *sparse)
{
    const struct entries *entries = &sparse->entries;

    TRY(entries_check_bounds(entries, &sparse->dense, STATUS_INVALID_ARGUMENT));
    for (int64_t i = 1; i < entries->count; i++) {
        int order = coordinates_compare(coordinates_of(entries, i - 1), coordinates_of(entries, i),
                                        entries->rank);

        if (order >= 0)
            return invalid_argument("indices[%" PRId64 "] is %s", i,
                                    order ? "out of order" : "repeated");
    }
    return NULL;
}

struct status *output_picked_indices(struct kernel_call *call, size_t index,
                                     const struct entries *entries, const int64_t *picks,
                                     int64_t count)
{
    struct tensor *indices;

    TRY(kernel_output(call, index, SHAPE_OF(count, entries->rank), &indices));
    for (int64_t i = 0; i < count; i++)
        elements_copy(DT_INT64, tensor_element(indices, i * entries->rank),
                      coordinates_of(entries, picks[i]), entries->rank);
    return NULL;
}

static void copy_picks(struct tensor *to, const struct tensor *from, const int64_t *picks)
{
    for (int64_t i = 0; i < to->count; i++) {
        if (picks[i] < 0)
            elements_zero(to->dtype, tensor_element(to, i), 1);
        else
            elements_copy(to->dtype, tensor_element(to, i), tensor_element(from, picks[i]), 1);
    }
}

struct status *output_picked_values(struct kernel_call *call, size_t index,
                                    const struct tensor *values, const int64_t *picks,
                                    int64_t count)
{
    struct tensor *picked;

    TRY(kernel_output(call, index, SHAPE_OF(count), &picked));
    copy_picks(picked, values, picks);
    return NULL;
}

struct status *pick_values(struct kernel_call *call, const struct tensor *values,
                           const int64_t *picks, int64_t count, struct tensor **picked)
{
    TRY(kernel_temporary(call, values->dtype, SHAPE_OF(count), picked));
    copy_picks(*picked, values, picks);
    return NULL;
}

struct status *output_picked(struct kernel_call *call, const struct sparse *sparse,
                             const int64_t *picks, int64_t count)
{
    TRY(output_picked_indices(call, 0, &sparse->entries, picks, count));
    return output_picked_values(call, 1, sparse->values, picks, count);
}

struct status *output_dense_shape(struct kernel_call *call, size_t index, const struct shape *dense)
{
    return kernel_output_integers(call, index, SHAPE_OF(dense->rank), dense->dims);
}
