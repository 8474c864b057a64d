/* Numbers from text. Any thread may call this. */
#pragma once

#include "tensor/dtype.h"

#define DTYPES_PARSED                                                                              \
    (DTYPES_INDEX | DT_BIT(DT_UINT32) | DT_BIT(DT_UINT64) | DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE))

/* Stores one element of a dtype in DTYPES_PARSED. White space may surround the number. */
MUST_USE struct status *number_parse(struct span text, enum dtype dtype, void *element);
