/* A callable is a signature that a client has named once, and then runs by its number. A counted
 * object that does not change. */
#pragma once

#include "master/compiled_step.h"

struct callable {
    struct object object;
    struct compiled_step *compiled;
    Tensorflow__RunOptions options; /* only its plain fields */
};

/* Adds one to the session of `compiled`. `options` may be NULL. */
MUST_USE struct status *callable_add(struct compiled_step *compiled,
                                     const Tensorflow__RunOptions *options, int64_t handle);
