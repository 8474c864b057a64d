#include "base/timer.h"

#include <pthread.h>

#include "base/memory.h"

struct timers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list set; /* soonest first */
    const struct timer *running;
    bool stopping;
    pthread_t thread;
};

static void *serve(void *argument)
{
    struct timers *timers = argument;

    pthread_setname_np(pthread_self(), "tw-timers");
    pthread_mutex_lock(&timers->lock);
    while (!timers->stopping) {
        struct timer *first = LIST_FIRST(&timers->set, struct timer, link);

        if (!first) {
            pthread_cond_wait(&timers->changed, &timers->lock);
        } else if (first->when > clock_now()) {
            struct timespec until = clock_timespec(first->when);
            pthread_cond_timedwait(&timers->changed, &timers->lock, &until);
        } else {
            list_remove(&first->link);
            timers->running = first;
            pthread_mutex_unlock(&timers->lock);
            first->expired(first);
            pthread_mutex_lock(&timers->lock);
            timers->running = NULL;
            pthread_cond_broadcast(&timers->changed);
        }
    }
    pthread_mutex_unlock(&timers->lock);
    return NULL;
}

static void release(struct timers *timers)
{
    pthread_cond_destroy(&timers->changed);
    pthread_mutex_destroy(&timers->lock);
    mem_free(timers);
}

struct status *timers_new(struct timers **timers)
{
    struct timers *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->lock, NULL);
    clock_condition_init(&new->changed);
    list_init(&new->set);

    int error = pthread_create(&new->thread, NULL, serve, new);
    if (error) {
        release(new);
        return status_from_errno(error, "cannot start the timer thread");
    }
    *timers = new;
    return NULL;
}

void timers_free(struct timers *timers)
{
    if (!timers)
        return;
    pthread_mutex_lock(&timers->lock);
    timers->stopping = true;
    pthread_cond_broadcast(&timers->changed);
    pthread_mutex_unlock(&timers->lock);
    pthread_join(timers->thread, NULL);
    release(timers);
}

void timer_init(struct timer *timer, void (*expired)(struct timer *timer))
{
    list_init(&timer->link);
    timer->expired = expired;
}

void timer_set(struct timers *timers, struct timer *timer, int64_t when)
{
    pthread_mutex_lock(&timers->lock);
    list_remove(&timer->link);
    timer->when = when;

    struct list *before = timers->set.previous;
    while (before != &timers->set && CONTAINER_OF(before, struct timer, link)->when > when)
        before = before->previous;
    list_append(before->next, &timer->link);
    if (before == &timers->set)
        pthread_cond_broadcast(&timers->changed);
    pthread_mutex_unlock(&timers->lock);
}

bool timer_stop(struct timers *timers, struct timer *timer)
{
    pthread_mutex_lock(&timers->lock);
    bool was_set = !list_is_empty(&timer->link);
    list_remove(&timer->link);
    pthread_mutex_unlock(&timers->lock);
    return was_set;
}

void timer_stop_and_wait(struct timers *timers, struct timer *timer)
{
    pthread_mutex_lock(&timers->lock);
    while (timers->running == timer && !pthread_equal(pthread_self(), timers->thread))
        pthread_cond_wait(&timers->changed, &timers->lock);
    list_remove(&timer->link);
    pthread_mutex_unlock(&timers->lock);
}
