/* Snapshots as the daemon takes them, and what it says about them. Not for threads that run steps.
 */
#pragma once

#include "task/snapshot.h"
#include "task/task.h"

/* `tensorworkerctl snapshot`. */
MUST_USE struct status *daemon_export_snapshot(struct task *task, const char *prefix,
                                               const struct cancellation *cancellation,
                                               struct snapshot_summary *summary);

/* For drain.snapshot. They do nothing if `folder` is NULL. */
MUST_USE struct status *daemon_probe_snapshot(const char *folder);
MUST_USE struct status *daemon_load_snapshot(struct task *task, const char *folder);
MUST_USE struct status *daemon_store_snapshot(struct task *task, const char *folder);

/* What `tensorworkerctl snapshot` cannot hold, for messages. */
#define SNAPSHOT_LEAVES_OUT                                                                        \
    "TensorFlow 2's variables, isolated sessions, static tables, queues and accumulators"
