/* Memory that is freed all at once, when the arena's last reference goes. It counts against the
 * memory limit. One thread at a time may allocate. */
#pragma once

#include "base/buffer.h"

struct arena; /* a counted object */

MUST_USE struct status *arena_new(struct arena **arena);

/* Zeroed, and aligned for any type. These return NULL on failure, and arena_failure says why. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
char *arena_string(struct arena *arena, struct span span);
PRINTF_LIKE(2, 3) char *arena_printf(struct arena *arena, const char *format, ...);

/* As arena_alloc, but not zeroed. */
void *arena_reserve(struct arena *arena, size_t size);

/* Moves an array that was built in `items` to the arena, and stores its address at `array`. */
MUST_USE struct status *arena_take_array(struct arena *arena, struct buffer *items,
                                         size_t item_size, void *array, size_t *count);

NEVER_NULL MUST_USE struct status *arena_failure(const struct arena *arena);

/* Consumes a reference to a counted object, even on failure, and drops it with the arena. */
MUST_USE struct status *arena_adopt(struct arena *arena, const void *counted);

/* Points `pointer` at `count` zeroed elements, or returns the failure from the calling function. */
#define ARENA_TRY(arena, pointer, count)                                                           \
    do {                                                                                           \
        if (!((pointer) = arena_alloc(arena, count, sizeof *(pointer))))                           \
            return arena_failure(arena);                                                           \
    } while (0)
