/* The tasks that a session works with, and their devices. It lives in an arena, and once complete
 * it does not change, so any thread may read it. */
#pragma once

#include "graph/names.h"
#include "graph/place.h"
#include "master/call_group.h"

struct task_devices {
    struct cluster_task task;
    struct arena *arena; /* its own, since the tasks' answers come side by side */
    Tensorflow__DeviceAttributes **devices;
    size_t device_count;
};

struct device_set {
    struct task_devices *tasks; /* this one first */
    size_t task_count;
    struct device_name *filters;
    size_t filter_count;

    /* Once complete. This task's device is the first. */
    struct device_info *devices;
    Tensorflow__DeviceAttributes **attributes;
    const struct task_devices **owners;
    size_t device_count;
};

/* Picks this task, known as `self`, and those of `cluster` that pass any of the filters, or all if
 * there are none. The cluster must last as long as the arena. */
MUST_USE struct status *device_set_choose(struct arena *arena, const struct cluster_spec *cluster,
                                          struct cluster_task self, char *const *filters,
                                          size_t filter_count, struct device_set *set);

/* Adds calls for the devices to the group's round. After it, device_set_complete. */
void device_set_ask(struct device_set *set, struct call_group *group);
MUST_USE struct status *device_set_complete(struct arena *arena, const struct task *task,
                                            struct device_set *set);
