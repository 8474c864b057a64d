#include "table/column.h"

#include "base/memory.h"
#include "resource/update.h"

/* A large column grows by whole slabs, each a huge page. Remapping adds them, so rows stay in one
 * run that a checkpoint can take as it is. */
#define SLAB (2 * MIB)

struct status *column_init(struct column *column, enum dtype dtype, const struct shape *row)
{
    struct shape shape = *SHAPE_OF(0);

    TRY(shape_append_range(&shape, row, 0, row->rank));
    column->width = shape_product(row, 0, row->rank);
    column->row_bytes = (size_t)column->width * dtype_size(dtype);
    return tensor_new(dtype, &shape, &column->tensor);
}

static size_t strings_bytes(struct string *const *strings, int64_t count)
{
    size_t bytes = 0;

    for (int64_t i = 0; i < count; i++)
        bytes += strings[i] ? sizeof *strings[i] + strings[i]->size : 0;
    return bytes;
}

void column_set(struct column *column, struct tensor *tensor)
{
    object_unref(column->tensor);
    column->tensor = tensor;
    column->string_bytes =
        tensor && tensor->dtype == DT_STRING ? strings_bytes(tensor->data, tensor->count) : 0;
}

/* Rows */

void *column_open_row(struct column *column, int64_t row)
{
    if (column->tensor->history)
        moments_keep(column->tensor, &row, 1, column->row_bytes);
    return column_row(column, row);
}

void column_write(struct column *column, int64_t row, const void *elements)
{
    void *place = column_open_row(column, row);

    if (column->tensor->dtype == DT_STRING)
        column->string_bytes +=
            strings_bytes(elements, column->width) - strings_bytes(place, column->width);
    column_copy_out(column, place, elements);
}

void column_release(struct column *column, int64_t begin, int64_t end)
{
    int64_t count = (MIN(end, column_rows(column)) - begin) * column->width;

    if (column->tensor->dtype == DT_STRING)
        column->string_bytes -= strings_bytes(column_row(column, begin), count);
    if (dtype_is_boxed(column->tensor->dtype))
        elements_zero(column->tensor->dtype, column_row(column, begin), count);
}

/* Size */

static int64_t rows_ahead_of(const struct column *column, int64_t rows)
{
    size_t row_bytes = MAX(column->row_bytes, 1), bytes;

    if (__builtin_mul_overflow((size_t)rows, row_bytes, &bytes) || bytes > SIZE_MAX / 2)
        return 0;

    size_t grown = bytes < SLAB ? bytes + bytes / 2 : DIVIDE_UP(bytes + bytes / 32, SLAB) * SLAB;
    return (int64_t)((grown - bytes) / row_bytes);
}

struct status *column_reserve(struct column *column, int64_t rows, int64_t most)
{
    if (rows <= column_rows(column))
        return NULL;

    int64_t spare = (int64_t)(budget_spare() / MAX(column->row_bytes, 1));
    int64_t ahead = MIN(rows_ahead_of(column, rows), spare / 16);
    return moments_grow(&column->tensor, MAX(rows, MIN(rows + ahead, most)));
}

void column_give_back(struct column *column, int64_t rows, int64_t most)
{
    int64_t ahead = rows_ahead_of(column, rows), kept = MAX(rows, MIN(rows + ahead, most));
    int64_t tolerated = MAX(rows, MIN(rows + 2 * ahead, most));

    /* An empty column is a new tensor, and leaves the old one to its moments. If shrinking fails,
     * it stays as it is. */
    if (column_rows(column) > tolerated && (!kept || tensor_is_exclusive(column->tensor)))
        object_unref(tensor_shrink(&column->tensor, kept));
}

/* Saving and restoring */

struct status *column_export(const struct column *column, int64_t rows, bool is_whole,
                             struct tensor **exported)
{
    struct tensor *tensor = column->tensor;
    struct shape shape = tensor->shape;

    shape.dims[0] = rows;
    if (moment_is_possible(tensor, &shape))
        return moment_take(tensor, &shape, is_whole, exported);
    TRY(tensor_of(tensor->dtype, &shape, tensor->data, exported));
    return deferred_wrap(exported);
}

struct status *column_choose_target(struct column *column, struct tensor *source, int64_t rows,
                                    bool must_fit_exactly, struct tensor **target)
{
    struct shape shape = column->tensor->shape;

    shape.dims[0] = rows;
    TRY(update_make_way(column->tensor, source));
    /* A column that is too short for a checkpoint grows, so that it is not there twice. */
    if (!must_fit_exactly && column_rows(column) < rows && tensor_is_deferred(source) &&
        tensor_is_exclusive(column->tensor))
        TRY(tensor_grow(&column->tensor, rows));

    bool fits = must_fit_exactly ? column_rows(column) == rows : column_rows(column) >= rows;
    return update_choose_target(column->tensor, fits, source, &shape, target);
}
