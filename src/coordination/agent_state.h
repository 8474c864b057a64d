/* The inside of agent.h. For this folder. */
#pragma once

#include "coordination/agent.h"

enum agent_goal {
    AGENT_LEAVES, /* no client needs it */
    AGENT_STAYS,
    AGENT_DROPS_OUT /* it stops although a client needs it */
};

struct agent {
    struct object object;
    struct coordination_settings *settings;
    struct task *task;
    Tensorflow__CoordinatedTask name;
    struct cancellation stopping;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct cluster_spec *cluster; /* the latest that has the leader in it */
    size_t notices;                     /* on their way */
    bool is_polling;

    struct timer timer;
    enum agent_goal goal;
    const struct agent_action
        *action; /* under way; one at a time, so the leader sees them in order */
    enum task_state state;
    struct status *error; /* the last, until something succeeds */
    bool must_reset;
    uint64_t leader_incarnation;
    int64_t register_deadline, backoff;
};

/* Sends a protobuf-c message to the leader. Not with the lock held. The agent must last until
 * `done`, and stopping it cancels the call. */
void agent_call(struct agent *agent, struct rpc_request request, const void *message);

/* Asks the leader to answer when a task fails, and clears `is_polling` afterwards. */
void agent_poll(struct agent *agent);
