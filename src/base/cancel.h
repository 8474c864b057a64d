/* Cancellation: whatever waits on behalf of a step or a call registers a hook here. Any thread may
 * call these.
 *
 * A wait ends in exactly one way. Whoever wants to complete it first removes its hook: if that
 * succeeds the wait is theirs to finish, and if it fails the hook has been or is about to be
 * called, and finishes it. Hooks are called with no lock held, so adding and removing are safe
 * under the waiter's own lock. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/status.h"

struct cancel_hook {
    struct list link;
    void (*cancelled)(struct cancel_hook *hook, struct status *reason); /* borrows `reason` */
};

struct cancellation {
    pthread_mutex_t lock;
    struct list hooks;
    struct status *_Atomic reason;
};

void cancellation_init(struct cancellation *cancellation);
void cancellation_done(struct cancellation *cancellation);

/* Borrows `reason`. Only the first call has an effect, and it returns true. The caller must keep
 * `cancellation` alive meanwhile. */
bool cancellation_cancel(struct cancellation *cancellation, struct status *reason);

/* Borrowed; NULL while not cancelled. */
static inline struct status *cancellation_reason(const struct cancellation *cancellation)
{
    return cancellation->reason;
}

/* If already cancelled, adds nothing and returns the reason. */
MUST_USE struct status *cancellation_add(struct cancellation *cancellation,
                                         struct cancel_hook *hook);
MUST_USE bool cancellation_remove(struct cancellation *cancellation, struct cancel_hook *hook);

/* Passes one cancellation on to another, until it is removed. It starts zeroed. */
struct relay {
    struct cancellation *target;
    const void *owner; /* a counted object that keeps the relay and its target; held meanwhile */

    /* Optional: is called instead of cancelling a target. Borrows `reason`. */
    void (*pass_on)(void *owner, struct status *reason);

    /* Its own. */
    struct cancel_hook hook;
    struct cancellation *source;
};

/* As cancellation_add. Removing one that was not added is harmless. */
MUST_USE struct status *relay_add(struct relay *relay, struct cancellation *source);
void relay_remove(struct relay *relay);
