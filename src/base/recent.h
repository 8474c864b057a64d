/* A set of 64-bit ids that remembers the last so many. It takes no locks. */
#pragma once

#include "base/status.h"

struct recent {
    uint64_t *ids;     /* a ring, in order of arrival */
    uint64_t *buckets; /* each an id, or 0 */
    size_t capacity, count, next, mask;
    bool has_zero;
};

MUST_USE struct status *recent_init(struct recent *recent, size_t capacity);
void recent_done(struct recent *recent);

bool recent_has(const struct recent *recent, uint64_t id);

/* False if it was there already. */
bool recent_add(struct recent *recent, uint64_t id);

/* The oldest has the index 0. */
static inline uint64_t recent_at(const struct recent *recent, size_t index)
{
    return recent
        ->ids[(recent->next + recent->capacity - recent->count + index) % recent->capacity];
}
