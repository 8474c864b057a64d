/* A library of functions, with the plans that have been compiled from it. A counted object; any
 * thread may call these. Kernels reach it through their run, so plans do not refer back to it. */
#pragma once

#include "exec/plan.h"

struct functions;

/* Takes references to both. */
MUST_USE struct status *functions_new(struct environment *environment, struct library *library,
                                      struct functions **functions);
struct library *functions_library(const struct functions *functions);

/* A reference to the plan of a function under `attrs`, compiled when first asked for. */
MUST_USE struct status *functions_plan(struct functions *functions, const char *name,
                                       struct attrs attrs, struct plan **plan);

/* Removes a function and its plans. Runs that have begun go on. False if there was none. */
bool functions_remove(struct functions *functions, const char *name);

/* Compiles a graph, which lives in `home`, against the library. */
MUST_USE struct status *functions_compile_graph(struct functions *functions,
                                                const Tensorflow__GraphDef *def, struct arena *home,
                                                struct plan **plan);
