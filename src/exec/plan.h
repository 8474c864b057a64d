/* A graph compiled into flat arrays, so that a step looks nothing up. A plan is a counted object
 * that does not change, but for its nodes' costs, and any number of threads may run it at once. */
#pragma once

#include "base/clock.h"
#include "exec/device.h"
#include "graph/graph.h"

#define EDGE_CONTROL UINT32_MAX

/* Until a node has been timed. */
#define COST_UNKNOWN NEVER

struct plan_edge {
    const struct plan_node *target;
    uint32_t output, input; /* both EDGE_CONTROL for a control edge */
    bool is_last;           /* no later edge takes this output, so the reference can move */
};

struct plan_node {
    const struct node *node;
    const struct kernel *kernel; /* NULL for arguments and results */
    void *state;
    enum node_role role;
    uint32_t index;      /* among the nodes of its frame */
    uint32_t first_slot; /* of its inputs among an iteration's slots; its outputs follow */
    uint32_t input_count, output_count;
    uint32_t pending; /* edges that must arrive before it runs; for a merge, the control edges */
    struct plan_edge *edges;
    uint32_t edge_count;

    /* Of an argument or a result, its place in the call; of an exit, among its frame's exits. */
    uint32_t position;
    struct plan_frame *entered; /* by an Enter */
    bool is_constant;           /* an Enter whose value every iteration gets */
    bool takes_dead;            /* it runs with some inputs dead, and still has the others */
    uint16_t consumers;         /* as in struct kernel_setup */

    _Atomic int64_t cost; /* how long it took last time */
};

/* The root of a graph, or the body of one of its loops. */
struct plan_frame {
    const struct plan_frame *parent;
    uint64_t name_hash;
    uint32_t parallel_iterations;
    uint32_t position; /* among its parent's loops */
    uint32_t node_count, slot_count, enter_count, exit_count, loop_count;
    struct plan_node **nodes, **exits;
};

struct plan {
    struct object object;
    struct device *device;
    struct graph graph;
    const struct plan_node *nodes; /* in the graph's order */
    struct plan_frame root;
    struct ports arguments, results;
    struct remembered *memories; /* of the states that are not shared */
    struct arena *arena;
};

/* `graph` lives in `home`, to which the plan takes a reference. With `share_states`, KERNEL_SHARED
 * kernels get the device's state; otherwise each plan has its own. */
MUST_USE struct status *plan_compile(struct device *device, const struct graph *graph,
                                     struct arena *home, bool share_states, struct plan **plan);

/* Makes the device's state for a KERNEL_SHARED node, as compiling a graph with it would. */
MUST_USE struct status *plan_share_state(struct device *device, const struct node *node,
                                         struct arena *home, struct remembered **memories);
