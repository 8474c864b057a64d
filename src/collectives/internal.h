/* The inside of collectives.h. For this folder. */
#pragma once

#include "base/catalog.h"
#include "base/join.h"
#include "collectives/collectives.h"
#include "collectives/leader.h"
#include "collectives/schedule.h"

/* The step that RecvBuf names for a collective outside graph mode. */
#define EAGER_STEP_ID 0

/* The feature's state. Every task answers as a leader when it is asked. */
struct collectives {
    struct task *task;
    char *configured_leader; /* may be NULL */
    atomic_size_t max_chunk; /* of the pieces in which RecvBuf sends a buffer */
    struct group_leader *leader;
    struct catalog groups, instances; /* what other leaders have answered */

    pthread_mutex_t lock;
    struct step *eager_step; /* opened when first needed */
    struct status *stopped;
    struct catalog sequences; /* used under the lock, like what is in it */
};

static inline struct collectives *collectives_of(const struct task *task)
{
    return task_feature(task, &collectives_feature);
}

/* service.c: the methods of WorkerService that are for collectives. */
extern const struct rpc_service collectives_service;
MUST_USE struct status *handle_recv_buf(void *self, struct rpc_call *call);

/* UNAVAILABLE while draining, once no step is left that could need its peers to be served. */
MUST_USE struct status *collectives_check_serving(const struct collectives *collectives);

/* image.c, for the feature's row, and sequences.c for that. */
void collectives_save(void *self, struct image_writer *writer);
MUST_USE struct status *collectives_load(void *self, struct image_reader *reader);
void sequences_put(struct image_writer *writer, struct collectives *collectives);
MUST_USE struct status *sequences_get(struct image_reader *reader, struct collectives *collectives);

/* The leader's answer to GetStepSequence. */
MUST_USE struct status *collectives_step_sequence(struct collectives *collectives,
                                                  int64_t graph_key, int64_t *step_id);

/* Sets `leader` to the task in `cluster` that the setting names, or else `named`; to NULL if that
 * is `own_task`, or neither names one. */
MUST_USE struct status *collectives_find_leader(const struct collectives *collectives,
                                                const char *named, const char *own_task,
                                                const struct cluster_spec *cluster,
                                                const struct cluster_task **leader);

/* A move under way. */
struct transfer {
    struct operation *operation;
    const struct move *move;
    const char *name;                /* its key in RecvBuf */
    const struct cluster_task *task; /* the peer's */
    struct offer offer;              /* of a send */
    atomic_bool is_on_offer;
    struct receive wait; /* of a receive: only for the list of waits */
    int64_t request_id;
};

/* This task's part in one collective: it agrees with the leader, then exchanges buffers. A counted
 * object in its own arena. It ends when nothing is pending; what it borrows lasts until then. */
struct operation {
    struct object object;
    struct arena *arena;
    struct collectives *collectives;
    struct collective *collective;
    const struct session *session;
    struct step *step; /* a reference: where its buffers wait */
    bool is_eager;
    struct join join; /* its failure is the cancellation's */

    /* Cancelled with the first failure, which ends whatever is pending. */
    struct cancellation cancellation;
    struct cancel_hook stop;
    struct relay from_caller, from_step;

    /* The agreement. */
    const struct cluster_task *leader; /* NULL: this task */
    struct question question;
    struct receive leader_wait;
    struct span group_name; /* its key in the cache */
    struct group *_Atomic group;
    int rank;

    /* The exchange. The count is set once the transfers may be looked at. */
    struct transfer *transfers;
    atomic_size_t transfer_count;
    atomic_bool has_agreed;

    /* The watch. */
    struct timer timer;
    int64_t deadline;
    atomic_bool is_probing;
    size_t probe_count;
    const struct member *suspect;
    const struct transfer *awaited; /* by the suspect; NULL during the agreement */
};

/* operation.c */

/* Consumes `status`, which may be NULL. The first failure counts. The caller holds a reference or
 * a pending count. */
void operation_fail(struct operation *operation, struct status *status);

/* Ends one pending thing, and consumes its `status`. The operation may be gone afterwards. */
void operation_leave(struct operation *operation, struct status *status);

/* agreement.c: takes over one pending count, and hands it to exchange_start if all goes well. */
void agreement_start(struct operation *operation);

/* Makes the next operation ask the leader again, in case a member has restarted. */
void agreement_forget(struct operation *operation);

/* exchange.c */
void exchange_start(struct operation *operation, int source_rank);
void exchange_retract(struct operation *operation, struct status *reason);
MUST_USE struct status *find_member_task(const struct operation *operation,
                                         const struct member *member,
                                         const struct cluster_task **task);

/* watch.c: the timeout, and looking out for members that have died. */
void watch_start(struct operation *operation);
void watch_stop(struct operation *operation);
