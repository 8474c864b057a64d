/* The connections that clients have made: which are open, and when the others closed. For this
 * folder; any thread may call these. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/map.h"
#include "base/status.h"

struct connections {
    pthread_mutex_t lock;
    struct map by_id;
    struct list open, closed; /* oldest first */
    size_t open_count, closed_count;
};

struct connection;

void connections_init(struct connections *connections);
void connections_done(struct connections *connections);

/* Takes over `fd`, unless it fails. */
MUST_USE struct status *connections_add(struct connections *connections, uint64_t id, int fd,
                                        struct connection **connection);

/* Closes its descriptor. It must not be used afterwards. */
void connections_close(struct connections *connections, struct connection *connection);

size_t connections_count(struct connections *connections);

/* See rpc_server_closed_at. */
int64_t connections_closed_at(struct connections *connections, uint64_t id);

/* Looks after those that gRPC has let go of since linger_begin, and breaks them if their clients
 * take too long to close. Call it every second or sooner. */
void connections_linger(struct connections *connections);

/* Breaks those that are open. */
void connections_sever(struct connections *connections);
