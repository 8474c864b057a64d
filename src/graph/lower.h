/* Rewrites the nodes that cannot be placed or run as they are. Any thread may call this.
 *
 * Function calls are inlined, and If, Case and While become Switch and Merge around their inlined
 * bodies, so that each op in them can go where its variable is. Calls stay calls if they are
 * recursive or marked for XLA, and so does control flow that is not marked for lowering.
 * AccumulateNV2 and ParallelConcat, for which TensorFlow's tasks have no kernel, become ops that do
 * the same. */
#pragma once

#include "graph/graph.h"

/* Where the outputs of a node that was inlined are now. The node itself has become a NoOp that
 * runs when all of it has. */
struct moved_outputs {
    struct endpoint *outputs; /* NULL if the node was not inlined */
    size_t count;
};

/* Replaces `graph` by one in `arena` in which its nodes have the same indices. Unless `moved` is
 * NULL, it gets an array with an element for each node that there was. `keeps_control_flow`
 * overrides the marks. */
MUST_USE struct status *graph_lower(struct arena *arena, struct library *library,
                                    struct graph *graph, bool keeps_control_flow,
                                    struct moved_outputs **moved);
