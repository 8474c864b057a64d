#include "task/sample.h"

#include "base/memory.h"

#define TASK(member) offsetof(struct task_counts, member)
#define METHOD(member) offsetof(struct rpc_method_stats, member)
#define CACHE(member) offsetof(struct cache_stats, member)

static const struct counter task_rows[] = {
    {"sessions", TASK(sessions), GAUGE, "Worker sessions"},
    {"master_sessions", TASK(master.sessions), GAUGE, "Sessions of which this task is the master"},
    {"master_compilations", TASK(master.compilations), TOTAL, "Signatures that were not cached"},
    {"contexts", TASK(contexts.open), GAUGE, "Eager contexts"},
    {"contexts_expired", TASK(contexts.expired), TOTAL, "Contexts whose client fell silent"},
    {"handles", TASK(contexts.handles), GAUGE, "Tensors that eager clients keep here"},
    {"steps_in_flight", TASK(steps_in_flight), GAUGE, "Steps and fetches that a drain waits for"},
    {"steps_known", TASK(steps.known), GAUGE, "Steps that have not been cleaned up"},
    {"steps_begun", TASK(steps.begun), TOTAL, "Steps admitted"},
    {"steps_refused", TASK(steps.refused), TOTAL, "Steps refused by a drain"},
    {"steps_expired", TASK(steps.expired), TOTAL, "Steps dropped because their client vanished"},
    {"receives_waiting", TASK(steps.receives_waiting), GAUGE, "Receives that wait for a tensor"},
    {"transfers_active", TASK(transfers_active), GAUGE, "Large requests being read"},
    {"transfers_waiting", TASK(transfers_waiting), GAUGE, "Large requests that wait for memory"},
    {"program_calls_in_flight", TASK(programs.in_flight), GAUGE, "Programs being fetched or put"},
    {"program_pinned_bytes", TASK(programs.cache.pinned_bytes), GAUGE, "Bytes of pinned programs"},
    {"program_damaged_files", TASK(programs.cache.damaged_files), TOTAL,
     "Files of the program cache that were found damaged"},
    {"program_upstream_fetches", TASK(programs.upstream.fetches), TOTAL, "Calls to the upstream"},
    {"program_upstream_errors", TASK(programs.upstream.errors), TOTAL,
     "Calls to the upstream that failed, other than by a miss"},
    {"fused_calls", TASK(fused_calls), TOTAL, "Calls made or served that can carry many tensors"},
    {"fused_tensors", TASK(fused_tensors), TOTAL, "Tensors that fused calls carried"},
    {"tensors_per_call", TASK(tensors_per_call), GAUGE,
     "The mean of all fused calls, rounded down"},
    {"received_bytes", TASK(received_bytes), TOTAL, "Bytes of all requests"},
    {"sent_bytes", TASK(sent_bytes), TOTAL, "Bytes of all replies"},
    {"memory_used_bytes", TASK(memory_used), GAUGE, "Memory counted against the limit"},
    {"memory_peak_bytes", TASK(memory_peak), GAUGE, "The most memory that was ever in use"},
    {"memory_pooled_bytes", TASK(memory_pooled), GAUGE, "Free memory kept for reuse"},
    {"memory_limit_bytes", TASK(memory_limit), GAUGE, "The setting server.memory_limit"},
};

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

const struct counter_table task_counters = {"", task_rows, ARRAY_SIZE(task_rows)};
const struct counter_table method_counters = {"rpc_", method_rows, ARRAY_SIZE(method_rows)};
const struct counter_table cache_counters = {"cache_", cache_rows, ARRAY_SIZE(cache_rows)};

static struct task_counts count_task(struct server *server)
{
    struct rpc_transfer_stats transfers = rpc_server_transfer_stats(server->rpc);
    struct budget_usage memory = budget_usage();
    uint64_t fused_calls = server->worker->transport->fused_calls;
    uint64_t fused_tensors = server->worker->transport->fused_tensors;

    return (struct task_counts){
        .steps = steps_stats(server->worker->steps),
        .programs = programs_stats(server->programs),
        .contexts = contexts_stats(server->worker->contexts),
        .master = master_stats(server->master),
        .sessions = sessions_count(server->worker->sessions),
        .steps_in_flight = server_in_flight(server),
        .transfers_active = transfers.active,
        .transfers_waiting = transfers.waiting,
        .fused_calls = fused_calls,
        .fused_tensors = fused_tensors,
        .tensors_per_call = fused_tensors / MAX(fused_calls, 1),
        .memory_used = memory.used,
        .memory_peak = memory.peak,
        .memory_pooled = memory.pooled,
        .memory_limit = memory.limit,
    };
}

struct sample *sample_take(struct server *server)
{
    size_t method_count = rpc_server_method_count(server->rpc);
    struct sample *sample = mem_alloc(sizeof *sample + method_count * sizeof sample->methods[0]);

    if (!sample)
        return NULL;
    *sample = (struct sample){
        .time = clock_now(),
        .task = count_task(server),
        .caches = {{"response_cache", response_cache_stats(server->worker->response_cache)},
                   {"program_cache", program_cache_stats(server->programs->cache).common}},
        .method_count = method_count,
    };
    for (size_t i = 0; i < method_count; i++) {
        rpc_server_method_stats(server->rpc, i, &sample->methods[i]);
        programs_add_method_stats(server->programs, &sample->methods[i]);
        sample->task.received_bytes += sample->methods[i].bytes_in;
        sample->task.sent_bytes += sample->methods[i].bytes_out;
    }
    return sample;
}
