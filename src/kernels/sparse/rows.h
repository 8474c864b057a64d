/* Walking pairs of rows, one written and one read, on several threads when that pays. Scatters,
 * segment reductions and optimizers all come down to this; a dense update is one wide row.
 * Any thread may call these. */
#pragma once

#include "exec/kernel.h"

#define STRETCHES_MAX 256

/* What an inner loop is given: stretches of `length` elements, as offsets into two arrays. */
struct stretches {
    int count;
    int64_t length;
    int64_t target[STRETCHES_MAX], source[STRETCHES_MAX];
};

typedef void stretches_fn(const void *context, const struct stretches *stretches);

/* The caller has checked every row number. */
struct row_pairs {
    int64_t count, width;
    const int64_t *targets; /* NULL for 0, 1, 2...; a pair whose target is negative is left out */
    const int64_t *sources; /* NULL for 0, 1, 2... */
};

/* Visits every pair. Pairs with the same target are visited in their order, and no element is ever
 * written by two threads. `cost` is about how many bytes the work on one element touches. */
void rows_visit(const struct kernel_call *call, const struct row_pairs *pairs, int64_t cost,
                stretches_fn *visit, const void *context);

/* Precedes a loop in which no iteration reads what another wrote, though its arrays may be one. */
#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

/* Starts to load the stretch that a loop now at `current` will soon reach. `offsets` is
 * stretches->target or stretches->source. */
static inline __attribute__((always_inline)) void
stretches_prefetch(const struct stretches *stretches, const int64_t *offsets, int current,
                   const void *array, size_t element_size)
{
    /* Past the first few lines of a row, the processor's own prefetcher takes over. */
    const size_t line = 64, most = 8 * line;
    const int distance = 8;

    if (current + distance >= stretches->count)
        return;

    const char *start = (const char *)array + (size_t)offsets[current + distance] * element_size;
    size_t size = MIN((size_t)stretches->length * element_size, most);
    for (size_t offset = 0; offset < size; offset += line)
        __builtin_prefetch(start + offset);
}
