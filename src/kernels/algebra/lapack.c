#include "kernels/algebra/lapack.h"

#include <cblas.h>

/* OpenBLAS has no header for most of these. Fortran takes every argument by address, and then the
 * length of each string. */
typedef const int *number;
typedef void geqrf(number m, number n, void *a, number lda, void *tau, void *work, number lwork,
                   int *info);
typedef void orgqr(number m, number n, number k, void *a, number lda, void *tau, void *work,
                   number lwork, int *info);
typedef void potrf(const char *uplo, number n, void *a, number lda, int *info, size_t);
typedef void getrf(number m, number n, void *a, number lda, int *ipiv, int *info);
typedef void getrs(const char *trans, number n, number nrhs, void *a, number lda, int *ipiv,
                   void *b, number ldb, int *info, size_t);

geqrf dgeqrf_, zgeqrf_;
orgqr dorgqr_, zungqr_;
potrf dpotrf_, zpotrf_;
getrf dgetrf_, zgetrf_;
getrs dgetrs_, zgetrs_;
void dsyev_(const char *jobz, const char *uplo, number n, void *a, number lda, double *w,
            void *work, number lwork, int *info, size_t, size_t);
void zheev_(const char *jobz, const char *uplo, number n, void *a, number lda, double *w,
            void *work, number lwork, double *rwork, int *info, size_t, size_t);
void dgesvd_(const char *jobu, const char *jobvt, number m, number n, void *a, number lda,
             double *s, void *u, number ldu, void *vt, number ldvt, void *work, number lwork,
             int *info, size_t, size_t);
void zgesvd_(const char *jobu, const char *jobvt, number m, number n, void *a, number lda,
             double *s, void *u, number ldu, void *vt, number ldvt, void *work, number lwork,
             double *rwork, int *info, size_t, size_t);

#define MATRIX(grid) (grid).data, &(grid).column_stride
#define WORK(room) (room)->work, &(room)->work_count

void lapack_qr(struct grid a, const struct workspace *room)
{
    geqrf *factor = a.is_complex ? zgeqrf_ : dgeqrf_;
    int info;

    factor(&a.rows, &a.columns, MATRIX(a), room->factors, WORK(room), &info);
}

void lapack_form_q(struct grid q, int count, const struct workspace *room)
{
    orgqr *form = q.is_complex ? zungqr_ : dorgqr_;
    int info;

    form(&q.rows, &q.columns, &count, MATRIX(q), room->factors, WORK(room), &info);
}

bool lapack_cholesky(struct grid a)
{
    potrf *factor = a.is_complex ? zpotrf_ : dpotrf_;
    int info;

    factor("L", &a.rows, MATRIX(a), &info, 1);
    return info == 0;
}

bool lapack_lu(struct grid a, const struct workspace *room)
{
    getrf *factor = a.is_complex ? zgetrf_ : dgetrf_;
    int info;

    factor(&a.rows, &a.columns, MATRIX(a), room->pivots, &info);
    return info == 0;
}

bool lapack_eigenvalues(struct grid a, bool with_vectors, const struct workspace *room)
{
    const char *job = with_vectors ? "V" : "N";
    double *values = room->reals;
    int info;

    if (a.is_complex)
        zheev_(job, "L", &a.rows, MATRIX(a), values, WORK(room), values + a.rows, &info, 1, 1);
    else
        dsyev_(job, "L", &a.rows, MATRIX(a), values, WORK(room), &info, 1, 1);
    return info == 0;
}

bool lapack_svd(struct grid a, char vectors, struct grid u, struct grid v_adjoint,
                const struct workspace *room)
{
    double *values = room->reals;
    int info;

    if (a.is_complex)
        zgesvd_(&vectors, &vectors, &a.rows, &a.columns, MATRIX(a), values, MATRIX(u),
                MATRIX(v_adjoint), WORK(room), values + MIN(a.rows, a.columns), &info, 1, 1);
    else
        dgesvd_(&vectors, &vectors, &a.rows, &a.columns, MATRIX(a), values, MATRIX(u),
                MATRIX(v_adjoint), WORK(room), &info, 1, 1);
    return info == 0;
}

void lapack_solve_lu(struct grid lu, bool adjoint, struct grid b, const struct workspace *room)
{
    getrs *solve = lu.is_complex ? zgetrs_ : dgetrs_;
    int info;

    solve(adjoint ? "C" : "N", &b.rows, &b.columns, MATRIX(lu), room->pivots, MATRIX(b), &info, 1);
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
