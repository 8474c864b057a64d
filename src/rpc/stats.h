/* What a server has counted. Each serving thread counts for itself; any thread may read the sums,
 * and reading never resets them. */
#pragma once

#include "base/macros.h"

struct rpc_server;

/* Four to each doubling, from 1 us to over an hour. */
#define RPC_LATENCY_BUCKETS 128

struct rpc_method_stats {
    const char *service, *method;
    uint64_t calls;  /* that have ended */
    uint64_t errors; /* of those, failed or cancelled, or with an error in the body */
    uint64_t in_flight;
    uint64_t posted; /* calls posted ahead just now, over all threads */
    uint64_t bytes_in, bytes_out;
    uint64_t latency_sum; /* nanoseconds, from arrival until the reply has left */
    uint64_t latency[RPC_LATENCY_BUCKETS];
};

size_t rpc_server_method_count(const struct rpc_server *server);
void rpc_server_method_stats(const struct rpc_server *server, size_t index,
                             struct rpc_method_stats *stats);

struct rpc_transfer_stats {
    size_t active, waiting; /* large bodies being read, and waiting for memory */
};

struct rpc_transfer_stats rpc_server_transfer_stats(struct rpc_server *server);

size_t rpc_latency_bucket(int64_t latency);

/* The latencies in a bucket are below this. */
int64_t rpc_latency_bound(size_t bucket);

/* The bound below which `fraction` of the calls ended; 0 if none has. */
int64_t rpc_latency_percentile(const struct rpc_method_stats *stats, double fraction);
