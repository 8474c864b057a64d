/* The commands that only look. */
#include <unistd.h>

#include "base/memory.h"
#include "base/sharing.h"
#include "daemon/commands/dispatch.h"
#include "daemon/http.h"
#include "daemon/statistics.h"
#include "kernels/registry.h"
#include "kernels/simd/isa.h"
#include "rpc/hold.h"
#include "worker/worker.h"

struct status *admin_status(struct admin_call *call)
{
    struct daemon *daemon = call->daemon;
    const struct task_options *options = &daemon->config->task;
    struct budget_usage memory = budget_usage();
    const struct status *unwritten = daemon->drain.snapshot_failure;

    /* clang-format off */
    call->result = json_pack("{ss ss ss ss? ss? ss? ss si sI sf sI sI ss sI sI sI sI sI sI sI so*}",
        "state",              drain_state_names[daemon->drain.state],
        "task",               call->task->name,
        "address",            daemon->address,
        "tls_address",        daemon->tls_address,
        "program_address",    daemon->program_address,
        "metrics_address",    daemon->http ? http_address(daemon->http) : NULL,
        "version",            VERSION,
        "pid",                getpid(),
        "restarts",           (json_int_t)daemon->restart.count,
        "uptime_seconds",     clock_seconds(clock_now() - daemon->started),
        "serving_threads",    (json_int_t)options->serving_threads,
        "compute_threads",    (json_int_t)options->compute_threads,
        "instruction_set",    isa_name(isa_best()),
        "sessions",           (json_int_t)worker_session_count(call->task),
        "steps_in_flight",    (json_int_t)task_in_flight(daemon->task),
        "calls_held",         (json_int_t)rpc_server_held_count(daemon->task->rpc),
        "memory_used_bytes",  (json_int_t)memory.used,
        "memory_peak_bytes",  (json_int_t)memory.peak,
        "memory_limit_bytes", (json_int_t)memory.limit,
        "memory_shared_bytes", (json_int_t)sharing_bytes(),
        "warning",            unwritten ? admin_text(call, unwritten->message) : NULL);
    /* clang-format on */
    return NULL;
}

struct status *admin_stats(struct admin_call *call)
{
    struct sample *sample = sample_take(call->daemon->task);

    call->result = sample ? statistics_json(sample, NULL) : NULL;
    mem_free(sample);
    return NULL;
}

struct status *admin_metrics(struct admin_call *call)
{
    struct buffer page = {0};

    statistics_write_metrics(call->daemon, &page);
    if (!page.failure)
        call->result = json_pack("{ss}", "text", buffer_string(&page));
    buffer_done(&page);
    return NULL;
}

static struct status *insert_in_order(json_t *names, const char *name)
{
    size_t at = json_array_size(names);

    while (at && strcmp(json_string_value(json_array_get(names, at - 1)), name) > 0)
        at--;
    return json_array_insert_new(names, at, json_string(name)) < 0 ? status_no_memory() : NULL;
}

struct status *admin_ops(struct admin_call *call)
{
    json_t *ops = admin_result_list(call, "ops");

    for (const struct kernel_family *const *family = kernel_families; *family; family++)
        for (size_t i = 0; i < (*family)->count; i++)
            TRY(insert_in_order(ops, (*family)->kernels[i].op));
    return NULL;
}
