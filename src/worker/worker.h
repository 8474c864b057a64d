/* Worker sessions and the graphs registered in them. Any thread may call these.
 *
 * A session says what this task is called, who its peers are and which resources it sees. A master
 * that does not create its sessions gets one made at its first graph and dropped with its last. */
#pragma once

#include "base/map.h"
#include "exec/functions.h"
#include "step/steps.h"
#include "transport/cluster_spec.h"

#define SESSIONS_MAX 100000

struct worker;

/* A counted object. What is public here does not change. */
struct session {
    struct object object;
    const char *handle;
    const char *task;   /* "/job:ps/replica:0/task:0" */
    const char *master; /* the task that made it, or "" */
    struct cluster_spec *cluster;
    struct device *device;
    const char *collective_leader; /* the task that its config names, or "" */
    bool isolated, is_eager;
    int64_t created;

    /* The table's own. */
    struct arena *arena;
    struct map_entry entry;
    struct list link, graphs;
    size_t graph_count;
    bool implicit, was_listed;
    int64_t master_incarnation, last_used;
    uint64_t connection, step_count;
};

/* A counted object. */
struct registered_graph {
    struct object object;
    char handle[17];
    struct session *session;
    struct functions *functions;
    struct plan *plan;

    /* The table's own. */
    struct map_entry entry;
    struct list link;
    struct session *owner; /* `session`, unless two first graphs raced to make an implicit one */
};

struct session_spec {
    const char *handle;
    const char *job; /* with `cluster`: the task's name in it */
    int replica, index;
    struct cluster_spec *cluster; /* NULL: the task's own name and cluster */
    bool isolated;
    struct device *device; /* optional: that of the session which this one succeeds */
    bool is_eager;
    const char *collective_leader; /* optional */
    const char *master;
    int64_t master_incarnation;
    uint64_t connection;
};

/* A session that is in no table, for an owner such as an eager context. */
MUST_USE struct status *session_new(const struct worker *worker, const struct session_spec *spec,
                                    struct session **session);

struct sessions;

MUST_USE struct status *sessions_new(const struct worker *worker, struct sessions **sessions);
void sessions_free(struct sessions *sessions);

/* Also deletes the sessions of an earlier incarnation of the same master. */
MUST_USE struct status *sessions_create(struct sessions *sessions, const struct session_spec *spec);

/* Steps that are running go on. An unknown handle is no error, as in TensorFlow. */
void sessions_delete(struct sessions *sessions, const char *handle);

/* How a request names its session. */
struct session_name {
    const char *handle;
    bool was_created;
    uint64_t connection;
};

/* Compiles `def`, which lives in `arena`, and returns a reference. This may take long. */
MUST_USE struct status *sessions_register(struct sessions *sessions,
                                          const struct session_name *name, struct arena *arena,
                                          const Tensorflow__GraphDef *def,
                                          struct registered_graph **graph);
MUST_USE struct status *sessions_deregister(struct sessions *sessions,
                                            const struct session_name *name, const char *handle);

/* A reference to a graph, to run one step of it. Unknown handles are ABORTED. */
MUST_USE struct status *sessions_find_graph(struct sessions *sessions,
                                            const struct session_name *name, const char *handle,
                                            struct registered_graph **graph);

struct listed_session {
    const struct session *session;
    size_t graphs;
    uint64_t steps;
    int64_t idle;
};

/* Oldest first. The list and a reference to each session belong to `arena`. */
MUST_USE struct status *sessions_list(struct sessions *sessions, struct arena *arena,
                                      struct listed_session **list, size_t *count);
size_t sessions_count(struct sessions *sessions);

/* When a session was last made, used or deleted, on clock_now's scale; 0 if none ever was. */
int64_t sessions_last_used(struct sessions *sessions);

/* Deletes abandoned sessions in which nothing runs, and returns how many. */
size_t sessions_expire(struct sessions *sessions, const struct expiry *expiry);

/* Whether the client of any session is present. It judges them all. */
bool sessions_have_client(struct sessions *sessions, const struct expiry *expiry);
