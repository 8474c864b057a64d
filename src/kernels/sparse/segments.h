/* What the segment reductions share. Any thread may call these. */
#pragma once

#include "exec/kernel.h"

/* What the sum of a segment of n rows is divided by. */
enum segment_divisor {
    DIVIDE_BY_ONE,
    DIVIDE_BY_COUNT,
    DIVIDE_BY_ROOT
};

/* Checks that `ids` neither fall nor are negative; `segments` is one more than the last. */
MUST_USE struct status *segments_check_sorted(const int64_t *ids, int64_t count, int64_t *segments);

/* Reads a scalar input that is a number of rows. */
MUST_USE struct status *segments_input_count(const struct kernel_call *call, size_t index,
                                             const char *what, int64_t *count);

/* An uninitialised output of `rows` rows, each shaped as `data` is from dimension `first` on. */
MUST_USE struct status *segments_output(struct kernel_call *call, int64_t rows,
                                        const struct tensor *data, int first,
                                        struct tensor **output);

/* Divides each row of `sums` by what its number's count among `ids` calls for. */
MUST_USE struct status *segments_divide(struct kernel_call *call, enum segment_divisor divisor,
                                        struct tensor *sums, const int64_t *ids, int64_t count);

/* For a tensor of at least one dimension. */
static inline int64_t row_width(const struct tensor *tensor)
{
    return shape_product(&tensor->shape, 1, tensor->shape.rank);
}
