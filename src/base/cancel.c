#include "base/cancel.h"

#include <assert.h>

void cancellation_init(struct cancellation *cancellation)
{
    pthread_mutex_init(&cancellation->lock, NULL);
    list_init(&cancellation->hooks);
    atomic_init(&cancellation->reason, NULL);
}

void cancellation_done(struct cancellation *cancellation)
{
    assert(list_is_empty(&cancellation->hooks));
    object_unref(cancellation->reason);
    pthread_mutex_destroy(&cancellation->lock);
}

bool cancellation_cancel(struct cancellation *cancellation, struct status *reason)
{
    struct list hooks = LIST_INIT(hooks);

    pthread_mutex_lock(&cancellation->lock);
    bool first = !cancellation->reason;
    if (first) {
        cancellation->reason = object_ref(reason);
        list_move_all(&hooks, &cancellation->hooks);
    }
    pthread_mutex_unlock(&cancellation->lock);

    LIST_EACH (hook, &hooks, struct cancel_hook, link)
        hook->cancelled(hook, reason);
    return first;
}

struct status *cancellation_add(struct cancellation *cancellation, struct cancel_hook *hook)
{
    pthread_mutex_lock(&cancellation->lock);
    struct status *reason = object_ref(cancellation->reason);
    if (!reason)
        list_append(&cancellation->hooks, &hook->link);
    pthread_mutex_unlock(&cancellation->lock);
    return reason;
}

bool cancellation_remove(struct cancellation *cancellation, struct cancel_hook *hook)
{
    pthread_mutex_lock(&cancellation->lock);
    bool removed = !cancellation->reason;
    if (removed)
        list_remove(&hook->link);
    pthread_mutex_unlock(&cancellation->lock);
    return removed;
}

static void relay_fire(struct cancel_hook *hook, struct status *reason)
{
    struct relay *relay = CONTAINER_OF(hook, struct relay, hook);

    if (relay->pass_on)
        relay->pass_on((void *)relay->owner, reason);
    else
        cancellation_cancel(relay->target, reason);
    object_unref(relay->owner);
}

struct status *relay_add(struct relay *relay, struct cancellation *source)
{
    relay->hook.cancelled = relay_fire;
    relay->source = source;
    object_ref(relay->owner);

    struct status *reason = cancellation_add(source, &relay->hook);
    if (reason)
        object_unref(relay->owner);
    return reason;
}

/* Removing from a source that has been cancelled fails, so one that was refused stays out. */
void relay_remove(struct relay *relay)
{
    if (relay->source && cancellation_remove(relay->source, &relay->hook))
        object_unref(relay->owner);
}
