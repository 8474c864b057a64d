#include "kernels/ragged/splits.h"

#include <inttypes.h>

#define invalid_splits(...) invalid_argument("Invalid ragged splits: " __VA_ARGS__)

struct status *splits_read(struct kernel_call *call, const struct tensor *tensor, int64_t items,
                           enum splits_cover cover, struct splits *splits)
{
    const int64_t rows = tensor->count - 1;
    int64_t *at;

    if (!dtype_in(tensor->dtype, DTYPES_INDEX))
        return invalid_splits("they must be int32 or int64, not %s", dtype_name(tensor->dtype));
    if (tensor->shape.rank != 1)
        return invalid_splits("ragged splits must be rank 1, not %s", SHAPE_STRING(&tensor->shape));
    if (rows < 0)
        return invalid_splits("ragged splits may not be empty");
    TRY(kernel_scratch(call, rows + 1, sizeof *at, &at));
    for (int64_t i = 0; i <= rows; i++)
        at[i] = tensor_integer(tensor, i);
    if (cover == SPLITS_COVER_ALL ? at[0] != 0 : at[0] < 0)
        return invalid_splits("First value of ragged splits must be %s, not %" PRId64,
                              cover == SPLITS_COVER_ALL ? "0" : "non-negative", at[0]);
    for (int64_t i = 0; i < rows; i++)
        if (at[i] > at[i + 1])
            return invalid_splits("they must be sorted, but %" PRId64 " precedes %" PRId64, at[i],
                                  at[i + 1]);
    if (items != SHAPE_UNKNOWN &&
        (cover == SPLITS_COVER_ALL ? at[rows] != items : at[rows] > items))
        return invalid_splits("Final value of ragged splits must %s %" PRId64 ", but is %" PRId64,
                              cover == SPLITS_COVER_ALL ? "match" : "not exceed", items, at[rows]);
    *splits = (struct splits){rows, at};
    return NULL;
}

struct status *splits_read_nested(struct kernel_call *call, struct tensor *const *parts,
                                  size_t rank, enum splits_cover cover, struct splits **levels)
{
    const struct shape *values = &parts[rank]->shape;
    struct splits *read;

    if (rank && values->rank == 0)
        return invalid_argument("ragged values must have rank >= 1");
    TRY(kernel_scratch(call, (int64_t)rank, sizeof *read, &read));
    for (size_t i = rank; i--;)
        TRY(splits_read(call, parts[i], i + 1 < rank ? read[i + 1].rows : values->dims[0], cover,
                        &read[i]));
    *levels = read;
    return NULL;
}

int64_t splits_longest_row(const struct splits *splits)
{
    int64_t longest = 0;

    for (int64_t row = 0; row < splits->rows; row++)
        longest = MAX(longest, splits->at[row + 1] - splits->at[row]);
    return longest;
}

struct status *output_uniform_splits(struct kernel_call *call, const struct shape *shape)
{
    for (int axis = 1; axis < shape->rank; axis++) {
        const int64_t rows = shape_product(shape, 0, axis);
        int64_t *at;

        TRY(kernel_scratch(call, rows + 1, sizeof *at, &at));
        for (int64_t row = 0; row <= rows; row++)
            at[row] = row * shape->dims[axis];
        TRY(kernel_output_integers(call, (size_t)axis - 1, SHAPE_OF(rows + 1), at));
    }
    return NULL;
}

static struct status *count_rows(const struct stretch *stretches, int64_t count, int64_t limit,
                                 int64_t *rows)
{
    int64_t total = 0;

    for (int64_t i = 0; i < count; i++) {
        if (stretches[i].end - stretches[i].begin > limit - total)
            return invalid_argument("the result has too many rows for the dtype of its splits");
        total += stretches[i].end - stretches[i].begin;
    }
    *rows = total;
    return NULL;
}

/* A sum that does not fit wraps, and the count of the next level then refuses it. */
static void store_split(struct tensor *splits, int64_t index, uint64_t value)
{
    if (splits->dtype == DT_INT32)
        ((uint32_t *)splits->data)[index] = (uint32_t)value;
    else
        ((uint64_t *)splits->data)[index] = value;
}

static void join_level(struct stretch *stretches, int64_t count, struct tensor *joined)
{
    uint64_t items = 0;
    int64_t rows = 0;

    store_split(joined, 0, 0);
    for (int64_t i = 0; i < count; i++) {
        const int64_t *at = stretches[i].levels->at;

        for (int64_t row = stretches[i].begin; row < stretches[i].end; row++) {
            items += (uint64_t)(at[row + 1] - at[row]);
            store_split(joined, ++rows, items);
        }
        stretch_descend(&stretches[i]);
    }
}

struct status *stretches_join(struct stretch *stretches, int64_t count, size_t rank,
                              enum dtype splits_dtype, const struct tensor *model,
                              struct tensor **parts)
{
    const int64_t limit = rank && splits_dtype == DT_INT32 ? INT32_MAX : INT64_MAX - 1;
    const int64_t width = shape_product(&model->shape, 1, model->shape.rank);
    struct shape shape = model->shape;
    int64_t rows = 0;

    for (size_t level = 0; level < rank; level++) {
        TRY(count_rows(stretches, count, limit, &rows));
        TRY(tensor_new(splits_dtype, SHAPE_OF(rows + 1), &parts[level]));
        join_level(stretches, count, parts[level]);
    }
    TRY(count_rows(stretches, count, limit, &shape.dims[0]));
    TRY(tensor_new(model->dtype, &shape, &parts[rank]));
    for (int64_t i = 0, at = 0; i < count; i++) {
        const int64_t size = (stretches[i].end - stretches[i].begin) * width;

        elements_copy(model->dtype, tensor_element(parts[rank], at),
                      tensor_element(stretches[i].values, stretches[i].begin * width), size);
        at += size;
    }
    return NULL;
}
