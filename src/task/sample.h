/* Every counter is one row of a table here, from which `stats`, `top` and the metrics are made.
 * Its key is its name in JSON, and its metric is tensorworker_PREFIXKEY, with _total unless it is a
 * gauge. Both are promised to scripts. */
#pragma once

#include "eager/contexts.h"
#include "master/master.h"
#include "task/task.h"

struct counter {
    const char *key;
    size_t offset; /* of a uint64_t */
    enum {
        GAUGE,
        TOTAL
    } kind;
    const char *help;
};

struct counter_table {
    const char *prefix;
    const struct counter *rows;
    size_t count;
};

struct task_counts {
    struct step_stats steps;
    struct program_stats programs;
    struct context_stats contexts;
    struct master_stats master;
    uint64_t sessions, steps_in_flight, transfers_active, transfers_waiting;
    uint64_t received_bytes, sent_bytes;
    uint64_t fused_calls, fused_tensors, tensors_per_call;
    uint64_t memory_used, memory_peak, memory_pooled, memory_limit;
};

/* Of struct task_counts, struct rpc_method_stats and struct cache_stats. */
extern const struct counter_table task_counters, method_counters, cache_counters;

struct named_cache {
    const char *name;
    struct cache_stats stats;
};

/* All the counters at one time. */
struct sample {
    int64_t time;
    struct task_counts task;
    struct named_cache caches[2];
    size_t method_count;
    struct rpc_method_stats methods[];
};

/* For mem_free; NULL if memory ran out. Any thread may call this. */
struct sample *sample_take(struct server *server);

static inline uint64_t counter_value(const struct counter *counter, const void *counts)
{
    return *(const uint64_t *)(const void *)((const char *)counts + counter->offset);
}
