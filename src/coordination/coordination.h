/* This task's part in TensorFlow's coordination service: always a member, and sometimes also the
 * leader. It is off until a client's configuration asks for it. Any thread may call these. */
#pragma once

#include "task/core.h"
#include "transport/peers.h"

struct coordination;
struct leader;

MUST_USE struct status *coordination_new(struct worker *worker, struct peers *peers,
                                         struct coordination **coordination);

/* Tells the leader that this task is going, which may take a second, and then ends every call that
 * waits here. Before the RPC server stops, and not on one of its threads. */
void coordination_stop(struct coordination *coordination);

/* Enrolments may outlive it. */
void coordination_free(struct coordination *coordination);

/* Nothing here is needed after the call that takes it. */
struct coordination_request {
    struct span config;                 /* a serialized ConfigProto */
    const struct cluster_spec *cluster; /* the context's or the session's */
    const char *job;                    /* with `index`, this task's name in that cluster */
    int index;
    bool is_master; /* a session's master leads whatever `config` says, and does not register */
};

/* A counted object that an eager context or a master's session holds for as long as it lives. When
 * the last one goes, the task signs off. */
struct enrolment;

/* Turns coordination on if the configuration asks for it, and otherwise sets `enrolment` to NULL.
 * It does not wait: registering goes on in the background, and starts afresh if it had failed.
 * While any enrolment is held, the configuration of the first stays in force. */
MUST_USE struct status *coordination_enrol(struct coordination *coordination,
                                           const struct coordination_request *request,
                                           struct enrolment **enrolment);

/* Whether an enrolment is held. */
bool coordination_is_on(struct coordination *coordination);

/* Starts to publish TensorFlow's preemption notice. False if coordination is off. */
bool coordination_announce_preemption(struct coordination *coordination);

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
MUST_USE struct status *coordination_report(struct coordination *coordination, struct arena *arena,
                                            struct coordination_report *report);
