#include "rpc/stats.h"

#include "rpc/internal.h"

/* The route of unknown methods is left out. */
size_t rpc_server_method_count(const struct rpc_server *server)
{
    return server->route_count - 1;
}

void rpc_server_method_stats(const struct rpc_server *server, size_t index,
                             struct rpc_method_stats *stats)
{
    const struct route *route = &server->routes[index];

    *stats =
        (struct rpc_method_stats){.service = route->service->name, .method = route->method->name};
    for (size_t i = 0; i < server->queue_count; i++) {
        const struct counters *counters = &server->queues[i].counters[index];
        uint64_t ended = counters->ended; /* first, so that it cannot exceed `started` */

        stats->calls += ended;
        stats->in_flight += counters->started - ended;
        stats->errors += counters->errors;
        stats->posted += counters->posted;
        stats->bytes_in += counters->bytes_in;
        stats->bytes_out += counters->bytes_out;
        stats->latency_sum += counters->latency_sum;
        for (size_t bucket = 0; bucket < RPC_LATENCY_BUCKETS; bucket++)
            stats->latency[bucket] += counters->latency[bucket];
    }
}

struct rpc_transfer_stats rpc_server_transfer_stats(struct rpc_server *server)
{
    return gate_stats(&server->gate);
}

/* A bucket is the exponent and the first two bits of the mantissa, in quarters of a microsecond. */
#define UNIT (MICROSECOND / 4)

size_t rpc_latency_bucket(int64_t latency)
{
    uint64_t units = (uint64_t)MAX(latency / UNIT, 4);
    size_t exponent = (size_t)(61 - __builtin_clzll(units));

    return MIN(4 * exponent + (units >> exponent) - 4, RPC_LATENCY_BUCKETS - 1);
}

int64_t rpc_latency_bound(size_t bucket)
{
    return (int64_t)((bucket % 4 + 5) << (bucket / 4)) * UNIT;
}

int64_t rpc_latency_percentile(const struct rpc_method_stats *stats, double fraction)
{
    uint64_t total = 0, below = 0;

    for (size_t bucket = 0; bucket < RPC_LATENCY_BUCKETS; bucket++)
        total += stats->latency[bucket];
    for (size_t bucket = 0; bucket < RPC_LATENCY_BUCKETS; bucket++) {
        below += stats->latency[bucket];
        if (below && (double)below >= fraction * (double)total)
            return rpc_latency_bound(bucket);
    }
    return 0;
}
