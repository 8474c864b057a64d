/* Resources at which ops wait their turn without holding a thread: queues, accumulators, mutexes.
 * Any thread may call these.
 *
 * A wait ends when its rules say so, when its step is cancelled, or when the resource is deleted.
 * For the last, waiters keep only the resource's memory alive and not the resource itself. Those
 * woken by another op go on in the compute pool, so waking is safe under any lock. */
#pragma once

#include "exec/kernel_resource.h"

/* Each line is served strictly in order of arrival. */
enum line {
    LINE_GIVERS,
    LINE_TAKERS,
    LINE_COUNT
};

/* The start of such a resource. */
struct waitable {
    struct resource resource;
    struct object memory; /* counts the resource itself, and whatever may outlast it */
    void (*free)(struct waitable *waitable);
    pthread_mutex_t lock; /* guards the rest of the resource too */
    struct list lines[LINE_COUNT];
};

struct waiter;

/* These are called with the lock held. */
struct wait_rules {
    enum line line;
    size_t size; /* of the struct that starts with the waiter */

    /* For the first in line: KERNEL_PENDING to go on waiting, NULL if it could complete, or its
     * failure. It may do a part of its work that `withdraw` can undo, and then sets `progress`. */
    struct status *(*advance)(struct waiter *waiter, bool *progress);
    /* The wait can no longer be cancelled: does what cannot be undone. */
    struct status *(*complete)(struct waiter *waiter);
    void (*withdraw)(struct waiter *waiter); /* optional */

    void (*done)(struct waiter *waiter); /* optional, and without the lock: frees what it holds */
};

struct waiter {
    struct object object; /* the call holds it */
    const struct wait_rules *rules;
    struct kernel_call *call;
    struct waitable *waitable;

    /* The rest is private. */
    bool holds_resource;
    struct list link;
    struct cancel_hook hook;
    struct job resumption;
    struct status *outcome;
};

void waitable_init(struct waitable *waitable, const struct resource_type *type,
                   void (*free)(struct waitable *waitable));

/* Unlocking serves whoever no longer has to wait. */
void waitable_lock(struct waitable *waitable);
void waitable_unlock(struct waitable *waitable);

/* For the op that makes a resource: outputs `handle`, or a new one if that is NULL, and stores at
 * `waitable` its resource, made if need be. The call keeps the reference. */
MUST_USE struct status *waitable_provide(struct kernel_call *call, const struct tensor *handle,
                                         const struct resource_type *type,
                                         resource_create_fn *create, void *waitable);

/* Stores at `waiter` one for the resource of the first input, zeroed past its start. `create` is
 * as for resource_open, and is given the call. */
MUST_USE struct status *waiter_new(struct kernel_call *call, const struct resource_type *type,
                                   resource_create_fn *create, const struct wait_rules *rules,
                                   void *waiter);

/* Joins the line. The kernel returns what this does, and touches neither call nor waiter again. */
MUST_USE struct status *waiter_wait(struct waiter *waiter);
