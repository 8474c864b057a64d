/* A set of 64-bit ids that remembers the last so many. It takes no locks. */
#pragma once

#include "base/status.h"

struct recent {
    uint64_t *ids;     /* a ring, in order of arrival */
    uint32_t *buckets; /* each 0, or 1 + a place in the ring */
    size_t capacity, mask, next;
};

MUST_USE struct status *recent_init(struct recent *recent, size_t capacity);
void recent_done(struct recent *recent);

bool recent_has(const struct recent *recent, uint64_t id);

/* False if it was there already. */
bool recent_add(struct recent *recent, uint64_t id);
