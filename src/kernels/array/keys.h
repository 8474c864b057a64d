/* Elements as 64-bit keys, so that one piece of code sorts, searches or hashes every real dtype.
 * Keys are a copy: they hold still even if the tensor is a reference variable's. Any thread. */
#pragma once

#include "exec/kernel.h"

#define DTYPES_KEYED (DTYPES_REAL | DT_BIT(DT_BOOL))

/* Among the keys of a floating dtype, that of every NaN. An integer may have it too. */
#define KEY_OF_NAN UINT64_MAX

/* One key for each element, in scratch memory. Keys compare as the elements do: -0 equals 0. */
MUST_USE struct status *element_keys(struct kernel_call *call, const struct tensor *tensor,
                                     uint64_t **keys);
