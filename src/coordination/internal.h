/* The inside of coordination.h. For this folder. */
#pragma once

#include "coordination/coordination.h"

struct coordination; /* the feature's state */
struct leader;

extern const struct rpc_service coordination_service;

/* A reference to the leader, or an error if this task is not it. */
MUST_USE struct status *coordination_leader(struct coordination *coordination,
                                            struct leader **leader);

/* The leader says that a task has failed: aborts the steps that wait for it. Borrows `error`. */
MUST_USE struct status *coordination_take_error(struct coordination *coordination, const char *job,
                                                int index, struct status *error);

/* As TensorFlow numbers them. */
enum task_state {
    TASK_DISCONNECTED = 2,
    TASK_CONNECTED = 3,
    TASK_FAILED = 4
};

struct listed_task {
    const char *job;
    int index;
    enum task_state state;
    struct status *error; /* if it has failed */
};

struct coordination_report {
    const struct cluster_task *leader; /* NULL if coordination has never been on */
    bool leads;
    struct listed_task self; /* as this task sees it */
    struct listed_task *tasks;
    size_t task_count;
};

/* Asks the leader for the tasks' states and waits a few seconds for them, so it is not for a
 * serving thread. The report belongs to `arena`; if the leader fails, it only lacks the tasks. */
MUST_USE struct status *coordination_report(const struct task *task, struct arena *arena,
                                            struct coordination_report *report);
