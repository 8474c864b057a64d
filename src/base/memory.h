/* Every allocation goes through here, from any thread, and every one may fail.
 *
 * mem_* is for bookkeeping. bulk_* is for whatever a client sizes: it counts against the
 * process's memory limit, and large blocks are pooled so that a steady step takes no page faults.
 */
#pragma once

#include "base/status.h"

void *mem_alloc(size_t size);
void *mem_zalloc(size_t count, size_t size);
void *mem_resize(void *block, size_t count, size_t size);
char *mem_strdup(const char *string);
void mem_free(void *block);

/* For tests: the allocation after `count` more fails, once. A negative count disarms it.
 * Returns whether the failure armed before was still to come. */
bool mem_fail_after(long count);

/* An uninitialised block, aligned for any dtype. It must be freed with the size it was given. */
MUST_USE struct status *bulk_alloc(size_t size, void **block);
void bulk_free(void *block, size_t size);

/* Makes a block larger without holding it twice. It may move; on failure it is as it was. */
MUST_USE struct status *bulk_grow(void **block, size_t size, size_t new_size);

/* Gives back the end of a block, likewise. */
MUST_USE struct status *bulk_shrink(void **block, size_t size, size_t new_size);

/* Returns the pooled blocks that nobody has used since the last call to the system. */
void bulk_trim(void);

/* Returns them all. */
void bulk_release(void);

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
