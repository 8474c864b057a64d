/* A single-threaded OpenBLAS, as Debian builds it, hands out its work buffers without a lock: two
 * threads get the same one, and both get wrong results. It reaches its allocator through the
 * dynamic linker, so the two functions of that name below take its place and add the lock. Where
 * a library does not come through them, products run one at a time. */
#include "kernels/math/blas.h"

#include <cblas.h>
#include <complex.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

/* OpenBLAS has a table of at least 50 buffers. */
#define MOST_CALLERS 48

void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static void *(*library_alloc)(int position); /* both under the lock */
static void (*library_free)(void *buffer);

static pthread_once_t started = PTHREAD_ONCE_INIT;
static sem_t vacancies;

void *blas_memory_alloc(int position)
{
    pthread_mutex_lock(&buffers_lock);
    if (!library_alloc) {
        library_alloc = (void *(*)(int))dlsym(RTLD_NEXT, "blas_memory_alloc");
        library_free = (void (*)(void *))dlsym(RTLD_NEXT, "blas_memory_free");
    }
    void *buffer = library_alloc(position);
    pthread_mutex_unlock(&buffers_lock);
    return buffer;
}

void blas_memory_free(void *buffer)
{
    pthread_mutex_lock(&buffers_lock);
    library_free(buffer);
    pthread_mutex_unlock(&buffers_lock);
}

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

static void start(void)
{
    double complex in = 1, out;

    /* The system may have a threaded build in this one's place. The threads are ours to choose. */
    openblas_set_num_threads(1);

    /* Small real products may do without a buffer, so the trial is a complex one. */
    multiply(&(struct product){DT_COMPLEX128, 1, 1, 1, {&in, 1}, {&in, 1}, {&out, 1}});
    sem_init(&vacancies, 0, library_alloc ? MOST_CALLERS : 1);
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
