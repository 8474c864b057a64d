/* Copies a function's body into a graph. For this folder. */
#pragma once

#include "graph/editor.h"

struct inlining {
    const Tensorflow__FunctionDef *function;
    struct attrs attrs;
    struct site site; /* its device completes the requests of the body's nodes */
    const struct endpoint *arguments;
    size_t argument_count;
    uint32_t pivot; /* nothing in the body runs before this node or without it; may be NO_NODE */
    const struct ports *expected; /* the types of the results; NULL for one of any type */
};

struct inlined {
    struct endpoint *results; /* they wait for `effects` */
    uint32_t effects;         /* runs after the control results; the pivot if there are none */
};

MUST_USE struct status *editor_inline(struct editor *editor, struct library *library,
                                      const struct inlining *inlining, struct inlined *inlined);
