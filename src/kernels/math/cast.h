/* Conversions between dtypes, for a kernel's `run`. Numbers and bools convert to one another;
 * anything else is UNIMPLEMENTED. */
#pragma once

#include "exec/kernel.h"

/* `from` and `to` have one shape. */
MUST_USE struct status *cast_into(const struct kernel_call *call, struct tensor *from,
                                  struct tensor *to);

/* Lends `from` itself if it has the dtype, and else a copy that goes with the call. */
MUST_USE struct status *cast_temporary(struct kernel_call *call, struct tensor *from,
                                       enum dtype dtype, struct tensor **to);
