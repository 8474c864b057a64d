/* The feature's state: the eager contexts of a task, by id. Any thread may call these.
 *
 * A context goes when its client closes it or is dead, or when no request has used it for its
 * keep-alive time. What it holds is freed once the requests that run in it have ended. */
#pragma once

#include "eager/context.h"
#include "eager/eager.h"

struct contexts {
    struct task *task;
    struct catalog table;
    atomic_uint_fast64_t expired;

    /* Held while contexts come or go, so that one has given up its step before the next of the same
     * id opens it. Taken before the table's lock, and never by a request that only looks one up. */
    pthread_mutex_t change_lock;
    bool is_stopped;
};

/* Replaces a context of the same id, unless that has a later view. */
MUST_USE struct status *contexts_create(struct contexts *contexts, const struct context_spec *spec);

/* A reference, for context_leave. An unknown id is ABORTED. */
MUST_USE struct status *contexts_enter(struct contexts *contexts, uint64_t id,
                                       struct context **context);

/* False, and does nothing, if the id is unknown or the context has a later view. */
bool contexts_close(struct contexts *contexts, uint64_t id, uint64_t view_id);
void contexts_close_all(struct contexts *contexts);

/* Drops those of dead or silent clients. If the task `successor` is starting anew, it also drops
 * those that it hung up on. */
void contexts_expire(struct contexts *contexts, const char *successor);

/* image.c, for the feature's row. */
void contexts_save(void *self, struct image_writer *writer);
MUST_USE struct status *contexts_load(void *self, struct image_reader *reader);

/* service.c and queue.c */

extern const struct rpc_service eager_service;

MUST_USE struct status *handle_enqueue(void *contexts, struct rpc_call *call);
MUST_USE struct status *handle_streaming_enqueue(void *contexts, struct rpc_call *call);
MUST_USE struct status *handle_run_component(void *contexts, struct rpc_call *call);
