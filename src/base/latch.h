/* A readers-writer lock on which no thread has to sleep. Whoever finds it busy leaves a waiter, and
 * is called back when its turn has come to try again. Any thread may call these.
 *
 * Waiters get their turns in order, and newcomers do not overtake them, so neither readers nor
 * writers starve. A holder must not wait for anything. */
#pragma once

#include <pthread.h>

#include "base/list.h"

enum latch_mode {
    LATCH_SHARED,
    LATCH_EXCLUSIVE
};

struct latch {
    pthread_mutex_t lock;
    long holders; /* -1 while it is held exclusively */
    struct list waiters;
    size_t turns;   /* given and not yet ended */
    size_t writers; /* among the waiters and the turns */
};

struct latch_waiter {
    struct list link;
    enum latch_mode mode;
    enum {
        WAITER_NEW,
        WAITER_IN_LINE,
        WAITER_HAS_TURN,
        WAITER_WITHDRAWN
    } state;

    /* Called with no lock held. Somebody must then call latch_end_turn, and soon. */
    void (*woken)(struct latch_waiter *waiter);
};

void latch_init(struct latch *latch);
void latch_done(struct latch *latch);

/* One who `has_waited`, at this latch or another, yields only to the holders. */
MUST_USE bool latch_try(struct latch *latch, enum latch_mode mode, bool has_waited);
void latch_release(struct latch *latch);

/* Joins the line, at its head if `has_waited`. `woken` may be called before this returns. False if
 * the waiter has been withdrawn already. */
MUST_USE bool latch_enqueue(struct latch *latch, struct latch_waiter *waiter, bool has_waited);
void latch_end_turn(struct latch *latch, const struct latch_waiter *waiter);

/* True if the waiter was in line: it will then not be woken. */
MUST_USE bool latch_withdraw(struct latch *latch, struct latch_waiter *waiter);

/* Sleeps until it holds the latch. Only for threads that run no steps, such as an operator's. */
void latch_wait_for(struct latch *latch, enum latch_mode mode);
