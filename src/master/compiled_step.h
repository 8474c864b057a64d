/* What runs for one signature: the parts of the graph, registered on their tasks until the last
 * reference goes. A counted object that does not change; any thread may call these. */
#pragma once

#include "master/extract.h"
#include "master/session.h"

struct remote_graph {
    const struct cluster_task *task;
    char *handle; /* NULL until it is registered */
};

struct compiled_step {
    struct object object;
    struct master_session *session;
    struct arena *arena;
    Tensorflow__CallableOptions *signature; /* without its run_options */
    struct extract extract;                 /* its graph is kept only for partial runs */
    int64_t collective_key, asked_key;      /* in force, and as the client gave it */
    bool is_stale; /* for partial runs, but from an image and so without its graph */

    struct registered_graph *local; /* NULL if this task has no part */
    struct remote_graph *parts;     /* those of other tasks */
    size_t part_count;
};

/* Finds the compiled step in the cache of the group's session, or compiles and registers it. Sets
 * `compiled` before `next` is called with success; the group holds the reference. `signature`
 * must last until then. */
void compiled_step_get(struct call_group *group, const Tensorflow__CallableOptions *signature,
                       bool is_partial, struct compiled_step **compiled, continuation *next,
                       void *context);

/* For images: an empty one, and putting it in its session's cache. */
MUST_USE struct status *compiled_step_new(struct master_session *session,
                                          struct compiled_step **compiled);
MUST_USE struct status *compiled_step_cache(struct compiled_step *compiled);
