#include <pthread.h>

#include "kernels/math/blas.h"
#include "support/test.h"

/* More threads than OpenBLAS has buffers. */
#define THREADS 64
#define ROUNDS 40000
#define SIDE 2

struct multiplier {
    pthread_t thread;
    pthread_barrier_t *start;
    float value;
    int wrong;
};

/* Complex products use a work buffer on every processor, however small they are. */
static void *multiply_often(void *argument)
{
    struct multiplier *self = argument;
    float _Complex in[SIDE * SIDE], out[SIDE * SIDE];

    for (size_t i = 0; i < ARRAY_SIZE(in); i++)
        in[i] = self->value;
    pthread_barrier_wait(self->start);
    for (int round = 0; round < ROUNDS; round++) {
        blas_multiply(
            &(struct product){DT_COMPLEX64, SIDE, SIDE, SIDE, {in, SIDE}, {in, SIDE}, {out, SIDE}});
        self->wrong += out[round % ARRAY_SIZE(out)] != SIDE * self->value * self->value;
    }
    return NULL;
}

START_TEST(products_on_many_threads_keep_apart)
{
    struct multiplier multipliers[THREADS];
    pthread_barrier_t start;

    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        multipliers[i] = (struct multiplier){.start = &start, .value = (float)i};
        ck_assert(!pthread_create(&multipliers[i].thread, NULL, multiply_often, &multipliers[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(multipliers[i].thread, NULL);
        ck_assert_int_eq(multipliers[i].wrong, 0);
    }
    pthread_barrier_destroy(&start);
}
END_TEST

TEST_SUITE("blas", products_on_many_threads_keep_apart)
