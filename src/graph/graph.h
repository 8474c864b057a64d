/* A graph as data: nodes checked against their ops' signatures, with default attributes filled in
 * and edges resolved. It lives in an arena and points into the messages that it was built from,
 * which must last as long. Once built it does not change, so any thread may read it. */
#pragma once

#include "graph/attr.h"
#include "graph/library.h"

#define GRAPH_MAX_NODES 10000000
#define NODE_MAX_PORTS 1000000

/* The ops that the executor and the partitioner must tell apart. */
enum node_role {
    NODE_PLAIN,
    NODE_SWITCH,
    NODE_MERGE,
    NODE_ENTER,
    NODE_EXIT,
    NODE_NEXT_ITERATION,
    NODE_CONTROL_TRIGGER,
    NODE_SEND,
    NODE_RECV,
    NODE_ARGUMENT,
    NODE_RESULT,
};

/* The inputs or the outputs of a node. */
struct ports {
    size_t count;
    enum dtype *types; /* for a reference, the type referred to */
    bool *is_reference;
};

struct endpoint {
    uint32_t node; /* an index into the graph's nodes */
    uint32_t output;
};

struct node {
    const char *name, *op, *device;
    enum node_role role;
    bool calls_function; /* `op` is the name of a function */
    const Tensorflow__OpDef *signature;
    struct attrs attrs;
    struct ports inputs, outputs;
    struct endpoint *sources; /* one for each input */
    uint32_t *controls;       /* the nodes that must run first */
    size_t control_count;
    const struct chain *chain; /* what a CHAIN_OP stands for */
};

struct graph {
    struct node *nodes;
    size_t node_count;
};

/* Fills in all of a node but its edges. `caller` gives the values of placeholders in attributes.
 * `library` may be NULL. */
MUST_USE struct status *node_from_def(struct arena *arena, const Tensorflow__NodeDef *def,
                                      struct library *library, struct attrs caller,
                                      struct node *node);

/* How many tensors an argument of the signature stands for under these attributes. */
size_t argument_width(const Tensorflow__OpDef__ArgDef *argument, struct attrs attrs);

/* Checks attributes against a signature and adds its defaults, then works out the ports. */
MUST_USE struct status *signature_apply(struct arena *arena, const Tensorflow__OpDef *signature,
                                        struct attrs *attrs, struct ports *inputs,
                                        struct ports *outputs);

/* Adds the node's name to a failure, in the form that TensorFlow's clients look for. */
MUST_USE struct status *status_at_node(struct status *status, const char *name);

MUST_USE struct status *graph_from_def(struct arena *arena, const Tensorflow__GraphDef *def,
                                       struct library *library, struct graph *graph);

/* The body of a function called with `attrs`, between _Arg and _Retval nodes. Nodes that neither
 * have effects nor lead to a result are left out. */
MUST_USE struct status *graph_from_function(struct arena *arena,
                                            const Tensorflow__FunctionDef *function,
                                            struct attrs attrs, struct library *library,
                                            struct graph *graph);

/* Also marks whatever feeds a node that is marked. `stack` has room for an index per node. */
void graph_mark_predecessors(const struct graph *graph, bool *needed, uint32_t *stack);

/* Drops the nodes that are not marked in `needed` and feed none that is. */
MUST_USE struct status *graph_prune(struct graph *graph, bool *needed);

/* Leaves the names of the inputs, for which it makes room, to the caller. */
MUST_USE struct status *node_to_bare_def(struct arena *arena, const struct node *node,
                                         Tensorflow__NodeDef *def);

/* Without a library. The message points into the graph. */
MUST_USE struct status *graph_to_def(struct arena *arena, const struct graph *graph,
                                     Tensorflow__GraphDef **def);
