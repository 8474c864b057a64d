/* Acts for this task as a member of a coordinated cluster: it registers with the leader, sends
 * heartbeats and signs off, all in the background. A counted object. Any thread may call these. */
#pragma once

#include "coordination/settings.h"

struct agent;

MUST_USE struct status *agent_new(struct coordination_settings *settings, struct task *task,
                                  struct agent **agent);

/* Registers, unless it is registered and well. `cluster` may give the leader a new address. */
void agent_join(struct agent *agent, const struct cluster_spec *cluster);

/* Goes on from the state that an image gave it. */
void agent_start(struct agent *agent);

/* Signs off, because no client needs this task any more. */
void agent_leave(struct agent *agent);

/* Signs off for good, with `patience` for the leader to hear of it. Not with a lock held. */
void agent_stop(struct agent *agent, int64_t patience);

void agent_announce_preemption(struct agent *agent);

/* Aborts the steps that wait for the task that has failed, or hold tensors for it. */
void agent_take_error(struct agent *agent, const struct listed_task *failed);

/* As coordination_report, which it fills in but for the leader. */
MUST_USE struct status *agent_report(struct agent *agent, struct arena *arena,
                                     struct coordination_report *report);
