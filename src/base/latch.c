#include "base/latch.h"

#include <semaphore.h>

void latch_init(struct latch *latch)
{
    *latch = (struct latch){0};
    pthread_mutex_init(&latch->lock, NULL);
    list_init(&latch->waiters);
}

void latch_done(struct latch *latch)
{
    pthread_mutex_destroy(&latch->lock);
}

static bool holders_allow(const struct latch *latch, enum latch_mode mode)
{
    return mode == LATCH_SHARED ? latch->holders >= 0 : latch->holders == 0;
}

static bool would_overtake(const struct latch *latch, enum latch_mode mode)
{
    return mode == LATCH_SHARED ? latch->writers : latch->turns || !list_is_empty(&latch->waiters);
}

bool latch_try(struct latch *latch, enum latch_mode mode, bool has_waited)
{
    pthread_mutex_lock(&latch->lock);
    bool is_free = holders_allow(latch, mode) && (has_waited || !would_overtake(latch, mode));
    if (is_free)
        latch->holders = mode == LATCH_SHARED ? latch->holders + 1 : -1;
    pthread_mutex_unlock(&latch->lock);
    return is_free;
}

/* Gives turns to the writer, or all the readers, at the head of the line. */
static void wake_and_unlock(struct latch *latch)
{
    struct list woken = LIST_INIT(woken);

    for (bool goes_on = !latch->turns; goes_on;) {
        struct latch_waiter *waiter = LIST_FIRST(&latch->waiters, struct latch_waiter, link);

        if (!waiter || !holders_allow(latch, waiter->mode) ||
            (waiter->mode == LATCH_EXCLUSIVE && latch->turns))
            break;
        list_remove(&waiter->link);
        list_append(&woken, &waiter->link);
        waiter->state = WAITER_HAS_TURN;
        latch->turns++;
        goes_on = waiter->mode == LATCH_SHARED;
    }
    pthread_mutex_unlock(&latch->lock);
    LIST_EACH (waiter, &woken, struct latch_waiter, link)
        waiter->woken(waiter);
}

void latch_release(struct latch *latch)
{
    pthread_mutex_lock(&latch->lock);
    latch->holders = MAX(latch->holders - 1, 0);
    wake_and_unlock(latch);
}

bool latch_enqueue(struct latch *latch, struct latch_waiter *waiter, bool has_waited)
{
    pthread_mutex_lock(&latch->lock);
    bool joins = waiter->state == WAITER_NEW;
    if (joins) {
        list_append(has_waited ? latch->waiters.next : &latch->waiters, &waiter->link);
        waiter->state = WAITER_IN_LINE;
        latch->writers += waiter->mode == LATCH_EXCLUSIVE;
    }
    wake_and_unlock(latch);
    return joins;
}

void latch_end_turn(struct latch *latch, const struct latch_waiter *waiter)
{
    pthread_mutex_lock(&latch->lock);
    if (waiter->state == WAITER_HAS_TURN) {
        latch->turns--;
        latch->writers -= waiter->mode == LATCH_EXCLUSIVE;
    }
    wake_and_unlock(latch);
}

bool latch_withdraw(struct latch *latch, struct latch_waiter *waiter)
{
    pthread_mutex_lock(&latch->lock);
    bool was_in_line = waiter->state == WAITER_IN_LINE;
    if (was_in_line) {
        list_remove(&waiter->link);
        latch->writers -= waiter->mode == LATCH_EXCLUSIVE;
    }
    if (waiter->state != WAITER_HAS_TURN)
        waiter->state = WAITER_WITHDRAWN;
    wake_and_unlock(latch);
    return was_in_line;
}

struct sleeper {
    struct latch_waiter waiter;
    sem_t turn;
};

static void rouse(struct latch_waiter *waiter)
{
    sem_post(&CONTAINER_OF(waiter, struct sleeper, waiter)->turn);
}

void latch_wait_for(struct latch *latch, enum latch_mode mode)
{
    for (bool holds = latch_try(latch, mode, false), has_waited = false; !holds;
         has_waited = true) {
        struct sleeper sleeper = {.waiter = {.mode = mode, .woken = rouse}};

        sem_init(&sleeper.turn, false, 0);
        if (latch_enqueue(latch, &sleeper.waiter, has_waited))
            while (sem_wait(&sleeper.turn) < 0)
                continue;
        holds = latch_try(latch, mode, true);
        latch_end_turn(latch, &sleeper.waiter);
        sem_destroy(&sleeper.turn);
    }
}
