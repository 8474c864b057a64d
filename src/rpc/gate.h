/* Lets large transfers begin only as memory allows. A body that is left unread is held back by
 * HTTP/2's flow control, whereas gRPC's own quota would reset its stream. For this folder; any
 * thread may call these. */
#pragma once

#include "base/pool.h"
#include "base/timer.h"
#include "rpc/stats.h"

/* What a body of unknown size is taken to be. */
#define GATE_GUESS (16 * MIB)

struct ticket {
    struct list link;
    size_t size;
    int64_t since;
    bool is_counted;
    void (*admitted)(struct ticket *ticket); /* called with no lock held */
};

struct gate {
    pthread_mutex_t lock;
    struct list waiting, active; /* oldest first */
    size_t waiting_count, active_count, reserved;
    int64_t last_admitted;
    bool is_wide_open;
    struct pool *pool;
    struct timers *timers;
    struct timer retry;
};

void gate_init(struct gate *gate, struct pool *pool, struct timers *timers);
void gate_done(struct gate *gate);

/* `size` is a guess at the body's. Calls `admitted` now or later. */
void gate_enter(struct gate *gate, struct ticket *ticket, size_t size,
                void (*admitted)(struct ticket *ticket));

/* Once the body has been consumed. Harmless for a zeroed ticket. */
void gate_leave(struct gate *gate, struct ticket *ticket);

/* Admits everything from now on: the server is stopping. */
void gate_open(struct gate *gate);

struct rpc_transfer_stats gate_stats(struct gate *gate);
