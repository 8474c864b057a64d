#include "task/housekeeping.h"

#include "base/log.h"
#include "base/memory.h"

#define INTERVAL (10 * SECOND)
#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define SOON (250 * MILLISECOND)

struct housekeeping {
    struct task *task;
    _Atomic int64_t expire_after;
    int64_t probe_interval;
    struct timer timer, probing;
    struct inquiry inquiry;

    pthread_mutex_t lock;
    pthread_cond_t round_ended;
    int64_t due, last_trim;
    bool is_in_round, is_stopped;
};

/* With the lock held. A round that is under way sets the timer when it ends. */
static void schedule(struct housekeeping *housekeeping, int64_t when)
{
    housekeeping->due = MIN(housekeeping->due, when);
    if (!housekeeping->is_in_round && !housekeeping->is_stopped)
        timer_set(housekeeping->task->timers, &housekeeping->timer, housekeeping->due);
}

static int64_t interval_of(const struct housekeeping *housekeeping)
{
    int64_t expire_after = housekeeping->expire_after;

    return expire_after ? MAX(MIN(INTERVAL, expire_after / 2), SHORTEST_INTERVAL) : INTERVAL;
}

/* Only a partial run has reason to pause for so long that gRPC closes the connection. */
static bool may_go_on(void *clients, uint64_t connection, int64_t last_used, bool is_partial)
{
    struct client_state state = {.connection = connection, .last_used = last_used};

    return clients_judge(clients, &state) <= (is_partial ? CLIENT_IN_DOUBT : CLIENT_PRESENT);
}

static void expire_steps(const struct task *task, int64_t idle_since)
{
    struct buffer ids = {0};

    steps_expire(task->steps, &(struct step_expiry){idle_since, may_go_on, task->clients}, &ids);
    size_t count = ids.size / sizeof(int64_t);
    for (size_t i = 0; i < count; i++)
        response_cache_forget_step(task->response_cache, ((int64_t *)(void *)ids.data)[i]);
    buffer_done(&ids);
    if (count)
        log_info("dropped %zu steps of clients that have gone", count);
}

static void end_round(struct job *job)
{
    struct housekeeping *housekeeping = CONTAINER_OF(job, struct housekeeping, inquiry.done);
    const struct task *task = housekeeping->task;
    int64_t expire_after = housekeeping->expire_after;

    EACH_FEATURE (feature, task, expire)
        feature->row->expire(feature->state, expire_after);
    if (expire_after) {
        expire_steps(task, clock_now() - expire_after);
        peers_expire(task->peers, clock_now() - expire_after);
    }
    if (clock_now() - housekeeping->last_trim >= interval_of(housekeeping)) {
        housekeeping->last_trim = clock_now();
        bulk_trim();
    }

    pthread_mutex_lock(&housekeeping->lock);
    housekeeping->is_in_round = false;
    schedule(housekeeping, clock_now() + interval_of(housekeeping));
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
        task_inquire(housekeeping->task, &housekeeping->inquiry);
}

static void probe_peers(struct timer *timer)
{
    struct housekeeping *housekeeping = CONTAINER_OF(timer, struct housekeeping, probing);

    peers_probe(housekeeping->task->peers);
    timer_set(housekeeping->task->timers, timer, clock_now() + housekeeping->probe_interval);
}

struct status *housekeeping_new(struct task *task, int64_t probe_interval,
                                struct housekeeping **housekeeping)
{
    struct housekeeping *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct housekeeping){.task = task,
                                 .probe_interval = probe_interval,
                                 .inquiry.done.run = end_round,
                                 .due = NEVER};
    timer_init(&new->timer, begin_round);
    timer_init(&new->probing, probe_peers);
    pthread_mutex_init(&new->lock, NULL);
    pthread_cond_init(&new->round_ended, NULL);
    if (probe_interval)
        probe_peers(&new->probing);
    *housekeeping = new;
    return NULL;
}

void housekeeping_free(struct housekeeping *housekeeping)
{
    if (!housekeeping)
        return;
    pthread_cond_destroy(&housekeeping->round_ended);
    pthread_mutex_destroy(&housekeeping->lock);
    mem_free(housekeeping);
}

void housekeeping_by(struct housekeeping *housekeeping, int64_t when)
{
    pthread_mutex_lock(&housekeeping->lock);
    schedule(housekeeping, when);
    pthread_mutex_unlock(&housekeeping->lock);
}

void housekeeping_configure(struct housekeeping *housekeeping, int64_t expire_after)
{
    housekeeping->expire_after = expire_after;
    housekeeping_by(housekeeping, clock_now() + interval_of(housekeeping));
}

void housekeeping_soon(struct housekeeping *housekeeping)
{
    housekeeping_by(housekeeping, clock_now() + SOON);
}

void housekeeping_stop(struct housekeeping *housekeeping)
{
    pthread_mutex_lock(&housekeeping->lock);
    housekeeping->is_stopped = true;
    while (housekeeping->is_in_round)
        pthread_cond_wait(&housekeeping->round_ended, &housekeeping->lock);
    pthread_mutex_unlock(&housekeeping->lock);
    timer_stop_and_wait(housekeeping->task->timers, &housekeeping->timer);
    timer_stop_and_wait(housekeeping->task->timers, &housekeeping->probing);
}
