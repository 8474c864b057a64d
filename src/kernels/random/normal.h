/* Box and Muller's transform from uniform words to pairs of normal numbers. It rounds where
 * TensorFlow does, so that a seed gives the same bits. */
#pragma once

#include <math.h>

#include "kernels/random/philox.h"

/* Keeps the logarithm finite. */
#define SMALLEST_UNIT 1e-7

static inline void normal_floats(const uint32_t words[2], float pair[2])
{
    float unit = unit_float(words[0]), angle = (float)(2 * M_PI * unit_float(words[1]));
    float radius = sqrtf(-2 * logf(MAX(unit, (float)SMALLEST_UNIT)));

    sincosf(angle, &pair[0], &pair[1]);
    pair[0] *= radius;
    pair[1] *= radius;
}

static inline void normal_doubles(const uint32_t words[4], double pair[2])
{
    double unit = unit_double(words[0], words[1]);
    double radius = sqrt(-2 * log(MAX(unit, SMALLEST_UNIT)));

    sincos(2 * M_PI * unit_double(words[2], words[3]), &pair[0], &pair[1]);
    pair[0] *= radius;
    pair[1] *= radius;
}
