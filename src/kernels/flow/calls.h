/* Calling a function from a kernel that is marked KERNEL_WAITS. */
#pragma once

#include "exec/run.h"

struct callee {
    const char *name;
    struct attrs attrs;
};

/* The results become the call's outputs, and `run` returns what this does. The first time, `run`
 * is called again once the function has been compiled. The callee and the arguments must last as
 * long as the call; references are taken from those as in a run_request. */
MUST_USE struct status *call_callee(struct kernel_call *call, const struct callee *callee,
                                    struct tensor **arguments, size_t count);
