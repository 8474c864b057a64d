/* Where an activation stays while its kernel waits for a latch or for memory. For this folder, but
 * that the owner of the pools makes the stalls. Any thread may call these. */
#pragma once

#include "base/timer.h"
#include "exec/run.h"

/* The activations that wait for memory. Nothing announces that some has come free, so they are all
 * tried again now and then. */
struct stalls;

MUST_USE struct status *stalls_new(struct timers *timers, struct stalls **stalls);

/* After the timers have stopped. */
void stalls_free(struct stalls *stalls);

struct parking_request {
    struct obstacle obstacle; /* its reference is consumed */
    const struct run_scope *scope;
    struct stalls *stalls;
    const char *name; /* the node's */
    bool has_waited;

    /* Called once, with no lock held, possibly before parking_begin returns. */
    void (*wake)(void *context);
    void *context;
};

struct parking;

/* Sets `parking` before the activation can be woken. After a failure it will not be. */
MUST_USE struct status *parking_begin(const struct parking_request *request,
                                      struct parking **parking);

/* These bracket the activation's next attempt. The first returns the obstacle's `stalled_since`. */
int64_t parking_leave(struct parking *parking);
void parking_end(struct parking *parking);
