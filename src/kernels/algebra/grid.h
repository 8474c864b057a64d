/* Matrices of doubles or of complex doubles, in any layout. A grid borrows its elements. */
#pragma once

#include <complex.h>

#include "tensor/dtype.h"

struct grid {
    void *data;
    bool is_complex;
    int rows, columns;
    int row_stride, column_stride; /* in elements */
};

enum grid_part {
    GRID_WHOLE,
    GRID_UPPER, /* both with the diagonal */
    GRID_LOWER,
    GRID_ADJOINT,
};

static inline double complex grid_get(struct grid grid, int row, int column)
{
    int at = row * grid.row_stride + column * grid.column_stride;

    return grid.is_complex ? ((double complex *)grid.data)[at] : ((double *)grid.data)[at];
}

static inline void grid_set(struct grid grid, int row, int column, double complex value)
{
    int at = row * grid.row_stride + column * grid.column_stride;

    if (grid.is_complex)
        ((double complex *)grid.data)[at] = value;
    else
        ((double *)grid.data)[at] = creal(value);
}

/* Sets all of `to` from that part of the top left of `from`, and to zero where that has nothing. */
void grid_copy(struct grid to, struct grid from, enum grid_part part);
void grid_fill(struct grid grid, double complex diagonal, double complex elsewhere);
bool grid_is_finite(struct grid grid);
