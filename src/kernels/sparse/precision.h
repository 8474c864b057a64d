/* Computing on a dtype by way of a wider one: float for the 16-bit floats, and complex128 for
 * complex64. Any thread may call these. */
#pragma once

#include "exec/kernel.h"

#define DTYPES_SHORT_FLOAT (DT_BIT(DT_HALF) | DT_BIT(DT_BFLOAT16))

/* `dtype` itself if it has no wider one. */
enum dtype dtype_widened(enum dtype dtype);

/* `narrow` is the dtype before widening, in both. */
void elements_widen(enum dtype narrow, void *to, const void *from, int64_t count);
void elements_narrow(enum dtype narrow, void *to, const void *from, int64_t count);

/* Points `tensor` at a float copy that goes with the call, if it is of a 16-bit float. */
MUST_USE struct status *widen_short_floats(struct kernel_call *call, const struct tensor **tensor);

/* Zeros to sum into for `output`: itself, or floats that go with the call if it is of a 16-bit
 * float. store_sums then rounds those into it. */
MUST_USE struct status *start_sums(struct kernel_call *call, struct tensor *output,
                                   struct tensor **sums);
void store_sums(struct tensor *output, const struct tensor *sums);
