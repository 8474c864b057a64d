/* Counters, from which `stats`, `top` and the metrics are made. A counter's key is its name in
 * JSON, and its metric is tensorworker_PREFIXKEY, with _total unless it is a gauge. Both are
 * promised to scripts. */
#pragma once

#include "base/macros.h"

enum counter_kind {
    GAUGE,
    TOTAL
};

struct counter {
    const char *key;
    size_t offset; /* of a uint64_t, in whatever its table describes */
    enum counter_kind kind;
    const char *help;
};

struct counter_table {
    const char *prefix;
    const struct counter *rows;
    size_t count;
};

static inline uint64_t counter_value(const struct counter *counter, const void *counts)
{
    return *(const uint64_t *)(const void *)((const char *)counts + counter->offset);
}

/* What every cache counts. */
struct cache_stats {
    uint64_t entries, bytes, hits, misses, evictions;
};
