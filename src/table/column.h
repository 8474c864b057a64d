/* A column of a table: a tensor of rows that is changed in place, keeps what its moments need, and
 * grows and shrinks without being copied.
 *
 * The table's latch guards it. Threads that share the latch may read and write different rows at
 * once; everything else needs it exclusively. */
#pragma once

#include <string.h>

#include "tensor/tensor.h"

struct column {
    struct tensor *tensor;
    int64_t width;              /* of a row, in elements */
    size_t row_bytes;           /* likewise, in bytes */
    atomic_size_t string_bytes; /* what its strings take besides */
};

/* Gives it no rows. `row` is the shape of one: a scalar or a vector. */
MUST_USE struct status *column_init(struct column *column, enum dtype dtype,
                                    const struct shape *row);

/* Consumes `tensor`, which has rows of the same width, or is NULL at the end. */
void column_set(struct column *column, struct tensor *tensor);

static inline int64_t column_rows(const struct column *column)
{
    return column->tensor->shape.dims[0];
}

/* A row of any tensor that is laid out as the column is. */
static inline void *column_row_in(const struct column *column, const struct tensor *tensor,
                                  int64_t row)
{
    return (char *)tensor->data + (size_t)row * column->row_bytes;
}

static inline void *column_row(const struct column *column, int64_t row)
{
    return column_row_in(column, column->tensor, row);
}

/* Copies a row to somewhere that is not a column. */
static inline void column_copy_out(const struct column *column, void *to, const void *row)
{
    if (dtype_is_boxed(column->tensor->dtype))
        elements_copy(column->tensor->dtype, to, row, column->width);
    else
        memcpy(to, row, column->row_bytes);
}

/* Returns the row, for the caller to change its numbers in place. */
void *column_open_row(struct column *column, int64_t row);

void column_write(struct column *column, int64_t row, const void *elements);

/* Lets go of the strings or variants in rows that are no longer used, as far as it has them. */
void column_release(struct column *column, int64_t begin, int64_t end);

/* Makes room for `rows`, and for some more, up to `most`, if memory is plentiful. */
MUST_USE struct status *column_reserve(struct column *column, int64_t rows, int64_t most);

/* Gives back what lies far beyond `rows`, and all beyond `most`, unless a moment still reads it. */
void column_give_back(struct column *column, int64_t rows, int64_t most);

/* Its first rows as they are now. It copies only a small or boxed column. With `is_whole`, a reader
 * may be given the column's own tensor. */
MUST_USE struct status *column_export(const struct column *column, int64_t rows, bool is_whole,
                                      struct tensor **exported);

/* Gives a reference to the tensor into which `source` should be read, to replace the column's rows:
 * its own wherever that can be. It may return KERNEL_AGAIN. */
MUST_USE struct status *column_choose_target(struct column *column, struct tensor *source,
                                             int64_t rows, bool must_fit_exactly,
                                             struct tensor **target);
