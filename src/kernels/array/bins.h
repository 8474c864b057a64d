/* Adding numbers up in bins. Any thread may call this. */
#pragma once

#include "tensor/tensor.h"

/* For each i below `count`, adds weights[i], or 1 if `weights` is NULL, to bins[positions[i]].
 * A negative position is skipped. The tensors have one dtype, of DTYPES_NUMBER. */
void bins_add(struct tensor *bins, const int64_t *positions, int64_t count,
              const struct tensor *weights);
