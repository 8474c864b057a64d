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

/* Returns the pooled blocks that nobody has used since the last call to the system. */
void bulk_trim(void);

/* Counts memory that was allocated elsewhere against the limit. */
MUST_USE struct status *budget_charge(size_t size);
void budget_refund(size_t size);

void budget_set_limit(size_t limit);

/* From now on the calling thread's allocations are counted but never refused. For the threads that
 * serve operators, who must be able to look at a full daemon and raise its limit. */
void budget_exempt_thread(void);

struct budget_usage {
    size_t used, peak, pooled, limit;
};

struct budget_usage budget_usage(void);
