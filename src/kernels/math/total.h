/* `TAG_total` is the type in which a reduction of a dtype keeps its running result. Integers wrap
 * to the same bits in it, and floats lose far less. */
#pragma once

#include <math.h>

#include "tensor/numeric.h"

#define DEFINE_TOTAL(dtype, tag, type) typedef type tag##_total;

EACH_BOOL(DEFINE_TOTAL, uint8_t)
EACH_SIGNED(DEFINE_TOTAL, int64_t)
EACH_UNSIGNED(DEFINE_TOTAL, uint64_t)
EACH_FLOATING(DEFINE_TOTAL, double)
EACH_COMPLEX(DEFINE_TOTAL, double complex)

/* The ends of a real dtype's range, as totals. */
#define HIGHEST(tag)                                                                               \
    _Generic((tag##_total)0, double                                                                \
             : (double)INFINITY, int64_t                                                           \
             : INT64_MAX >> (64 - 8 * sizeof(tag##_stored)), uint64_t                              \
             : UINT64_MAX >> (64 - 8 * sizeof(tag##_stored)))
#define LOWEST(tag) _Generic((tag##_total)0, uint64_t : 0, default : -HIGHEST(tag) - 1)

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
