/* The record of tensors pulled from other tasks, which a master turns on while it traces a step.
 * Any thread may call these. Only the latest steps' records are kept. */
#pragma once

#include "base/wire.h"

struct transfer_log;

MUST_USE struct status *transfer_log_new(struct transfer_log **log);
void transfer_log_free(struct transfer_log *log);

/* It records while it has been enabled more often than disabled. */
void transfer_log_enable(struct transfer_log *log);
void transfer_log_disable(struct transfer_log *log);
bool transfer_log_is_enabled(const struct transfer_log *log);
void transfer_log_clear(struct transfer_log *log);

/* Times are on clock_wall's scale. */
void transfer_log_record(struct transfer_log *log, int64_t step_id, struct span key, size_t bytes,
                         int64_t start, int64_t end);

/* Moves a step's records to `step_stats` as the fields of a StepStats. False if it has none. */
bool transfer_log_take(struct transfer_log *log, int64_t step_id, struct wire_writer *step_stats);
