/* Something that the master does for a client and that has to wait: making a session, a step. It
 * goes in rounds. A round is any number of calls to tasks and other jobs, side by side; the first
 * failure cancels the rest, and the next round starts when all have ended.
 *
 * A counted object. Any thread may call these, and callbacks are made with no lock held. */
#pragma once

#include "base/join.h"
#include "master/internal.h"

struct master_session;

/* Owns `status`. */
typedef void continuation(void *context, struct status *status);

struct call_group {
    struct object object;
    struct master *master;
    struct master_session *session; /* may be NULL; held until call_group_end */
    struct arena *arena;            /* for whoever starts the rounds, not for the jobs in them */
    struct cancellation cancellation;
    _Atomic int64_t step_id; /* for operators; 0 if it is no step */

    /* Its own. */
    struct list link;
    bool is_doomed; /* under the master's lock, like `link` */
    pthread_mutex_t lock;
    struct list calls;
    struct join round;
    struct status *failure; /* the best account of it so far */
    struct timer timer;
    continuation *next;
    void *context;
};

/* A call to another task. */
struct worker_call {
    const struct cluster_task *task; /* must last until the round ends */
    const char *path;
    bool is_patient;  /* waits for a task that is not up; its request must be empty */
    bool is_optional; /* a failure is only logged */

    /* Optional: reads the reply, and may fail the round. */
    struct status *(*answered)(void *context, struct wire_reader reply);
    void *context;
};

/* Each success needs one call_group_end, outside any round, which drops the reference. */
MUST_USE struct status *call_group_new(struct master *master, struct master_session *session,
                                       struct call_group **group);
void call_group_end(struct call_group *group);

/* Cancels it if the client gives up. Only while the call's handler runs. */
MUST_USE struct status *call_group_follow(struct call_group *group, struct rpc_call *rpc);

/* Cancels it after so long, unless that is not positive, with an error that names the tasks that
 * have not answered. */
void call_group_limit(struct call_group *group, int64_t milliseconds);
void call_group_unlimit(struct call_group *group);

/* Adds a call to the round. Empties `request`. */
void call_group_add(struct call_group *group, const struct worker_call *call,
                    struct wire_writer *request);

/* Add any other job to the round, and end it. The second consumes `status`. */
void call_group_hold(struct call_group *group);
void call_group_release(struct call_group *group, struct status *status);

/* Fails the round, and all later ones. Consumes `status`, which may be NULL. */
void call_group_abort(struct call_group *group, struct status *status);

/* Calls `next` when the round has ended, which may be at once. */
void call_group_then(struct call_group *group, continuation *next, void *context);

/* Cancels the groups of a session, or all for NULL. Borrows `reason`. */
void call_groups_cancel(struct master *master, const struct master_session *session,
                        struct status *reason);

/* The calls to other tasks that have not been answered, for the feature's row. */
void call_groups_list_waits(void *self, struct arena *arena, struct buffer *waits);
