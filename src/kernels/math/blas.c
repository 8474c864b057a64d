#include "kernels/math/blas.h"

#include <cblas.h>
#include <complex.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/log.h"

/* OpenBLAS has a table of at least 50 buffers. */
#define MOST_CALLERS 48

static pthread_once_t started = PTHREAD_ONCE_INIT;
static sem_t vacancies;

static void multiply(const struct product *p)
{
    static const enum CBLAS_TRANSPOSE flags[] = {
        [AS_STORED] = CblasNoTrans, [TRANSPOSED] = CblasTrans, [ADJOINT] = CblasConjTrans};

#define GEMM(function, one, zero)                                                                  \
    function(CblasRowMajor, flags[p->left.orientation], flags[p->right.orientation], p->rows,      \
             p->columns, p->depth, one, p->left.data, p->left.stride, p->right.data,               \
             p->right.stride, zero, p->out.data, p->out.stride)

    if (p->dtype == DT_FLOAT)
        GEMM(cblas_sgemm, 1, 0);
    else if (p->dtype == DT_DOUBLE)
        GEMM(cblas_dgemm, 1, 0);
    else if (p->dtype == DT_COMPLEX64)
        GEMM(cblas_cgemm, &(float complex){1}, &(float complex){0});
    else
        GEMM(cblas_zgemm, &(double complex){1}, &(double complex){0});
}

/* Only a build of OpenBLAS that can have threads of its own locks its table of buffers. */
static void start(void)
{
    bool has_locks = openblas_get_parallel() != OPENBLAS_SEQUENTIAL;

    if (!has_locks)
        log_warning("this OpenBLAS is a serial build, so matrix products run one at a time");
    openblas_set_num_threads(1); /* the threads are ours to choose */
    sem_init(&vacancies, 0, has_locks ? MOST_CALLERS : 1);
}

void blas_enter(void)
{
    pthread_once(&started, start);
    while (sem_wait(&vacancies) != 0)
        continue; /* interrupted */
}

void blas_leave(void)
{
    sem_post(&vacancies);
}

void blas_multiply(const struct product *product)
{
    blas_enter();
    multiply(product);
    blas_leave();
}
