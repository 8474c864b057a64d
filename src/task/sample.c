#include "task/sample.h"

#include <assert.h>

#include "base/memory.h"
#include "storage/bucket/request.h"

#define METHOD(member) offsetof(struct rpc_method_stats, member)
#define CACHE(member) offsetof(struct cache_stats, member)

static const struct counter method_rows[] = {
    {"calls", METHOD(calls), TOTAL, "Calls that have ended"},
    {"errors", METHOD(errors), TOTAL, "Calls that failed or were cancelled"},
    {"in_flight", METHOD(in_flight), GAUGE, "Calls being served"},
    {"posted", METHOD(posted), GAUGE, "Calls posted ahead, over all serving threads"},
    {"received_bytes", METHOD(bytes_in), TOTAL, "Bytes of requests"},
    {"sent_bytes", METHOD(bytes_out), TOTAL, "Bytes of replies"},
};

static const struct counter cache_rows[] = {
    {"entries", CACHE(entries), GAUGE, "Entries held"},
    {"bytes", CACHE(bytes), GAUGE, "Bytes held"},
    {"hits", CACHE(hits), TOTAL, "Look-ups that found an entry"},
    {"misses", CACHE(misses), TOTAL, "Look-ups that found none"},
    {"evictions", CACHE(evictions), TOTAL, "Entries dropped for lack of room"},
};

const struct counter_table method_counters = {"rpc_", method_rows, ARRAY_SIZE(method_rows)};
const struct counter_table cache_counters = {"cache_", cache_rows, ARRAY_SIZE(cache_rows)};

void sample_add(struct sample *sample, const char *key, enum counter_kind kind, uint64_t value,
                const char *help)
{
    size_t index = sample->table.count++;

    assert(index < SAMPLE_COUNTERS_MAX);
    sample->rows[index] = (struct counter){key, index * sizeof value, kind, help};
    sample->values[index] = value;
}

void sample_add_cache(struct sample *sample, const char *name, struct cache_stats stats)
{
    assert(sample->cache_count < SAMPLE_CACHES_MAX);
    sample->caches[sample->cache_count++] = (struct named_cache){name, stats};
}

/* Adds the calls of the same method at another port. */
static void add_calls_at(const struct rpc_server *server, struct rpc_method_stats *stats)
{
    for (size_t i = 0; server && i < rpc_server_method_count(server); i++) {
        struct rpc_method_stats more;

        rpc_server_method_stats(server, i, &more);
        if (!string_equal(more.service, stats->service) ||
            !string_equal(more.method, stats->method))
            continue;
        stats->calls += more.calls;
        stats->errors += more.errors;
        stats->in_flight += more.in_flight;
        stats->posted += more.posted;
        stats->bytes_in += more.bytes_in;
        stats->bytes_out += more.bytes_out;
        stats->latency_sum += more.latency_sum;
        for (size_t bucket = 0; bucket < RPC_LATENCY_BUCKETS; bucket++)
            stats->latency[bucket] += more.latency[bucket];
    }
}

static void count_steps(const struct task *task, struct sample *sample)
{
    struct step_stats steps = steps_stats(task->steps);

    sample_add(sample, "steps_in_flight", GAUGE, task_in_flight(task),
               "Steps and fetches that a drain waits for");
    sample_add(sample, "steps_known", GAUGE, steps.known, "Steps that have not been cleaned up");
    sample_add(sample, "steps_begun", TOTAL, steps.begun, "Steps admitted");
    sample_add(sample, "steps_refused", TOTAL, steps.refused, "Steps refused by a drain");
    sample_add(sample, "steps_expired", TOTAL, steps.expired,
               "Steps dropped because their client vanished");
    sample_add(sample, "receives_waiting", GAUGE, steps.receives_waiting,
               "Receives that wait for a tensor");
}

static void count_traffic(const struct task *task, struct sample *sample)
{
    struct rpc_transfer_stats transfers = rpc_server_transfer_stats(task->rpc);
    const struct fusion_stats *fused = pulls_fusion_stats(task->pulls);
    uint64_t calls = fused->calls, tensors = fused->tensors, received = 0, sent = 0;

    for (size_t i = 0; i < sample->method_count; i++) {
        rpc_server_method_stats(task->rpc, i, &sample->methods[i]);
        EACH_FEATURE (feature, task, own_server)
            add_calls_at(feature->row->own_server(feature->state), &sample->methods[i]);
        received += sample->methods[i].bytes_in;
        sent += sample->methods[i].bytes_out;
    }
    sample_add(sample, "transfers_active", GAUGE, transfers.active, "Large requests being read");
    sample_add(sample, "transfers_waiting", GAUGE, transfers.waiting,
               "Large requests that wait for memory");
    sample_add(sample, "fused_calls", TOTAL, calls,
               "Calls made or served that can carry many tensors");
    sample_add(sample, "fused_tensors", TOTAL, tensors, "Tensors that fused calls carried");
    sample_add(sample, "tensors_per_call", GAUGE, tensors / MAX(calls, 1),
               "The mean of all fused calls, rounded down");
    sample_add(sample, "received_bytes", TOTAL, received, "Bytes of all requests");
    sample_add(sample, "sent_bytes", TOTAL, sent, "Bytes of all replies");
}

static void count_memory(struct sample *sample)
{
    struct budget_usage memory = budget_usage();

    sample_add(sample, "memory_used_bytes", GAUGE, memory.used, "Memory counted against the limit");
    sample_add(sample, "memory_peak_bytes", GAUGE, memory.peak,
               "The most memory that was ever in use");
    sample_add(sample, "memory_pooled_bytes", GAUGE, memory.pooled, "Free memory kept for reuse");
    sample_add(sample, "memory_limit_bytes", GAUGE, memory.limit,
               "The setting server.memory_limit");
}

static void count_buckets(struct sample *sample)
{
    struct request_stats requests = request_stats();

    sample_add(sample, "bucket_requests", TOTAL, requests.attempts,
               "Requests sent to object stores");
    sample_add(sample, "bucket_retries", TOTAL, requests.retries,
               "Requests to object stores that failed, and were tried again");
    sample_add(sample, "bucket_sent_bytes", TOTAL, requests.bytes_sent, "Bytes written to buckets");
    sample_add(sample, "bucket_received_bytes", TOTAL, requests.bytes_received,
               "Bytes read from buckets");
}

struct sample *sample_take(const struct task *task)
{
    size_t method_count = rpc_server_method_count(task->rpc);
    struct sample *sample = mem_alloc(sizeof *sample + method_count * sizeof sample->methods[0]);

    if (!sample)
        return NULL;
    *sample = (struct sample){clock_now(), {"", sample->rows}, .method_count = method_count};
    sample_add(sample, "borrowed_ops", TOTAL, lenders_run_count(task->lenders),
               "Nodes that another task has run for this one");
    sample_add_cache(sample, "response_cache", response_cache_stats(task->response_cache));
    EACH_FEATURE (feature, task, count)
        feature->row->count(feature->state, sample);
    count_steps(task, sample);
    count_traffic(task, sample);
    count_memory(sample);
    count_buckets(sample);
    return sample;
}
