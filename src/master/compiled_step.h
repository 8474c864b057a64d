/* What runs for one signature: the parts of the graph, registered on their tasks until the last
 * reference goes. A counted object that does not change; any thread may call these. */
#pragma once

#include "master/extract.h"
#include "master/session.h"

struct routine_part {
    const struct cluster_task *task;
    char *handle; /* NULL until it is registered */
};

struct routine {
    struct object object;
    struct master_session *session;
    struct arena *arena;
    Tensorflow__CallableOptions *signature; /* without its run_options */
    struct extract extract;                 /* its graph is kept only for partial runs */
    int64_t collective_key;

    struct registered_graph *local; /* NULL if this task has no part */
    struct routine_part *parts;     /* those of other tasks */
    size_t part_count;
};

/* Finds the routine in the cache of the operation's session, or compiles and registers it. Sets
 * `routine` before `next` is called with success; the operation holds the reference. `signature`
 * must last until then. */
void routine_get(struct operation *operation, const Tensorflow__CallableOptions *signature,
                 bool is_partial, struct routine **routine, continuation *next, void *context);
