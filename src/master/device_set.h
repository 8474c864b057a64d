/* The tasks that a session works with, and their devices. It lives in an arena, and once complete
 * it does not change, so any thread may read it. */
#pragma once

#include "graph/names.h"
#include "graph/place.h"
#include "master/call_group.h"

struct roster_task {
    struct cluster_task task;
    struct arena *arena; /* its own, since the tasks' answers come side by side */
    Tensorflow__DeviceAttributes **devices;
    size_t device_count;
};

struct roster {
    struct roster_task *tasks; /* this one first */
    size_t task_count;
    struct device_name *filters;
    size_t filter_count;

    /* Once complete. This task's device is the first. */
    struct device *devices;
    Tensorflow__DeviceAttributes **attributes;
    const struct roster_task **owners;
    size_t device_count;
};

/* Picks this task, known as `self`, and those of `cluster` that pass any of the filters, or all if
 * there are none. The cluster must last as long as the arena. */
MUST_USE struct status *roster_choose(struct arena *arena, const struct cluster_spec *cluster,
                                      struct cluster_task self, char *const *filters,
                                      size_t filter_count, struct roster *roster);

/* Adds calls for the devices to the operation's round. After it, roster_complete. */
void roster_ask(struct roster *roster, struct operation *operation);
MUST_USE struct status *roster_complete(struct arena *arena, const struct worker *worker,
                                        struct roster *roster);
