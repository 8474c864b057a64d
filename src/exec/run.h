/* The executor. Any thread may start a run. Quick kernels run on the thread that made them ready,
 * others on the compute pool or a slow thread, and one that waits holds no thread. */
#pragma once

#include "exec/functions.h"
#include "exec/trace.h"
#include "step/steps.h"

#define RUN_MAX_DEPTH 1000

/* What a run shares with the functions that it calls. It and all in it must outlast the run. */
struct run_scope {
    struct step *step;
    struct cancellation *cancellation; /* the step's: a kernel's failure cancels it */
    struct step *rendezvous;           /* where it sends and receives: mostly its own step */
    const struct session *session;     /* for the kernels that reach other tasks */
    struct functions *functions;
    struct trace *trace; /* optional */
};

struct run_request {
    struct plan *plan; /* the run takes a reference */
    const struct run_scope *scope;
    const struct kernel_call *caller; /* the kernel that calls this function, if any */

    /* As many as the plan has. The run takes the arguments' references as it needs them, leaving
     * NULL, and stores a reference in each result that is not dead. The caller releases both. */
    struct tensor **arguments, **results;
    bool takes_deferred; /* results, as a calling kernel always does */

    /* Called once, possibly before run_start returns, with no lock held. Owns `status`. */
    void (*done)(void *context, struct status *status);
    void *context;
};

void run_start(const struct run_request *request);

/* Runs `job` on this thread once it has no quick kernel left to run; at once, if it is running
 * none. That is the moment to send what kernels have queued. */
void run_when_idle(struct job *job);

/* In between, this thread counts as busy and the kernels that it makes ready only gather. The
 * second takes what the first returned, and runs them. */
bool run_hold(void);
void run_release(bool was_held);

/* For the kernels that send, receive and call. */
const struct run_scope *kernel_scope(const struct kernel_call *call);
const struct node *kernel_node(const struct kernel_call *call);
const struct graph *kernel_graph(const struct kernel_call *call);
const char *kernel_device(const struct kernel_call *call);

/* Whether an output leads to a kernel that may hold it for long, or out of the function. */
bool kernel_output_is_kept(const struct kernel_call *call);

/* For a receive: the node counts as dead, for its control edges too. */
void kernel_mark_dead(struct kernel_call *call);

/* For a kernel that works piece by piece, and may return KERNEL_AGAIN between pieces: a place for a
 * reference, NULL at first, that lasts from one attempt to the next and is dropped after the last.
 */
void **kernel_progress(struct kernel_call *call);

/* Consumes a reference, even on failure, and drops it when the outermost run ends. */
MUST_USE struct status *kernel_keep_for_run(struct kernel_call *call, const void *counted);

/* Lends a catalog that the kernels of this run share, and that goes with it. */
struct catalog;
MUST_USE struct status *kernel_run_catalog(struct kernel_call *call, struct catalog **catalog);

/* Where the call is among loops, as rendezvous keys say it. Both are 0 outside any. */
void kernel_position(const struct kernel_call *call, uint64_t *frame, int64_t *iteration);
