#include "exec/parking.h"

#include "base/memory.h"
#include "base/timeline.h"
#include "resource/resource.h"

/* The more activations are stalled the less often they are tried, so that trying takes little of a
 * core.
 */
#define RETRY_INTERVAL (2 * MILLISECOND)
#define RETRY_INTERVAL_PER_TASK (30 * MICROSECOND)

struct stalls {
    pthread_mutex_t lock;
    struct list parked;
    size_t last_count;
    struct timers *timers;
    struct timer retry;
};

/* The activation holds one reference, and the hook another. */
struct parking {
    struct object object;
    struct parking_request request;
    struct latch_waiter waiter; /* its link serves among the stalls too */
    struct cancel_hook hook;
    struct blocked_kernel blocked;
};

static void wake(struct latch_waiter *waiter)
{
    const struct parking *parking = CONTAINER_OF(waiter, struct parking, waiter);

    parking->request.wake(parking->request.context);
}

static void retry(struct timer *timer)
{
    struct stalls *stalls = CONTAINER_OF(timer, struct stalls, retry);
    struct list due = LIST_INIT(due);
    size_t count = 0;

    pthread_mutex_lock(&stalls->lock);
    list_move_all(&due, &stalls->parked);
    LIST_EACH (waiter, &due, struct latch_waiter, link)
        count++;
    stalls->last_count = count;
    pthread_mutex_unlock(&stalls->lock);
    LIST_EACH (waiter, &due, struct latch_waiter, link)
        wake(waiter);
}

struct status *stalls_new(struct timers *timers, struct stalls **stalls)
{
    struct stalls *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->parked);
    new->timers = timers;
    timer_init(&new->retry, retry);
    *stalls = new;
    return NULL;
}

void stalls_free(struct stalls *stalls)
{
    if (stalls)
        pthread_mutex_destroy(&stalls->lock);
    mem_free(stalls);
}

/* It needs no hook, since the next attempt notices a cancellation. */
static void stall(struct stalls *stalls, struct parking *parking)
{
    pthread_mutex_lock(&stalls->lock);
    if (list_is_empty(&stalls->parked))
        timer_set(stalls->timers, &stalls->retry,
                  clock_now() + RETRY_INTERVAL +
                      (int64_t)stalls->last_count * RETRY_INTERVAL_PER_TASK);
    list_append(&stalls->parked, &parking->waiter.link);
    pthread_mutex_unlock(&stalls->lock);
}

static struct latch *latch_of(const struct parking *parking)
{
    return parking->request.obstacle.latch;
}

static void parking_destroy(void *self)
{
    object_unref(((struct parking *)self)->request.obstacle.resource);
    mem_free(self);
}

static void cancelled(struct cancel_hook *hook, UNUSED struct status *reason)
{
    struct parking *parking = CONTAINER_OF(hook, struct parking, hook);

    if (latch_withdraw(latch_of(parking), &parking->waiter))
        wake(&parking->waiter);
    object_unref(parking);
}

static struct status *add_hook(struct parking *parking)
{
    object_ref(parking);

    struct status *status = cancellation_add(parking->request.scope->cancellation, &parking->hook);
    if (status)
        object_unref(parking);
    return status;
}

struct status *parking_begin(const struct parking_request *request, struct parking **parking)
{
    struct parking *new = mem_alloc(sizeof *new);
    int64_t stalled_since = request->obstacle.stalled_since;

    if (!new) {
        object_unref(request->obstacle.resource);
        return status_no_memory();
    }
    *new = (struct parking){.request = *request,
                            .waiter = {.mode = request->obstacle.mode, .woken = wake},
                            .hook.cancelled = cancelled};
    object_init(&new->object, parking_destroy);

    struct status *status = latch_of(new) ? add_hook(new) : NULL;
    if (status) {
        object_unref(new);
        return status;
    }
    step_note_blocked(request->scope->step, &new->blocked, request->name,
                      stalled_since ? stalled_since : clock_now());
    *parking = new;
    if (!latch_of(new))
        stall(request->stalls, new);
    else if (!latch_enqueue(latch_of(new), &new->waiter, request->has_waited))
        wake(&new->waiter);
    return NULL;
}

int64_t parking_leave(struct parking *parking)
{
    const struct run_scope *scope = parking->request.scope;
    int64_t stalled_since = parking->request.obstacle.stalled_since;

    if (timeline_is_on())
        timeline_record(TIMELINE_WAIT, parking->request.name,
                        latch_of(parking) ? "waits for a resource" : "waits for memory",
                        parking->blocked.since);
    step_forget_blocked(scope->step, &parking->blocked);
    if (latch_of(parking) && cancellation_remove(scope->cancellation, &parking->hook))
        object_unref(parking);
    return stalled_since;
}

void parking_end(struct parking *parking)
{
    if (latch_of(parking))
        latch_end_turn(latch_of(parking), &parking->waiter);
    object_unref(parking);
}
