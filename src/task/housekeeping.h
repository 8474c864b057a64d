/* The task's one round of expiry: it drops what vanished clients left, and gives unused memory
 * back. That happens at intervals, and when it is asked for. It also has the peers probed. Any
 * thread may call these. */
#pragma once

#include "task/task.h"

/* With a `probe_interval` of 0, peers are not probed. */
MUST_USE struct status *housekeeping_new(struct task *task, int64_t probe_interval,
                                         struct housekeeping **housekeeping);

/* Sets server.expire_after. The first call starts the rounds. */
void housekeeping_configure(struct housekeeping *housekeeping, int64_t expire_after);

/* Has a round begin no later than `when`, or in a moment. */
void housekeeping_by(struct housekeeping *housekeeping, int64_t when);
void housekeeping_soon(struct housekeeping *housekeeping);

/* Waits for a round that is under way, so the clients must have been stopped. Then it can be freed.
 */
void housekeeping_stop(struct housekeeping *housekeeping);
void housekeeping_free(struct housekeeping *housekeeping);
