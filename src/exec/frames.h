/* The part of compiling that finds a graph's loops. For plan.c. */
#pragma once

#include "exec/plan.h"

/* Puts each node, whose edges must be there, in its frame, and gives it its slots. Refuses a graph
 * that could never finish: a cycle that is no loop, or an edge that jumps between loops. */
MUST_USE struct status *frames_lay_out(struct plan *plan, struct plan_node *nodes);
