#include "kernels/algebra/lapack.h"

#include <cblas.h>
#include <lapacke.h>

#define MATRIX(grid) (grid).data, (grid).column_stride
#define WORK(room) (room)->work, (room)->work_count

/* The _work forms neither allocate nor refuse a NaN. True if the routine succeeds. */
#define LAPACK(routine, ...) (LAPACKE_##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__) == 0)
#define EITHER(grid, for_reals, for_complex, ...)                                                  \
    ((grid).is_complex ? LAPACK(for_complex, __VA_ARGS__) : LAPACK(for_reals, __VA_ARGS__))

void lapack_qr(struct grid a, const struct workspace *room)
{
    (void)EITHER(a, dgeqrf, zgeqrf, a.rows, a.columns, MATRIX(a), room->factors, WORK(room));
}

void lapack_form_q(struct grid q, int count, const struct workspace *room)
{
    (void)EITHER(q, dorgqr, zungqr, q.rows, q.columns, count, MATRIX(q), room->factors, WORK(room));
}

bool lapack_cholesky(struct grid a)
{
    return EITHER(a, dpotrf, zpotrf, 'L', a.rows, MATRIX(a));
}

bool lapack_lu(struct grid a, const struct workspace *room)
{
    return EITHER(a, dgetrf, zgetrf, a.rows, a.columns, MATRIX(a), room->pivots);
}

bool lapack_eigenvalues(struct grid a, bool with_vectors, const struct workspace *room)
{
    char job = with_vectors ? 'V' : 'N';
    double *values = room->reals;

    if (a.is_complex)
        return LAPACK(zheev, job, 'L', a.rows, MATRIX(a), values, WORK(room), values + a.rows);
    return LAPACK(dsyev, job, 'L', a.rows, MATRIX(a), values, WORK(room));
}

bool lapack_svd(struct grid a, char vectors, struct grid u, struct grid v_adjoint,
                const struct workspace *room)
{
    double *values = room->reals;

    if (a.is_complex)
        return LAPACK(zgesvd, vectors, vectors, a.rows, a.columns, MATRIX(a), values, MATRIX(u),
                      MATRIX(v_adjoint), WORK(room), values + MIN(a.rows, a.columns));
    return LAPACK(dgesvd, vectors, vectors, a.rows, a.columns, MATRIX(a), values, MATRIX(u),
                  MATRIX(v_adjoint), WORK(room));
}

void lapack_solve_lu(struct grid lu, bool adjoint, struct grid b, const struct workspace *room)
{
    (void)EITHER(lu, dgetrs, zgetrs, adjoint ? 'C' : 'N', b.rows, b.columns, MATRIX(lu),
                 room->pivots, MATRIX(b));
}

/* BLAS's routine, since LAPACK's refuses a zero on the diagonal and TensorFlow does not. */
void lapack_solve_triangle(struct grid a, bool lower, bool adjoint, struct grid b)
{
    enum CBLAS_UPLO half = lower ? CblasLower : CblasUpper;
    enum CBLAS_TRANSPOSE turn = adjoint ? CblasConjTrans : CblasNoTrans;

    if (a.is_complex)
        cblas_ztrsm(CblasColMajor, CblasLeft, half, turn, CblasNonUnit, b.rows, b.columns,
                    &(double complex){1}, a.data, a.column_stride, b.data, b.column_stride);
    else
        cblas_dtrsm(CblasColMajor, CblasLeft, half, turn, CblasNonUnit, b.rows, b.columns, 1,
                    a.data, a.column_stride, b.data, b.column_stride);
}
