/* Something that the master does for a client and that has to wait: making a session, a step. It
 * goes in rounds. A round is any number of calls to tasks and other jobs, side by side; the first
 * failure cancels the rest, and the next round starts when all have ended.
 *
 * A counted object. Any thread may call these, and callbacks are made with no lock held. */
#pragma once

#include "master/internal.h"

struct master_session;

/* Owns `status`. */
typedef void continuation(void *context, struct status *status);

struct operation {
    struct object object;
    struct master *master;
    struct master_session *session; /* may be NULL; held until operation_end */
    struct arena *arena;            /* for whoever starts the rounds, not for the jobs in them */
    struct cancellation cancellation;
    _Atomic int64_t step_id; /* for operators; 0 if it is no step */

    /* Its own. */
    struct list link;
    bool is_doomed; /* under the master's lock, like `link` */
    pthread_mutex_t lock;
    struct list errands;
    size_t pending;
    struct status *failure;
    struct timer timer;
    continuation *next;
    void *context;
};

/* A call to another task. */
struct errand {
    const struct cluster_task *task; /* must last until the round ends */
    const char *path;
    bool is_patient;  /* waits for a task that is not up; its request must be empty */
    bool is_optional; /* a failure is only logged */

    /* Optional: reads the reply, and may fail the round. */
    struct status *(*answered)(void *context, struct wire_reader reply);
    void *context;
};

/* Each success needs one operation_end, outside any round, which drops the reference. */
MUST_USE struct status *operation_new(struct master *master, struct master_session *session,
                                      struct operation **operation);
void operation_end(struct operation *operation);

/* Cancels it if the client gives up. Only while the call's handler runs. */
MUST_USE struct status *operation_follow(struct operation *operation, struct rpc_call *rpc);

/* Cancels it after so long, unless that is not positive, with an error that names the tasks that
 * have not answered. */
void operation_limit(struct operation *operation, int64_t milliseconds);
void operation_unlimit(struct operation *operation);

/* Adds a call to the round. Empties `request`. */
void operation_call(struct operation *operation, const struct errand *errand,
                    struct wire_writer *request);

/* Add any other job to the round, and end it. The second consumes `status`. */
void operation_hold(struct operation *operation);
void operation_release(struct operation *operation, struct status *status);

/* Fails the round, and all later ones. Consumes `status`, which may be NULL. */
void operation_abort(struct operation *operation, struct status *status);

/* Calls `next` when the round has ended, which may be at once. */
void operation_then(struct operation *operation, continuation *next, void *context);

/* Cancels the operations of a session, or all for NULL. Borrows `reason`. */
void operations_cancel(struct master *master, const struct master_session *session,
                       struct status *reason);
