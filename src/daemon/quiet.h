/* Bringing a task to rest without failing a call: steps under way finish, and new ones are held.
 * One thread at a time may call these. */
#pragma once

#include "task/task.h"

/* How often to call quiet_try. */
#define QUIET_POLL_INTERVAL MILLISECOND

/* Visits the task's server, and those of its features. */
#define EACH_SERVER(server, task)                                                                  \
    for (struct rpc_server *server = (task)->rpc; server; server = server_after(task, server))
struct rpc_server *server_after(const struct task *task, const struct rpc_server *server);

/* Says which calls make up steps. Before task_start. */
void quiet_set_rules(struct task *task);

/* Holds new steps from now on. True once none is under way, and it then stays so. */
bool quiet_try(struct task *task);

/* How many steps quiet_try is waiting for. */
size_t quiet_steps_left(struct task *task);

/* A DEADLINE_EXCEEDED that names what it is waiting for. */
NEVER_NULL MUST_USE struct status *quiet_timed_out(struct task *task, int64_t timeout);

/* Serves what was held. */
void quiet_end(struct task *task);

/* For a restart. A frozen task holds every call, and changes nothing of its own accord. The first
 * is as quiet_try; the second is for a task that has had no call yet. */
bool quiet_try_freezing(struct task *task);
void quiet_freeze_unstarted(struct task *task);

/* Undoes those, as far as they have got. */
void quiet_thaw(struct task *task, bool stays_paused);
