/* The LAPACK routines in OpenBLAS, for grids that are stored by columns and are not empty. They
 * work in place on the calling thread, which must be between blas_enter and blas_leave. */
#pragma once

#include "kernels/algebra/grid.h"

/* With no more elements than this, no index or size of a workspace overflows an int. */
#define LAPACK_MAX_ELEMENTS (1 << 28)

/* Room for one call. `side` is the matrix's shorter one. */
struct workspace {
    void *work;    /* work_count elements */
    void *factors; /* side elements: the scales of Householder reflections */
    double *reals; /* LAPACK_REALS * side; the first hold singular values or eigenvalues */
    int *pivots;   /* side: the row, counted from 1, that each was swapped with */
    int work_count;
};

#define LAPACK_REALS 6

/* Above every routine's minimum, and enough for blocks of 64 columns. */
static inline int lapack_work_count(int rows, int columns)
{
    return 64 * MIN(rows, columns) + 2 * MAX(rows, columns);
}

/* Leaves R in the upper triangle. The second turns `count` reflections below that into Q. */
void lapack_qr(struct grid a, const struct workspace *room);
void lapack_form_q(struct grid q, int count, const struct workspace *room);

/* These return false if the matrix is not positive definite, is singular, or does not converge.
 * Those for Hermitian matrices read the lower triangle. */
bool lapack_cholesky(struct grid a);
bool lapack_lu(struct grid a, const struct workspace *room);
bool lapack_eigenvalues(struct grid a, bool with_vectors, const struct workspace *room);

/* `vectors` is 'N' for none, 'S' for as many as the shorter side, or 'A' for all. */
bool lapack_svd(struct grid a, char vectors, struct grid u, struct grid v_adjoint,
                const struct workspace *room);

/* These replace `b` with the x for which a x = b, or adjoint(a) x = b. */
void lapack_solve_lu(struct grid lu, bool adjoint, struct grid b, const struct workspace *room);
void lapack_solve_triangle(struct grid a, bool lower, bool adjoint, struct grid b);
