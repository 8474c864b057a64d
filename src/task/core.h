/* The one object that owns a task's state. Everything else borrows from it, and it is freed only
 * after the last request has ended. Its fields do not change while it serves. */
#pragma once

#include "base/timer.h"
#include "collectives/collective.h"
#include "resource/resource.h"
#include "step/steps.h"
#include "transport/response_cache.h"
#include "transport/transfer_log.h"
#include "worker/worker.h"

/* How tensors are pulled from other tasks: a higher layer's part. */
struct transport {
    /* Calls receive->done once. `source` is the sending task, from the session's cluster. */
    void (*pull)(struct transport *transport, const struct cluster_task *source, struct step *step,
                 struct receive *receive);
    void (*pull_group)(struct transport *transport, const struct cluster_task *source,
                       struct step *step, struct receive *const *receives, size_t count);

    /* Calls that can carry many tensors, made or served, and the tensors that they carried. */
    atomic_uint_fast64_t fused_calls, fused_tensors;
};

struct worker {
    const char *job;
    int index;
    const char *task;   /* "/job:ps/replica:0/task:0" */
    const char *device; /* the task's name, then "/device:CPU:0" */
    uint64_t incarnation;
    struct cluster_spec *cluster;

    struct pool *pool, *slow_pool;
    struct stalls *stalls;
    struct timers *timers;
    struct storage *storage;
    struct resources *resources; /* those of every session that is not isolated */
    const struct kernel *(*find_kernel)(const char *op);
    struct transport *transport;     /* set by the owner before any step runs */
    struct clients *clients;         /* likewise */
    struct collectives *collectives; /* likewise, with the function that runs one in a step */
    void (*run_collective)(struct collectives *collectives, const struct session *session,
                           struct step *step, struct collective *collective);

    struct steps *steps;
    struct sessions *sessions;
    struct contexts *contexts;
    struct response_cache *response_cache;
    struct transfer_log *transfer_log;

    struct arena *arena;
};

struct worker_options {
    const char *job;
    int index;
    const struct cluster_task *cluster;
    size_t cluster_size;
    const char *const *storage_roots;
    size_t storage_root_count;
    size_t compute_threads;
    const struct kernel *(*find_kernel)(const char *op);
};

MUST_USE struct status *worker_new(const struct worker_options *options, struct worker **worker);
void worker_free(struct worker *worker);

/* Aborts the step, and drops all that is kept for it. Any thread may call this. */
void worker_clean_up_step(struct worker *worker, int64_t step_id);

/* Drops the steps and sessions of clients that have vanished. Any thread may call this. */
void worker_expire(struct worker *worker, const struct expiry *expiry);
