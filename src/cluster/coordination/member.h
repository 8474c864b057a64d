/* This task as a member of a coordinated cluster: it registers with the leader, sends heartbeats
 * and signs off, all in the background. A counted object. Any thread may call these. */
#pragma once

#include "cluster/coordination/settings.h"

struct member;

MUST_USE struct status *member_new(struct coordination_settings *settings, struct worker *worker,
                                   struct peers *peers, struct member **member);

/* Registers, unless it is registered and well. `cluster` may give the leader a new address. */
void member_join(struct member *member, const struct cluster_spec *cluster);

/* Signs off, because no client needs this task any more. */
void member_leave(struct member *member);

/* Signs off for good, with `patience` for the leader to hear of it. Not with a lock held. */
void member_stop(struct member *member, int64_t patience);

void member_announce_preemption(struct member *member);

/* Aborts the steps that wait for the task that has failed, or hold tensors for it. */
void member_take_error(struct member *member, const struct listed_task *failed);

/* As coordination_report, which it fills in but for the leader. */
MUST_USE struct status *member_report(struct member *member, struct arena *arena,
                                      struct coordination_report *report);
