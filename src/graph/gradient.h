/* Differentiation in reverse mode, for the op SymbolicGradient. Any thread may call this. */
#pragma once

#include "graph/graph.h"

#define GRADIENT_OP "SymbolicGradient"

/* As graph_from_function, for what a GRADIENT_OP with these attributes computes: the graph takes
 * the arguments of `f` and a gradient for each of its results, and gives one for each argument.
 * `f` is an op or a function; for a function, the library's own gradient comes first. The graph
 * points into `attrs`. */
MUST_USE struct status *graph_from_gradient(struct arena *arena, struct attrs attrs,
                                            struct library *library, struct graph *graph);
