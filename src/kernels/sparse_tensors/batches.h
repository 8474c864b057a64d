/* Taking a sparse tensor apart along its first axis, and stacking such parts again. These are for a
 * kernel's `run`. */
#pragma once

#include "kernels/sparse_tensors/entries.h"

/* The three tensors of a sparse tensor, in the order in which ops take them. */
enum {
    PART_INDICES,
    PART_VALUES,
    PART_SHAPE,
    PART_COUNT
};

/* Borrows the parts of one row. */
typedef struct status *sparse_row_fn(struct kernel_call *call, void *context, int64_t row,
                                     struct tensor *const *parts);

/* Reads inputs 0 to 2, which must be canonical and have two dimensions or more. */
MUST_USE struct status *sparse_batch_input(struct kernel_call *call, struct sparse *batch);

/* Visits each row of what sparse_batch_input gave, empty ones too, until the step is cancelled. */
MUST_USE struct status *sparse_batch_each_row(struct kernel_call *call, const struct sparse *batch,
                                              sparse_row_fn *visit, void *context);

/* Makes outputs 0 to 2 of one sparse tensor for each element of `outer`, of which there must be
 * some. `parts` has PART_COUNT tensors for each, and they are checked here. The inner dimensions
 * are the largest that any has. */
MUST_USE struct status *sparse_batch_output(struct kernel_call *call, const struct shape *outer,
                                            struct tensor *const *parts);
