/* tensorflow.MasterService: this task as the one that a tf.Session connects to. It places a
 * client's graph, has its parts run on the tasks of the cluster, and passes feeds and fetches.
 * Any thread may call these, unless said otherwise. */
#pragma once

#include "task/task.h"

struct master;

/* Bound to a struct master. */
extern const struct rpc_service master_service;

/* It borrows the server, whose other parts it uses only while it serves. */
MUST_USE struct status *master_new(struct server *server, struct master **master);

/* Closes every session, and returns when all their work has ended. Before the RPC server stops, and
 * not on one of its threads. */
void master_stop(struct master *master);

/* After the RPC server has stopped. */
void master_free(struct master *master);

/* Closes the sessions of clients that have vanished. */
void master_expire(struct master *master, const struct expiry *expiry);

struct master_stats {
    uint64_t sessions;     /* now */
    uint64_t compilations; /* so far */
};

struct master_stats master_stats(struct master *master);

/* Adds the calls to other tasks that have not been answered to a list in `arena`, as
 * steps_list_waits makes it. */
MUST_USE struct status *master_list_waits(struct master *master, struct arena *arena,
                                          struct wait **waits, size_t *count);
