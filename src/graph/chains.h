/* Joins element-wise ops that feed only one another into one node, together with the updates of
 * variables between them. Keras sends an optimizer's step as a score of such ops, and together they
 * pass through memory once. Any thread may call this. */
#pragma once

#include "graph/graph.h"

/* No client can name it: it has no signature. */
#define CHAIN_OP "chain of element-wise ops"

#define CHAIN_MAX_LINKS 30
#define CHAIN_MAX_INPUTS (CHAIN_MAX_LINKS + 1)

/* An operand is an input's index, or CHAIN_MAX_INPUTS plus the index of an earlier link, which no
 * other link uses. An input that is a handle stands for its variable's value at that time. */
struct chain_link {
    const char *name, *op;
    uint8_t operands[2], operand_count;
    bool stores; /* its result goes into the variable that is its first operand */
};

/* If any link stores then the last one does, into input 0, and the node has no output. A node with
 * several that store has no control inputs, so that its inputs alone say which links are dead. */
struct chain {
    enum dtype dtype;
    uint32_t read_first; /* a bit for each variable that is read before it is updated */
    size_t link_count, store_count;
    struct chain_link links[CHAIN_MAX_LINKS];
};

/* Changes a graph that is about to be compiled, and that lives in `arena`. Results stay the same to
 * the bit. The new nodes cannot be written as NodeDefs. */
MUST_USE struct status *graph_join_chains(struct arena *arena, struct graph *graph);
