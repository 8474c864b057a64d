/* A task inside the test's own process: a worker with no port, no peers and one compute thread,
 * and a session in which graphs are registered and run. For one thread. */
#pragma once

#include <semaphore.h>

#include "support/blueprint.h"
#include "worker/worker.h"

/* Afterwards budget_usage changes only with what tests do. */
void parse_all_signatures(void);

extern const struct feature *const worker_only[];

/* Graphs may touch files only in `root`, which may be NULL. `find_kernel` is the registry's if
 * NULL. It parses all signatures first. */
struct task *test_task_new(const char *root, find_kernel_fn *find_kernel);

/* Deletes the session, with its graphs and resources, and makes another. */
void test_task_reset(struct task *task);

/* The graph belongs to the session. */
MUST_USE struct status *test_task_register_bytes(struct task *task, struct span graph_def,
                                                 struct registered_graph **graph);

/* Consumes the blueprint. */
MUST_USE struct status *test_task_register(struct task *task, struct blueprint blueprint,
                                           struct registered_graph **graph);

/* A new reference to the value of a float variable. */
struct tensor *test_task_variable(struct resources *resources, const char *name);

/* Lets the compute thread run until it is idle, but for no more than a few of its turns. */
void test_task_settle(struct task *task);

/* One step of a graph. */
struct trial {
    struct task *task;
    struct step *step;
    struct run_scope scope;
    struct status *status;
    atomic_bool has_ended;
    sem_t ended;
};

/* `caller` is as in a run_request. A failure to start is reported as the run's. */
void trial_start(struct trial *trial, struct task *task, const struct registered_graph *graph,
                 const struct kernel_call *caller);
void trial_cancel(struct trial *trial);

/* Waits for the end, once, and returns how it went. */
MUST_USE struct status *trial_wait(struct trial *trial);

/* After trial_wait: cleans up the step. */
void trial_done(struct trial *trial);
