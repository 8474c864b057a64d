/* All of a task's counters at one time. Any thread may take one. */
#pragma once

#include "rpc/stats.h"
#include "task/task.h"

#define SAMPLE_COUNTERS_MAX 80
#define SAMPLE_CACHES_MAX 4

/* Of struct rpc_method_stats and struct cache_stats. */
extern const struct counter_table method_counters, cache_counters;

/* Every sample of a task has the same counters, in the same order. */
struct sample {
    int64_t time;
    struct counter_table table; /* of `values` */
    struct counter rows[SAMPLE_COUNTERS_MAX];
    uint64_t values[SAMPLE_COUNTERS_MAX];

    struct named_cache {
        const char *name;
        struct cache_stats stats;
    } caches[SAMPLE_CACHES_MAX];
    size_t cache_count, method_count;
    struct rpc_method_stats methods[];
};

/* For mem_free; NULL if memory ran out. */
struct sample *sample_take(const struct task *task);

/* For a feature's `count`: the one place where a counter is declared. Strings are constants. */
void sample_add(struct sample *sample, const char *key, enum counter_kind kind, uint64_t value,
                const char *help);
void sample_add_cache(struct sample *sample, const char *name, struct cache_stats stats);
