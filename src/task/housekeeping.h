/* Drops what vanished clients left, and gives unused memory back: at intervals, and soon after a
 * connection has closed. Any thread may call these. */
#pragma once

#include "transport/clients.h"

struct server;

struct housekeeping {
    _Atomic int64_t expire_after;

    /* The rest is private. */
    struct server *server;
    struct timer timer;
    struct inquiry inquiry;
    pthread_mutex_t lock;
    pthread_cond_t round_ended;
    int64_t due, last_trim;
    bool is_in_round, is_stopped;
};

void housekeeping_init(struct housekeeping *housekeeping, struct server *server);
void housekeeping_done(struct housekeeping *housekeeping);

/* Sets server.expire_after. The first call starts the rounds. */
void housekeeping_configure(struct housekeeping *housekeeping, int64_t expire_after);

void housekeeping_soon(struct housekeeping *housekeeping);

/* Waits for a round that is under way, so the clients must have been stopped. */
void housekeeping_stop(struct housekeeping *housekeeping);
