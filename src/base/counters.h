/* What every cache counts. */
#pragma once

#include <stdint.h>

struct cache_stats {
    uint64_t entries, bytes, hits, misses, evictions;
};
