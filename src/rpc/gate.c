#include "rpc/gate.h"

#include "base/memory.h"

/* Nothing announces that memory has come free, so waiting tickets are looked at this often. */
#define RETRY_INTERVAL (2 * MILLISECOND)

/* A sender that stalls, or compute that never pauses, holds the others up no longer than this. */
#define PATIENCE (2 * SECOND)

static void retry(struct timer *timer);

void gate_init(struct gate *gate, struct pool *pool, struct timers *timers)
{
    *gate = (struct gate){.pool = pool, .timers = timers};
    pthread_mutex_init(&gate->lock, NULL);
    list_init(&gate->waiting);
    list_init(&gate->active);
    timer_init(&gate->retry, retry);
}

void gate_done(struct gate *gate)
{
    timer_stop_and_wait(gate->timers, &gate->retry);
    pthread_mutex_destroy(&gate->lock);
}

static void stop_counting(struct gate *gate, struct ticket *ticket)
{
    list_remove(&ticket->link);
    ticket->is_counted = false;
    gate->active_count--;
    gate->reserved -= ticket->size;
}

/* When nothing else could free memory, a transfer goes ahead to succeed or be refused. */
static bool may_begin(struct gate *gate, const struct ticket *ticket, int64_t now)
{
    struct budget_usage usage = budget_usage();

    if (gate->is_wide_open || usage.used + gate->reserved + ticket->size <= usage.limit / 4 * 3)
        return true;
    return !gate->active_count &&
           (!pool_is_busy(gate->pool) || now - gate->last_admitted > PATIENCE);
}

static struct ticket *next_admitted(struct gate *gate)
{
    struct ticket *ticket = LIST_FIRST(&gate->waiting, struct ticket, link);

    if (!ticket)
        return NULL;

    int64_t now = clock_now();
    LIST_EACH (active, &gate->active, struct ticket, link) {
        if (now - active->since < PATIENCE)
            break;
        stop_counting(gate, active);
    }
    if (!may_begin(gate, ticket, now)) {
        timer_set(gate->timers, &gate->retry, now + RETRY_INTERVAL);
        return NULL;
    }
    list_remove(&ticket->link);
    list_append(&gate->active, &ticket->link);
    gate->waiting_count--;
    gate->active_count++;
    gate->reserved += ticket->size;
    gate->last_admitted = ticket->since = now;
    ticket->is_counted = true;
    return ticket;
}

/* Called with the lock held; returns without it. */
static void admit_and_unlock(struct gate *gate)
{
    for (struct ticket *ticket; (ticket = next_admitted(gate));) {
        bool more = gate->waiting_count;

        pthread_mutex_unlock(&gate->lock);
        ticket->admitted(ticket);
        if (!more)
            return;
        pthread_mutex_lock(&gate->lock);
    }
    pthread_mutex_unlock(&gate->lock);
}

static void retry(struct timer *timer)
{
    struct gate *gate = CONTAINER_OF(timer, struct gate, retry);

    pthread_mutex_lock(&gate->lock);
    admit_and_unlock(gate);
}

void gate_enter(struct gate *gate, struct ticket *ticket, size_t size,
                void (*admitted)(struct ticket *ticket))
{
    /* For a moment a body is there twice: in gRPC's buffers, and decoded. */
    *ticket = (struct ticket){.size = 2 * size, .admitted = admitted};
    pthread_mutex_lock(&gate->lock);
    list_append(&gate->waiting, &ticket->link);
    gate->waiting_count++;
    admit_and_unlock(gate);
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    if (!ticket->admitted)
        return;
    pthread_mutex_lock(&gate->lock);
    if (ticket->is_counted)
        stop_counting(gate, ticket);
    ticket->admitted = NULL;
    admit_and_unlock(gate);
}

void gate_open(struct gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    gate->is_wide_open = true;
    admit_and_unlock(gate);
}

struct rpc_transfer_stats gate_stats(struct gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    struct rpc_transfer_stats stats = {gate->active_count, gate->waiting_count};
    pthread_mutex_unlock(&gate->lock);
    return stats;
}
