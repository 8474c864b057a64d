/* A client's session on the master. A counted object; any thread may call these. Each of its tasks,
 * this one included, has a worker session with the same handle until the last reference goes. */
#pragma once

#include "master/client_graph.h"
#include "master/device_set.h"

#define HANDLE_SIZE sizeof "0123456789abcdef"

struct master_session {
    struct client_state client;
    struct master *master;
    char handle[HANDLE_SIZE];

    /* These do not change once the client has the handle. */
    struct arena *arena;
    struct session_config config;
    struct cluster_spec *cluster;
    const char *task_name; /* this one's, in the cluster */
    struct device_set device_set;
    struct enrolment *enrolment; /* the arena's; may be NULL */
    bool has_worker_sessions;

    struct catalog compiled_steps, callables, partial_runs;
    atomic_uint_fast64_t serial; /* numbers its compiled steps and callables */
    atomic_bool is_closed;       /* set under the master's lock */

    pthread_mutex_t lock;
    struct client_graph *graph; /* under the lock */
};

/* Copies `config`, which may be NULL. The rest is for the caller to fill in. */
MUST_USE struct status *master_session_new(struct master *master,
                                           const Tensorflow__SessionConfig *config,
                                           struct master_session **session);

/* Given its cluster, picks the tasks of its device set. `self` must last as long as the session. */
MUST_USE struct status *master_session_choose_tasks(struct master_session *session,
                                                    struct cluster_task self);

/* Once those have their devices. */
MUST_USE struct status *master_session_take_devices(struct master_session *session);
struct placement master_session_placement(const struct master_session *session);

/* ABORTED, from which clients recover. */
NEVER_NULL MUST_USE struct status *master_session_unknown(const char *handle);

/* A reference, for a call of its client. */
MUST_USE struct status *master_session_find(struct master *master, struct rpc_call *rpc,
                                            const char *handle, struct master_session **session);

/* A new group in the session with that handle, which follows the call. */
MUST_USE struct status *master_session_begin_group(struct master *master, struct rpc_call *rpc,
                                                   const char *handle, struct call_group **group);

/* Consumes the reference that the master's catalog had. Borrows `reason`. */
void master_session_close(struct master_session *session, struct status *reason);

/* A reference to the latest version, or NULL before the first. */
struct client_graph *master_session_graph(struct master_session *session);

/* `version` is the one that the client has seen, or -1 for none. This may take long. */
MUST_USE struct status *master_session_extend(struct master_session *session, int64_t version,
                                              const Tensorflow__GraphDef *more);
