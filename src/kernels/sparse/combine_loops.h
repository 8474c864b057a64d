/* The loops behind combine.h, written once. The common dtypes get them per instruction set. */
#pragma once

#include "kernels/simd/isa.h"
#include "kernels/sparse/combine.h"
#include "tensor/numeric.h"

struct combine_loops {
    stretches_fn *loop[COMBINATION_COUNT][DT_COUNT];
    void (*merge_repeats)(float *rows, const struct row_pairs *pairs);
};

ISA_DECLARE(struct combine_loops, combine_loops);

/* `result` is an expression of the target's element `a` and the source's `b`. */
#define DEFINE_COMBINE(dtype, tag, name, result)                                                   \
    static void name##_##tag(const void *context, const struct stretches *stretches)               \
    {                                                                                              \
        const struct operands *operands = context;                                                 \
        tag##_stored *targets = operands->target->data;                                            \
        const tag##_stored *sources = operands->source->data;                                      \
        const int64_t length = stretches->length;                                                  \
                                                                                                   \
        for (int k = 0; k < stretches->count; k++) {                                               \
            tag##_stored *target = targets + stretches->target[k];                                 \
            const tag##_stored *source = sources + stretches->source[k];                           \
                                                                                                   \
            stretches_prefetch(stretches, stretches->target, k, targets, sizeof *targets);         \
            stretches_prefetch(stretches, stretches->source, k, sources, sizeof *sources);         \
            INDEPENDENT_ITERATIONS                                                                 \
            for (int64_t i = 0; i < length; i++) {                                                 \
                UNUSED tag##_value a = tag##_load(target[i]), b = tag##_load(source[i]);           \
                target[i] = tag##_store(result);                                                   \
            }                                                                                      \
        }                                                                                          \
    }

#define DEFINE_SUMS(dtype, tag, ...)                                                               \
    DEFINE_COMBINE(dtype, tag, add, a + b)                                                         \
    DEFINE_COMBINE(dtype, tag, subtract, a - b)

#define DEFINE_PRODUCT(dtype, tag, ...) DEFINE_COMBINE(dtype, tag, multiply, (a) * (b))

#define DEFINE_EXTREMES(dtype, tag, ...)                                                           \
    DEFINE_COMBINE(dtype, tag, min, b < a ? b : a)                                                 \
    DEFINE_COMBINE(dtype, tag, max, b > a ? b : a)
