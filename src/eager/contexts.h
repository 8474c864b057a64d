/* The eager contexts of a task, by id. Any thread may call these.
 *
 * A context goes when its client closes it or is dead, or when no request has used it for its
 * keep-alive time. What it holds is freed once the requests that run in it have ended. */
#pragma once

#include "eager/context.h"

#define CONTEXTS_MAX 10000

struct contexts;

MUST_USE struct status *contexts_new(struct worker *worker, struct contexts **contexts);

/* After contexts_stop, or if there never was a context. */
void contexts_free(struct contexts *contexts);

/* Replaces a context of the same id, unless that has a later view. */
MUST_USE struct status *contexts_create(struct contexts *contexts, const struct context_spec *spec);

/* A reference, for context_leave. An unknown id is ABORTED. */
MUST_USE struct status *contexts_enter(struct contexts *contexts, uint64_t id,
                                       struct context **context);

/* Does nothing if the id is unknown or the context has a later view. */
void contexts_close(struct contexts *contexts, uint64_t id, uint64_t view_id);

/* Closes it whatever its view. False if the id is unknown. */
bool contexts_drop(struct contexts *contexts, uint64_t id);
void contexts_close_all(struct contexts *contexts);

/* Closes all with UNAVAILABLE, for good. */
void contexts_stop(struct contexts *contexts);

/* Oldest first. The list and a reference to each belong to `arena`. */
MUST_USE struct status *contexts_list(struct contexts *contexts, struct arena *arena,
                                      struct context ***list, size_t *count);

struct context_stats {
    uint64_t open, handles; /* now */
    uint64_t expired;       /* so far */
};

struct context_stats contexts_stats(struct contexts *contexts);

/* When a context was last made, used or closed, on clock_now's scale; 0 if none ever was. */
int64_t contexts_last_used(struct contexts *contexts);

/* Whether the client of any context is present. It judges them all. */
bool contexts_have_client(struct contexts *contexts, const struct expiry *expiry);

/* Drops those of dead clients. If the task `successor` is starting anew, it also drops those that
 * it hung up on. */
void contexts_drop_dead(struct contexts *contexts, const struct expiry *expiry,
                        const char *successor);
