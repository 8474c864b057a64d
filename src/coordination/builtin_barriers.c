/* The occasions on which all tasks meet: registering together, exchanging their devices, and
 * signing off together. */
#include "coordination/leader_state.h"

#define DEVICES_TIMEOUT (60 * MINUTE)
#define DEVICES_SIZE_MAX (64 * MIB)

static struct status *begin(struct leader *leader, enum builtin_barrier which)
{
    const struct coordination_settings *settings = leader->settings;
    struct barrier **barrier = &leader->builtin[which];

    switch (which) {
    case BUILTIN_REGISTRATION:
        return barrier_new_private(leader, "RegisterTask", settings->register_timeout, true,
                                   barrier);
    case BUILTIN_DEVICES:
        return barrier_new_private(leader, "WaitForAllTasks", DEVICES_TIMEOUT, true, barrier);
    default:
        return barrier_new_private(leader, "ShutdownTask", settings->shutdown_timeout, false,
                                   barrier);
    }
}

void builtin_barrier_arrive(struct leader *leader, enum builtin_barrier which,
                            const struct task_record *task, struct waiter *waiter)
{
    struct status *status = leader->builtin[which] ? NULL : begin(leader, which);

    if (status)
        waiter_answer(leader, waiter, status);
    else
        barrier_arrive(leader, leader->builtin[which], (size_t)(task - leader->tasks), waiter);
}

static void fail_all(struct leader *leader, struct status *error)
{
    for (size_t i = 0; i < leader->task_count; i++)
        task_record_fail(leader, &leader->tasks[i], error);
}

static void conclude_registration(struct leader *leader, const struct barrier *barrier)
{
    if (barrier->result) {
        struct status *error = status_new(STATUS_INTERNAL, "the cluster did not register: %s",
                                          barrier->result->message);

        fail_all(leader, error);
        object_unref(error);
        return;
    }
    for (size_t i = 0; i < leader->task_count; i++)
        task_record_connect(leader, &leader->tasks[i]);
}

static void conclude_shutdown(struct leader *leader, const struct barrier *barrier)
{
    for (size_t i = 0; i < leader->task_count; i++) {
        if (!barrier->result && barrier->attendance[i] == ARRIVED) {
            object_unref(task_record_disconnect(leader, &leader->tasks[i]));
        } else if (barrier->attendance[i] == EXPECTED) {
            task_states_spread(leader, &leader->tasks[i], barrier->result, false);
            break;
        }
    }
    if (barrier->result)
        fail_all(leader, barrier->result);
}

static bool has_just_ended(struct leader *leader, enum builtin_barrier which)
{
    const struct barrier *barrier = leader->builtin[which];

    if (!barrier || !barrier->has_ended || leader->is_concluded[which])
        return false;
    leader->is_concluded[which] = true;
    return true;
}

/* Concluding changes tasks' states and so ends further barriers, which is why it is not done from
 * the loop that ended this one. */
void builtin_barriers_conclude(struct leader *leader)
{
    for (;;) {
        if (has_just_ended(leader, BUILTIN_REGISTRATION))
            conclude_registration(leader, leader->builtin[BUILTIN_REGISTRATION]);
        else if (has_just_ended(leader, BUILTIN_SHUTDOWN))
            conclude_shutdown(leader, leader->builtin[BUILTIN_SHUTDOWN]);
        else
            return;
    }
}

/* Serialized messages merge by being joined. */
static struct status *merge_devices(struct leader *leader)
{
    char *room;

    TRY(record_new(span_of(""), leader->devices_size, &room, &leader->devices));
    for (struct task_record *task = leader->tasks; task < leader->tasks + leader->task_count;
         task++) {
        room = mempcpy(room, buffer_string(&task->devices), task->devices.size);
        buffer_done(&task->devices);
    }
    return NULL;
}

/* What a task brings first stands. */
static struct status *keep_devices(struct leader *leader, struct task_record *task,
                                   struct span devices)
{
    if (task->has_brought_devices)
        return NULL;
    if (devices.size > DEVICES_SIZE_MAX - leader->devices_size)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "the cluster's devices take over %zu MiB",
                          DEVICES_SIZE_MAX / MIB);
    buffer_append(&task->devices, devices.data, devices.size);

    struct status *status = buffer_status(&task->devices);
    if (status)
        buffer_done(&task->devices);
    TRY(status);
    task->has_brought_devices = true;
    leader->devices_size += devices.size;
    return NULL;
}

void leader_exchange_devices(struct leader *leader, const task_name *name, struct span devices,
                             struct waiter *waiter)
{
    struct task_record *task;

    leader_lock(leader);
    struct status *status = task_record_find(leader, name, &task);
    if (status || (status = keep_devices(leader, task, devices)))
        waiter_answer(leader, waiter, status);
    else
        builtin_barrier_arrive(leader, BUILTIN_DEVICES, task, waiter);
    leader_unlock(leader);
}

struct status *leader_devices(struct leader *leader, struct record **devices)
{
    leader_lock(leader);
    struct status *status = leader->devices ? NULL : merge_devices(leader);
    if (!status)
        *devices = object_ref(leader->devices);
    leader_unlock(leader);
    return status;
}
