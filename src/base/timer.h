/* Callbacks at a later time, on one thread that sleeps in between. Any thread may call these.
 * Meant for tens of timers, not one per step. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/status.h"

struct timer {
    struct list link;
    int64_t when;
    void (*expired)(struct timer *timer); /* called with no lock held; it should be brief */
};

struct timers;

MUST_USE struct status *timers_new(struct timers **timers);

/* Waits for a callback that is running. Timers still set never expire. */
void timers_free(struct timers *timers);

void timer_init(struct timer *timer, void (*expired)(struct timer *timer));

/* `when` is on clock_now's scale. A timer that is set already is moved. */
void timer_set(struct timers *timers, struct timer *timer, int64_t when);

/* False if it was not set: its callback may then be running. */
bool timer_stop(struct timers *timers, struct timer *timer);

/* Also waits for a running callback, so the caller must hold no lock that the callback takes. */
void timer_stop_and_wait(struct timers *timers, struct timer *timer);
