/* A session says what this task is called, who its peers are and which resources it sees. Every
 * step runs in one: a worker session's, or an eager context's. A counted object that does not
 * change; any thread may call these. */
#pragma once

#include "exec/run.h"
#include "graph/names.h"
#include "task/task.h"

struct session {
    struct object object;
    const struct task *task;
    const char *handle;
    const char *task_name; /* "/job:ps/replica:0/task:0" */
    struct cluster_spec *cluster;
    struct device *device;
    const char *collective_leader; /* the task that its config names, or "" */
    bool isolated, is_eager;
    struct arena *arena;
};

struct session_spec {
    const char *handle;
    const char *job; /* with `cluster`: the task's name in it */
    int replica, index;
    struct cluster_spec *cluster; /* NULL: the task's own name and cluster */
    bool isolated, is_eager;
    struct device *device;         /* optional: that of the session which this one succeeds */
    const char *collective_leader; /* optional */
};

MUST_USE struct status *session_new(const struct task *task, const struct session_spec *spec,
                                    struct session **session);

/* For a session's spec. It takes a reference to `resources`. */
MUST_USE struct status *task_device_new(const struct task *task, const char *name,
                                        struct resources *resources, struct device **device);

/* The scope in which a step's graph or function runs. It borrows all three. */
struct run_scope session_scope(const struct session *session, struct step *step,
                               struct functions *functions);

/* What the session's own task sends is received from the scope's rendezvous; anything else is
 * pulled from the task that its cluster names. `key` says which task that is. A group is from one
 * task, and is not empty. */
void scope_receive(const struct run_scope *scope, const struct rendezvous_key *key,
                   struct receive *receive);
void scope_receive_group(const struct run_scope *scope, const struct rendezvous_key *key,
                         struct receive *const *receives, size_t count);
