/* Joins element-wise ops that feed only one another into one node. Keras sends an optimizer's
 * update as a dozen such ops, and together they pass through memory once instead of a dozen times.
 * Any thread may call this. */
#pragma once

#include "graph/graph.h"

/* No client can name it: it has no signature. */
#define CHAIN_OP "chain of element-wise ops"

#define CHAIN_MAX_LINKS 16
#define CHAIN_MAX_INPUTS (CHAIN_MAX_LINKS + 1)

/* An operand is an input's index, or CHAIN_MAX_INPUTS plus the index of an earlier link. */
struct chain_link {
    const char *name, *op;
    size_t operands[2], operand_count;
};

struct chain {
    enum dtype dtype;

    /* Input 0 is then a variable's handle, and stands for its value. The last link adds to it or
     * subtracts from it, and the node has no output. */
    bool updates_variable;
    struct chain_link links[CHAIN_MAX_LINKS];
    size_t link_count;
};

/* Changes a graph that is about to be compiled, and that lives in `arena`. Results stay the same to
 * the bit. The new nodes cannot be written as NodeDefs. */
MUST_USE struct status *graph_join_chains(struct arena *arena, struct graph *graph);
