/* Conversions between dtypes, for a kernel's `run`. Numbers and bools convert to one another;
 * anything else is UNIMPLEMENTED. */
#pragma once

#include "exec/kernel.h"

/* `from` must broadcast to the shape of `to`. */
MUST_USE struct status *cast_into(const struct kernel_call *call, struct tensor *from,
                                  struct tensor *to);

/* Lends `from` itself if it has the dtype, and else a copy that goes with the call. */
MUST_USE struct status *cast_temporary(struct kernel_call *call, struct tensor *from,
                                       enum dtype dtype, struct tensor **to);

/* For computing an output in another dtype. The first lends a tensor of `dtype` to fill, which is
 * the output itself if that is its dtype. The second makes the output of it. */
MUST_USE struct status *cast_output_begin(struct kernel_call *call, size_t index, enum dtype dtype,
                                          const struct shape *shape, struct tensor **working);
MUST_USE struct status *cast_output_end(struct kernel_call *call, size_t index,
                                        struct tensor *working);
