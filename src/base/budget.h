/* The count of memory against server.memory_limit. Any thread may call these; none takes a lock. */
#pragma once

#include "base/status.h"

/* Counts memory that was allocated elsewhere against the limit. */
MUST_USE struct status *budget_charge(size_t size);
void budget_refund(size_t size);

/* Fails as budget_charge would, but charges nothing. */
MUST_USE struct status *budget_check(size_t size);

/* Whether `status` is, or quotes, the failure of a charge. */
bool budget_refused(const struct status *status);

/* The most that a large charge could be now. */
size_t budget_room(void);

/* That, less a reserve for running steps and for what is not counted: how much may go to what could
 * also wait or do without. */
size_t budget_spare(void);

/* These bracket work that holds memory and gives it back by itself, as a save does. While there is
 * any, whoever lacks room does well to wait. */
void budget_begin_loan(void);
void budget_end_loan(void);
bool budget_has_loans(void);

void budget_set_limit(size_t limit);

/* An exempt thread's allocations are counted but never refused. This is for serving operators, who
 * must be able to look at a full daemon and raise its limit. Returns what the thread was before. */
bool budget_set_exempt(bool is_exempt);

struct budget_usage {
    size_t used, peak, pooled, limit;
};

struct budget_usage budget_usage(void);
