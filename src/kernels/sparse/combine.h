/* Folding rows of one array into rows of another: target = target OP source, for any dtype that has
 * the operation. Any thread may call these. */
#pragma once

#include "kernels/sparse/rows.h"

enum combination {
    COMBINE_ASSIGN,
    COMBINE_ADD,
    COMBINE_SUBTRACT,
    COMBINE_MULTIPLY,
    COMBINE_DIVIDE, /* an integer divided by zero gives zero */
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINATION_COUNT
};

/* For a kernel's `detail`. */
#define COMBINATION(name) (&(const enum combination){COMBINE_##name})

static inline enum combination kernel_combination(const struct kernel_call *call)
{
    return *(const enum combination *)call->kernel->detail;
}

/* The context of a combining loop. Both are borrowed, and of one dtype. */
struct operands {
    struct tensor *target;
    const struct tensor *source;
};

/* The fastest loop for this processor. The dtype must have the operation. */
stretches_fn *combine_loop(enum combination how, enum dtype dtype);

void combine_rows(const struct kernel_call *call, enum combination how, struct tensor *target,
                  const struct tensor *source, const struct row_pairs *pairs);

/* Element by element, for tensors of one size. */
void combine_all(const struct kernel_call *call, enum combination how, struct tensor *target,
                 const struct tensor *source);

/* Sums float rows by target, into the front of their own tensor. The targets must be numbered in
 * the order in which they first appear. */
void combine_repeats(struct tensor *rows, const struct row_pairs *pairs);
