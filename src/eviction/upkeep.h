/* What a table's rule asks of the evictor next. For its thread alone. */
#pragma once

#include "base/clock.h"
#include "eviction/round.h"

#define UPKEEP_TICK (250 * MILLISECOND)

/* In order of urgency. */
enum progress {
    PROGRESS_DONE,
    PROGRESS_BLOCKED, /* for lack of memory */
    PROGRESS_MORE
};

/* Does one round at most. `is_tick` is set once in each UPKEEP_TICK. */
enum progress upkeep_tend(const struct herd *herd, struct mutable_table *table, bool is_tick);
