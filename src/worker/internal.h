/* The inside of the worker. For this folder. */
#pragma once

#include "worker/worker.h"

/* The feature's state. */
struct worker {
    const struct task *task;

    /* Held while sessions and graphs come or go, but never while one is freed. It is taken before
     * the catalogs' locks, and a step does not take it. */
    pthread_mutex_t change_lock;
    struct catalog sessions, graphs; /* by handle */
};

struct worker_session {
    struct client_state client;
    struct session *session;
    bool is_implicit;
    int64_t created;
    atomic_size_t graph_count, step_count;
    struct list graphs; /* under the change lock */
    char master[];
};

static inline struct worker *worker_of(const struct task *task)
{
    return task_feature(task, &worker_feature);
}

/* From the context of a handler. */
static inline const struct task *task_of(const void *self)
{
    return ((const struct worker *)self)->task;
}

/* sessions.c, for the feature's row. */
MUST_USE struct status *sessions_init(void *self, struct task *task,
                                      const struct task_options *options);
void sessions_stop(void *self);
void sessions_done(void *self);
void sessions_expire(void *self, int64_t patience);

/* sessions.c, for image.c. The last two need the change lock. The first of those lends the new one.
 */
MUST_USE struct status *graph_new(struct registered_graph **graph);
MUST_USE struct status *sessions_add(struct worker *worker, struct session *session,
                                     const struct session_maker *maker,
                                     struct worker_session **added);
MUST_USE struct status *session_add_graph(struct worker *worker, struct worker_session *owner,
                                          struct registered_graph *graph);

/* image.c, for the feature's row. */
void sessions_save(void *self, struct image_writer *writer);
MUST_USE struct status *sessions_load(void *self, struct image_reader *reader);

/* The methods that wait have files of their own. */
MUST_USE struct status *handle_run_graph(void *self, struct rpc_call *call);
MUST_USE struct status *handle_recv_tensor(void *self, struct rpc_call *call);
MUST_USE struct status *handle_fuse_recv_tensor(void *self, struct rpc_call *call);

/* tensorworker.Transfer, by which daemons pull tensors from one another in bulk. */
extern const struct rpc_service transfer_service;

/* Whether a rendezvous key that a peer asks for is one that this task could send. */
MUST_USE struct status *check_sender(const struct task *task, struct span text);
