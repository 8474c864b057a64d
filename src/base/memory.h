/* Every allocation goes through here, from any thread, and every one may fail.
 *
 * mem_* is for bookkeeping. bulk_* is for whatever a client sizes: it counts against the
 * process's memory limit, and large blocks are pooled so that a steady step takes no page faults.
 */
#pragma once

#include "base/budget.h"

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

/* Returns those for which the limit leaves no room. */
void bulk_fit(void);

size_t bulk_pooled(void);
