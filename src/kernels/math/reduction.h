/* Reducing a tensor along any of its axes. The order of the arithmetic depends on the shape alone,
 * never on the threads or the processor. */
#pragma once

#include "exec/kernel.h"
#include "kernels/simd/arithmetic.h"

/* One reduction for one dtype. Totals are kept in the widest type of the dtype's kind. */
struct reducer {
    size_t total_size;
    void (*start)(void *totals, int64_t count);
    struct fold fold;
    void (*merge)(void *total, const void *other);
    /* Each total is of `terms` elements. */
    void (*finish)(void *out, const void *totals, int64_t count, int64_t terms);
};

/* Bit N stands for axis N. */
typedef uint64_t axis_set;
#define AXIS(number) ((axis_set)1 << (number))
#define ALL_AXES UINT64_MAX

/* For a kernel's `run`. `out` has an element for each position along the axes that remain. */
MUST_USE struct status *reduce_into(struct kernel_call *call, const struct reducer *reducer,
                                    const struct tensor *in, axis_set axes, struct tensor *out);

/* The reducer of Sum, for a dtype in DTYPES_NUMBER. Any thread may call it. */
struct reducer sum_reducer(enum dtype dtype);
