/* GetAliveTasks: a barrier that waits only for the tasks that are connected, so that all of them
 * learn the same answer. Calls that list the same tasks belong together. */
#include "base/memory.h"
#include "coordination/leader_state.h"

#define ROLL_CALLS_MAX 256

struct roll_call {
    struct list link, waiters;
    unsigned char attendance[]; /* by position */
};

static void roll_call_free(struct leader *leader, struct roll_call *call)
{
    list_remove(&call->link);
    leader->roll_call_count--;
    bulk_free(call, sizeof *call + leader->task_count);
}

static bool is_complete(const struct leader *leader, const struct roll_call *call)
{
    for (size_t i = 0; i < leader->task_count; i++)
        if (call->attendance[i] == EXPECTED && leader->tasks[i].state == TASK_CONNECTED)
            return false;
    return true;
}

static struct status *list_alive(const struct leader *leader, const struct roll_call *call,
                                 struct cluster_spec **alive)
{
    struct text names = {0};

    for (size_t i = 0; i < leader->task_count; i++)
        if (call->attendance[i] == ARRIVED && leader->tasks[i].state == TASK_CONNECTED)
            text_append(&names, leader->tasks[i].name, sizeof(struct cluster_task));

    struct status *status = text_status(&names);
    if (!status)
        status = cluster_spec_new((const void *)names.data,
                                  names.size / sizeof(struct cluster_task), alive);
    text_done(&names);
    return status;
}

static void end_if_complete(struct leader *leader, struct roll_call *call)
{
    struct cluster_spec *alive = NULL;

    if (!is_complete(leader, call))
        return;

    struct status *status = list_alive(leader, call, &alive);
    LIST_EACH (waiter, &call->waiters, struct waiter, link)
        waiter->alive = object_ref(alive);
    waiters_answer(leader, &call->waiters, status);
    object_unref(status);
    object_unref(alive);
    roll_call_free(leader, call);
}

void roll_calls_check(struct leader *leader)
{
    LIST_EACH (call, &leader->roll_calls, struct roll_call, link)
        end_if_complete(leader, call);
}

void roll_calls_fail(struct leader *leader, struct status *status)
{
    LIST_EACH (call, &leader->roll_calls, struct roll_call, link) {
        waiters_answer(leader, &call->waiters, status);
        roll_call_free(leader, call);
    }
}

/* A task that is not in the cluster is not alive, and so is left out. */
static struct status *roll_call_new(struct leader *leader, task_name *const *names, size_t count,
                                    struct roll_call **call)
{
    size_t size = sizeof(struct roll_call) + leader->task_count;
    void *block;

    TRY(bulk_alloc(size, &block));
    struct roll_call *new = memset(block, 0, size);
    list_init(&new->waiters);
    list_append(&leader->roll_calls, &new->link);
    leader->roll_call_count++;
    for (size_t i = 0; i < count; i++) {
        size_t position = roster_position(leader, names[i]);

        if (position != NO_TASK)
            new->attendance[position] = EXPECTED;
    }
    *call = new;
    return NULL;
}

/* The oldest that lists the same tasks, which may be `call` itself. */
static struct roll_call *first_like(const struct leader *leader, struct roll_call *call)
{
    LIST_EACH (other, &leader->roll_calls, struct roll_call, link) {
        size_t same = 0;

        while (same < leader->task_count &&
               (other->attendance[same] == NOT_INVITED) == (call->attendance[same] == NOT_INVITED))
            same++;
        if (same == leader->task_count)
            return other;
    }
    return call;
}

static struct status *answer_roll(struct leader *leader,
                                  const Tensorflow__GetAliveTasksRequest *request,
                                  struct waiter *waiter)
{
    struct roll_call *new;
    struct task *task;

    TRY(roster_find(leader, request->requesting_task, &task));
    TRY(roll_call_new(leader, request->tasks, request->n_tasks, &new));

    struct roll_call *call = first_like(leader, new);
    unsigned char *attendance = &call->attendance[task - leader->tasks];
    struct status *refusal = NULL;
    if (*attendance == NOT_INVITED)
        refusal = invalid_argument(TASK_FORMAT " is not among the tasks that it asks about",
                                   TASK_ARGS(task));
    else if (call == new && leader->roll_call_count > ROLL_CALLS_MAX)
        refusal = status_new(STATUS_RESOURCE_EXHAUSTED,
                             "%d groups of tasks are waiting to learn who is alive, the limit",
                             ROLL_CALLS_MAX);
    if (refusal || call != new)
        roll_call_free(leader, new);
    TRY(refusal);

    *attendance = ARRIVED;
    waiter_park(leader, &call->waiters, waiter);
    if (waiter->is_parked)
        end_if_complete(leader, call);
    return NULL;
}

void leader_call_roll(struct leader *leader, const Tensorflow__GetAliveTasksRequest *request,
                      struct waiter *waiter)
{
    leader_lock(leader);
    struct status *status = answer_roll(leader, request, waiter);
    if (status)
        waiter_answer(leader, waiter, status);
    leader_unlock(leader);
}
