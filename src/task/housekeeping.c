#include "task/housekeeping.h"

#include "base/memory.h"
#include "eager/contexts.h"
#include "master/master.h"
#include "task/task.h"

#define INTERVAL (10 * SECOND)
#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define SOON (250 * MILLISECOND)

/* With the lock held. A round that is under way sets the timer when it ends. */
static void schedule(struct housekeeping *housekeeping, int64_t delay)
{
    housekeeping->due = MIN(housekeeping->due, clock_now() + delay);
    if (!housekeeping->is_in_round && !housekeeping->is_stopped)
        timer_set(housekeeping->server->worker->timers, &housekeeping->timer, housekeeping->due);
}

static int64_t interval_of(const struct housekeeping *housekeeping)
{
    int64_t expire_after = housekeeping->expire_after;

    return expire_after ? MAX(MIN(INTERVAL, expire_after / 2), SHORTEST_INTERVAL) : INTERVAL;
}

static void end_round(struct job *job)
{
    struct housekeeping *housekeeping = CONTAINER_OF(job, struct housekeeping, inquiry.done);
    struct server *server = housekeeping->server;
    int64_t expire_after = housekeeping->expire_after;
    struct expiry expiry = clients_expiry(server->worker->clients, clock_now() - expire_after);

    contexts_drop_dead(server->worker->contexts, &expiry, NULL);
    if (expire_after) {
        master_expire(server->master, &expiry);
        worker_expire(server->worker, &expiry);
        peers_expire(server->peers, expiry.idle_since);
    }
    if (clock_now() - housekeeping->last_trim >= interval_of(housekeeping)) {
        housekeeping->last_trim = clock_now();
        bulk_trim();
    }

    pthread_mutex_lock(&housekeeping->lock);
    housekeeping->is_in_round = false;
    schedule(housekeeping, interval_of(housekeeping));
    pthread_cond_signal(&housekeeping->round_ended);
    pthread_mutex_unlock(&housekeeping->lock);
}

static void begin_round(struct timer *timer)
{
    struct housekeeping *housekeeping = CONTAINER_OF(timer, struct housekeeping, timer);

    pthread_mutex_lock(&housekeeping->lock);
    bool begins = !housekeeping->is_in_round && !housekeeping->is_stopped;
    if (begins) {
        housekeeping->is_in_round = true;
        housekeeping->due = NEVER;
    }
    pthread_mutex_unlock(&housekeeping->lock);
    if (begins)
        clients_inquire(housekeeping->server->worker->clients, &housekeeping->inquiry);
}

void housekeeping_init(struct housekeeping *housekeeping, struct server *server)
{
    *housekeeping =
        (struct housekeeping){.server = server, .inquiry.done.run = end_round, .due = NEVER};
    timer_init(&housekeeping->timer, begin_round);
    pthread_mutex_init(&housekeeping->lock, NULL);
    pthread_cond_init(&housekeeping->round_ended, NULL);
}

void housekeeping_done(struct housekeeping *housekeeping)
{
    pthread_cond_destroy(&housekeeping->round_ended);
    pthread_mutex_destroy(&housekeeping->lock);
}

static void lock_and_schedule(struct housekeeping *housekeeping, int64_t delay)
{
    pthread_mutex_lock(&housekeeping->lock);
    schedule(housekeeping, delay);
    pthread_mutex_unlock(&housekeeping->lock);
}

void housekeeping_configure(struct housekeeping *housekeeping, int64_t expire_after)
{
    housekeeping->expire_after = expire_after;
    lock_and_schedule(housekeeping, interval_of(housekeeping));
}

void housekeeping_soon(struct housekeeping *housekeeping)
{
    lock_and_schedule(housekeeping, SOON);
}

void housekeeping_stop(struct housekeeping *housekeeping)
{
    pthread_mutex_lock(&housekeeping->lock);
    housekeeping->is_stopped = true;
    while (housekeeping->is_in_round)
        pthread_cond_wait(&housekeeping->round_ended, &housekeeping->lock);
    pthread_mutex_unlock(&housekeeping->lock);
    timer_stop_and_wait(housekeeping->server->worker->timers, &housekeeping->timer);
}
