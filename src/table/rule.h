/* One of the configuration's `tables` rules. A number that is not set is 0. */
#pragma once

#include "base/macros.h"

struct table_rule {
    /* Which tables it is for */
    const char *match; /* a shell pattern, for the name or what follows any slash in it */
    size_t width;

    size_t admit_after;
    int64_t expire_after;
    size_t max_size;
};
