/* One step of a routine, on all its tasks. A counted object; any thread may call these, and
 * callbacks are made with no lock held. The step is cleaned up when the last reference goes.
 *
 * The master's own part runs in this process, and is a step of this task even if it is empty. All
 * feeds and fetches pass through that step's rendezvous, so other tasks need not know of them, nor
 * whether the run is a partial one. */
#pragma once

#include "master/compiled_step.h"

struct execution;

/* Takes over the operation, which must hold the routine, and ends it in time even on failure. Sets
 * `execution` to a reference, or on failure to NULL, and then calls `next`. `options` may be NULL.
 */
void execution_new(struct operation *operation, const struct routine *routine,
                   const Tensorflow__RunOptions *options, struct execution **execution,
                   continuation *next, void *context);

struct operation *execution_operation(const struct execution *execution);
const struct routine *execution_routine(const struct execution *execution);
struct step *execution_step(const struct execution *execution);

/* Only the first call has an effect. */
void execution_start(struct execution *execution);

struct end_watch {
    struct list link;
    void (*ended)(struct end_watch *watch, struct status *status); /* owns `status` */
};

/* Calls watch->ended once every task has finished, with the cause of any failure. */
void execution_watch(struct execution *execution, struct end_watch *watch);

/* After the end: appends the fields of its RunMetadata. */
void execution_describe(struct execution *execution, struct wire_writer *metadata);
