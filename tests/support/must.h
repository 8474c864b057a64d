/* Checks for code that runs both in tests and under the fuzzer, and so cannot use Check's. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

static inline void require_ok(const struct status *status, const char *file, int line)
{
    if (status) {
        fprintf(stderr, "%s:%d: %s\n", file, line, status->message);
        abort();
    }
}

#define MUST(expression) require_ok(expression, __FILE__, __LINE__)

/* Consumes `status`. */
static inline bool succeeded(struct status *status)
{
    object_unref(status);
    return !status;
}
