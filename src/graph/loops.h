/* Which loop each node of a graph runs in. Any thread may call this. */
#pragma once

#include "graph/graph.h"

struct graph_loop {
    const struct graph_loop *parent; /* NULL for an outermost loop */
    uint32_t enter;                  /* one of its Enter nodes */
    uint32_t condition;              /* its LoopCond, or NO_NODE */
};

/* Sets `loops` to an array in `arena` that has, for each node, the loop in which its outputs
 * appear, or NULL. Fails for cycles that are not loops, and for edges from one loop to another. */
MUST_USE struct status *graph_find_loops(struct arena *arena, const struct graph *graph,
                                         struct graph_loop ***loops);
