/* Lets large transfers begin as the room that is left allows, and fairly between peers. A body that
 * is left unread is held back by HTTP/2's flow control, whereas gRPC's own quota would reset its
 * stream. For this folder; any thread may call these. */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "base/timer.h"
#include "rpc/stats.h"

/* A body that is expected to be smaller than this takes no room worth planning for. */
#define SMALL_BODY (64 * KIB)

/* What a body of unknown size is taken to be. */
#define GATE_GUESS (16 * MIB)

struct transfer {
    uint64_t peer;
    size_t most, likely; /* bytes of the body: what to set aside, and what it will probably take */
    bool is_guess;       /* `likely` is not the size that this very transfer had before */
};

/* Zeroed at first. */
struct ticket {
    struct list link;
    struct transfer transfer;
    struct lane *lane;
    int64_t since;
    enum {
        TICKET_UNUSED,
        TICKET_WAITING,
        TICKET_TIMELY,
        TICKET_OVERDUE
    } state;
    bool is_hurried;
    bool is_unlisted;                        /* it went in without the lock */
    void (*admitted)(struct ticket *ticket); /* called with no lock held */
};

/* The tickets of one peer. */
struct lane {
    struct map_entry entry;
    uint64_t peer;
    struct list link, waiting; /* it is in the gate's turns while any wait */
    size_t active_count, reserved;
    int64_t last_admitted;
    bool is_slow; /* its last transfer was overdue */
};

struct gate {
    pthread_mutex_t lock;
    struct map lanes;
    struct lane common; /* for transfers that begin while there is plenty of room */
    struct list turns, timely;
    atomic_size_t waiting_count, active_count, reserved;
    bool is_wide_open;
    struct pool *pool;
    struct timers *timers;
    struct timer retry;
};

void gate_init(struct gate *gate, struct pool *pool, struct timers *timers);
void gate_done(struct gate *gate);

/* Calls `admitted` now or later. */
void gate_enter(struct gate *gate, struct ticket *ticket, const struct transfer *transfer,
                void (*admitted)(struct ticket *ticket));

/* Once the body has been consumed. Harmless for a ticket that never entered. */
void gate_leave(struct gate *gate, struct ticket *ticket);

/* Its call has been cancelled, so it need not wait, now or when it enters. */
void gate_hurry(struct gate *gate, struct ticket *ticket);

/* Admits everything from now on: the server is stopping. */
void gate_open(struct gate *gate);

struct rpc_transfer_stats gate_stats(struct gate *gate);
