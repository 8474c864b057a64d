/* One run of a compiled step, on all its tasks. A counted object; any thread may call these, and
 * callbacks are made with no lock held. The step is cleaned up when the last reference goes.
 *
 * The master's own part runs in this process, and is a step of this task even if it is empty. All
 * feeds and fetches pass through that step's rendezvous, so other tasks need not know of them, nor
 * whether the run is a partial one. */
#pragma once

#include "master/compiled_step.h"

struct execution;

/* Takes over the group, which must hold the compiled step, and ends it in time even on failure.
 * Sets `execution` to a reference, or on failure to NULL, and then calls `next`. `options` may be
 * NULL.
 */
void execution_new(struct call_group *group, const struct compiled_step *compiled,
                   const Tensorflow__RunOptions *options, struct execution **execution,
                   continuation *next, void *context);

struct call_group *execution_group(const struct execution *execution);
const struct compiled_step *execution_compiled(const struct execution *execution);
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
