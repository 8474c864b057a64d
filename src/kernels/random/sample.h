/* Storing a sample that was computed in double. */
#pragma once

#include "tensor/numeric.h"
#include "tensor/tensor.h"

#define STORE_FLOATING(dtype, tag, ...)                                                            \
    case dtype:                                                                                    \
        ((tag##_stored *)output->data)[index] = tag##_store((tag##_value)value);                   \
        break;

/* `output` is floating, int32 or int64. For the last two `value` is a count, and one that does not
 * fit becomes the largest that does. */
static inline void store_sample(struct tensor *output, int64_t index, double value)
{
    switch (output->dtype) {
        EACH_FLOATING(STORE_FLOATING, )
    case DT_INT32:
        ((int32_t *)output->data)[index] = value < 0x1p31 ? (int32_t)value : INT32_MAX;
        break;
    default:
        ((int64_t *)output->data)[index] = value < 0x1p63 ? (int64_t)value : INT64_MAX;
    }
}
