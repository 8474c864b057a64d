#include "kernels/algebra/grid.h"

#include <math.h>

static double complex element_of(struct grid grid, enum grid_part part, int i, int j)
{
    if (part == GRID_ADJOINT)
        return conj(grid_get(grid, j, i));
    if (i >= grid.rows || j >= grid.columns || (part == GRID_UPPER && i > j) ||
        (part == GRID_LOWER && i < j))
        return 0;
    return grid_get(grid, i, j);
}

void grid_copy(struct grid to, struct grid from, enum grid_part part)
{
    for (int i = 0; i < to.rows; i++)
        for (int j = 0; j < to.columns; j++)
            grid_set(to, i, j, element_of(from, part, i, j));
}

void grid_fill(struct grid grid, double complex diagonal, double complex elsewhere)
{
    for (int i = 0; i < grid.rows; i++)
        for (int j = 0; j < grid.columns; j++)
            grid_set(grid, i, j, i == j ? diagonal : elsewhere);
}

bool grid_is_finite(struct grid grid)
{
    for (int i = 0; i < grid.rows; i++)
        for (int j = 0; j < grid.columns; j++)
            if (!isfinite(creal(grid_get(grid, i, j))) || !isfinite(cimag(grid_get(grid, i, j))))
                return false;
    return true;
}
