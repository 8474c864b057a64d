#include "master/device_set.h"

#include "proto/worker.pb-c.h"
#include "task/devices.h"

static bool passes(const struct device_set *set, const struct device_name *name)
{
    for (size_t i = 0; i < set->filter_count; i++)
        if (device_names_agree(&set->filters[i], name))
            return true;
    return !set->filter_count;
}

static struct device_name name_of(const struct cluster_task *task)
{
    return (struct device_name){.job = span_of(task->job), .task = task->index, .id = NAME_UNSET};
}

static struct status *add_task(struct arena *arena, struct device_set *set,
                               struct cluster_task task)
{
    struct task_devices *added = &set->tasks[set->task_count++];

    added->task = task;
    TRY(arena_new(&added->arena));
    return arena_adopt(arena, added->arena);
}

struct status *device_set_choose(struct arena *arena, const struct cluster_spec *cluster,
                                 struct cluster_task self, char *const *filters,
                                 size_t filter_count, struct device_set *set)
{
    *set = (struct device_set){.filter_count = filter_count};
    ARENA_TRY(arena, set->filters, filter_count);
    ARENA_TRY(arena, set->tasks, cluster->count + 1);
    for (size_t i = 0; i < filter_count; i++)
        if (!device_name_parse(span_of(filters[i]), &set->filters[i]))
            return invalid_argument("'%s' is not a device filter", filters[i]);

    TRY(add_task(arena, set, self));
    for (const struct cluster_task *task = cluster->tasks; task < cluster->tasks + cluster->count;
         task++) {
        struct device_name name = name_of(task);

        if (passes(set, &name) && !(task->index == self.index && string_equal(task->job, self.job)))
            TRY(add_task(arena, set, *task));
    }
    return NULL;
}

static struct status *take_devices(void *context, struct wire_reader reply)
{
    struct task_devices *task = context;
    Tensorflow__GetStatusResponse *response;

    TRY(message_decode(task->arena, &tensorflow__get_status_response__descriptor, reply,
                       &response));
    task->devices = response->device_attributes;
    task->device_count = response->n_device_attributes;
    return NULL;
}

void device_set_ask(struct device_set *set, struct call_group *group)
{
    for (size_t i = 1; i < set->task_count; i++)
        call_group_add(group,
                       &(struct worker_call){&set->tasks[i].task, WORKER_METHOD("GetStatus"),
                                             .is_patient = true, .answered = take_devices,
                                             .context = &set->tasks[i]},
                       &(struct wire_writer){0});
}

/* A task answers under the name that it was started with, which need not be the session's. */
static struct status *add_device(struct arena *arena, struct device_set *set,
                                 const struct task_devices *owner,
                                 Tensorflow__DeviceAttributes *device)
{
    struct device_name given, name = name_of(&owner->task);

    if (!device_name_parse(span_of(device->name), &given) || !given.type.size || given.id < 0)
        return failed_precondition("the task at %s has a device called '%s'", owner->task.address,
                                   device->name);
    device_name_complete(&name, &given);
    if (owner != set->tasks && !passes(set, &name))
        return NULL;
    device->name = arena_printf(arena, "/job:%s/replica:0/task:%d/device:%.*s:%d", owner->task.job,
                                owner->task.index, SPAN_ARGS(name.type), name.id);
    if (!device->name)
        return arena_failure(arena);
    set->devices[set->device_count] = (struct device_info){device->name, device->incarnation};
    set->attributes[set->device_count] = device;
    set->owners[set->device_count++] = owner;
    return NULL;
}

struct status *device_set_complete(struct arena *arena, const struct task *task,
                                   struct device_set *set)
{
    const struct task_devices *end = set->tasks + set->task_count;
    Tensorflow__DeviceAttributes *own;
    size_t most = 1;

    for (const struct task_devices *owner = set->tasks; owner < end; owner++)
        most += owner->device_count;
    ARENA_TRY(arena, set->devices, most);
    ARENA_TRY(arena, set->attributes, most);
    ARENA_TRY(arena, set->owners, most);
    ARENA_TRY(arena, own, 1);

    *own = device_attributes(task, task->device_name);
    TRY(add_device(arena, set, set->tasks, own));
    for (const struct task_devices *owner = set->tasks; owner < end; owner++)
        for (size_t i = 0; i < owner->device_count; i++)
            TRY(add_device(arena, set, owner, owner->devices[i]));
    return NULL;
}
