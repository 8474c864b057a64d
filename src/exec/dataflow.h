/* The bookkeeping of one run: which nodes are ready, in which iteration of which loop. It runs no
 * kernel and takes no lock; run.c calls it under the run's. */
#pragma once

#include "exec/plan.h"

/* One node in one iteration. */
struct activation {
    struct job job; /* links it into a list of ready activations, or the pool's queue */
    const struct plan_node *node;
    struct iteration *iteration;
    struct waiting_call *waiting; /* while its kernel waits, or has just stopped waiting */
    struct parking *parking;      /* likewise, after KERNEL_AGAIN */
    void *progress;               /* see kernel_progress */
    uint32_t pending;
    uint32_t dead_inputs; /* of a merge */
    bool is_dead;
    bool has_value, has_fired; /* of a merge */
    bool has_waited;           /* for a latch */
    uint8_t pace;              /* what its kernel has asked for */
};

struct iteration {
    struct list link;
    struct frame *frame;
    int64_t number;
    size_t active;        /* activations that are ready or running, and loops that it has entered */
    struct list children; /* those loops */
    struct frame **loops; /* the same, by position; NULL until entered */
    struct tensor **slots;
    struct activation activations[];
};

/* One execution of a loop, or of the graph's root. */
struct frame {
    struct list link; /* among the parent iteration's children */
    const struct plan_frame *plan;
    struct dataflow *flow;
    struct iteration *parent;
    uint64_t id; /* the same on every task that runs a part of the loop */
    uint32_t pending_enters, iteration_count;
    int64_t next_number;
    struct list iterations; /* oldest first */
    struct list constants;  /* what every iteration gets */
    struct list deferred;   /* what waits for the next iteration, while too many are running */
    bool has_exited[];
};

struct dataflow {
    struct frame *root;
    size_t outstanding; /* activations that are ready or running; the run is over at zero */
};

static inline struct tensor **activation_inputs(const struct activation *activation)
{
    return activation->iteration->slots + activation->node->first_slot;
}

static inline struct tensor **activation_outputs(const struct activation *activation)
{
    return activation_inputs(activation) + activation->node->input_count;
}

MUST_USE struct status *dataflow_start(struct dataflow *flow, const struct plan *plan,
                                       struct list *ready);

/* Passes a finished activation's outputs on, and appends the activations that this makes ready. The
 * activation itself may be gone afterwards. */
MUST_USE struct status *dataflow_complete(struct activation *activation, struct list *ready);

/* Ends an activation without making anything ready. */
void dataflow_abandon(struct activation *activation);

/* Frees all that remains, once nothing is outstanding. */
void dataflow_done(struct dataflow *flow);
