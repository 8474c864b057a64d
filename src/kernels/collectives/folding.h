/* The arithmetic of an all-reduce. */
#pragma once

#include "collectives/collectives.h"
#include "kernels/sparse/combine.h"

/* Made once per node; any thread may use it. */
struct folding {
    stretches_fn *merge;
    stretches_fn *divide; /* NULL unless the result is the mean */
};

/* From the attributes merge_op, final_op and T. */
MUST_USE struct status *folding_prepare(struct kernel_setup *setup, struct folding *folding);

/* The group's size as many times as `folding_apply` needs it. It goes with the call. */
MUST_USE struct status *folding_divisors(struct kernel_call *call,
                                         const struct collective *collective,
                                         struct tensor **divisors);

/* The collective's `merge`. With `divisors`, the elements are then divided. */
void folding_apply(const struct folding *folding, const struct collective *collective,
                   int64_t offset, int64_t count, const struct tensor *divisors);
