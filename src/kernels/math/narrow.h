/* The 8-bit floats and the 4-bit integers. Nothing computes in them: a cast goes by way of a wider
 * dtype that holds all their values. */
#pragma once

#include "kernels/math/elementwise.h"

struct narrow_dtype {
    enum dtype wide;
    strip_fn *widen, *narrow;
};

/* NULL for any other dtype. */
const struct narrow_dtype *narrow_dtype_of(enum dtype dtype);
