/* A member that waits to receive has a call open, which fails if its peer dies. One that waits for
 * a buffer to be taken, or for a broadcast's source, has none; so it asks after its peers. */
#include "collectives/internal.h"

#define PROBE_INTERVAL SECOND

static void probed(void *context, struct status *status, struct wire_reader reply)
{
    struct operation *operation = context;
    const struct member *suspect = operation->suspect;
    bool is_same;

    if (!status && !(status = peer_has_incarnation(reply, suspect->incarnation, &is_same)) &&
        !is_same)
        status = failed_precondition("%s has restarted during a collective", suspect->device);

    /* A member that has done its part meanwhile is free to go. */
    if (operation->awaited ? operation->awaited->is_on_offer : !operation->has_agreed)
        operation_fail(operation, status);
    else
        object_unref(status);
    operation->is_probing = false;
    object_unref(operation);
}

/* Takes those that it waits for in turn. False if there is none. */
static bool choose_suspect(struct operation *operation)
{
    const struct group *group = operation->group;
    size_t count = operation->transfer_count;

    if (group && !operation->has_agreed && group->size > 1) {
        int distance = 1 + (int)(operation->probe_count++ % (size_t)(group->size - 1));

        operation->suspect = &group->members[(operation->rank + distance) % group->size];
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        operation->awaited = &operation->transfers[operation->probe_count++ % count];
        if (operation->awaited->is_on_offer) {
            operation->suspect = &operation->group->members[operation->awaited->move->peer];
            return true;
        }
    }
    return false;
}

static void probe(struct operation *operation)
{
    const struct cluster_task *task;

    if (operation->is_probing || !choose_suspect(operation))
        return;

    struct status *status = find_member_task(operation, operation->suspect, &task);
    if (status) {
        operation_fail(operation, status);
        return;
    }
    operation->is_probing = true;
    peers_send(operation->collectives->task->peers, task,
               &(struct rpc_request){.path = WORKER_METHOD("GetStatus"),
                                     .cancellation = &operation->cancellation,
                                     .done = probed,
                                     .context = object_ref(operation)},
               &(struct wire_writer){0});
}

static struct status *timed_out(const struct operation *operation)
{
    const struct collective *collective = operation->collective;

    return status_new(STATUS_DEADLINE_EXCEEDED,
                      "collective %d of group %d has timed out after %g s, waiting for %s",
                      collective->instance_key, collective->group_key,
                      clock_seconds(collective->timeout),
                      !operation->group       ? "the group to be full"
                      : operation->has_agreed ? "the other members"
                                              : "the leader or the source");
}

static void set_timer(struct operation *operation)
{
    int64_t next_probe = clock_now() + PROBE_INTERVAL;

    timer_set(operation->collectives->task->timers, &operation->timer,
              MIN(next_probe, operation->deadline));
}

/* The operation cannot end on another thread meanwhile, since watch_stop waits for this. */
static void look(struct timer *timer)
{
    struct operation *operation = object_ref(CONTAINER_OF(timer, struct operation, timer));

    if (clock_now() >= operation->deadline) {
        operation_fail(operation, timed_out(operation));
    } else {
        set_timer(operation);
        probe(operation);
    }
    object_unref(operation);
}

void watch_start(struct operation *operation)
{
    int64_t timeout = operation->collective->timeout;

    operation->deadline = timeout ? clock_now() + timeout : NEVER;
    timer_init(&operation->timer, look);
    set_timer(operation);
}

void watch_stop(struct operation *operation)
{
    timer_stop_and_wait(operation->collectives->task->timers, &operation->timer);
}
