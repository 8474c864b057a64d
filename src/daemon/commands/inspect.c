/* The commands that only look. */
#include <inttypes.h>
#include <unistd.h>

#include "admin/call.h"
#include "base/memory.h"
#include "collectives/collectives.h"
#include "collectives/leader.h"
#include "daemon/http.h"
#include "daemon/statistics.h"
#include "kernels/registry.h"
#include "kernels/simd/isa.h"

struct status *admin_status(struct admin_call *call)
{
    struct daemon *daemon = call->daemon;
    const struct server_options *options = &daemon->config->server;
    struct worker *worker = daemon->server->worker;
    struct budget_usage memory = budget_usage();
    const struct status *unwritten = daemon->drain.snapshot_failure;

    /* clang-format off */
    call->result = json_pack("{ss ss ss ss? ss? ss? ss si sf sI sI ss sI sI sI sI sI so*}",
        "state",              drain_state_names[daemon->drain.state],
        "task",               worker->task,
        "address",            daemon->address,
        "tls_address",        daemon->tls_address,
        "program_address",    daemon->program_address,
        "metrics_address",    daemon->http ? http_address(daemon->http) : NULL,
        "version",            VERSION,
        "pid",                getpid(),
        "uptime_seconds",     clock_seconds(clock_now() - daemon->started),
        "serving_threads",    (json_int_t)options->serving_threads,
        "compute_threads",    (json_int_t)options->worker.compute_threads,
        "instruction_set",    isa_name(isa_best()),
        "sessions",           (json_int_t)sessions_count(worker->sessions),
        "steps_in_flight",    (json_int_t)server_in_flight(daemon->server),
        "memory_used_bytes",  (json_int_t)memory.used,
        "memory_peak_bytes",  (json_int_t)memory.peak,
        "memory_limit_bytes", (json_int_t)memory.limit,
        "warning",            unwritten ? admin_text(call, unwritten->message) : NULL);
    /* clang-format on */
    return NULL;
}

struct status *admin_stats(struct admin_call *call)
{
    struct sample *sample = sample_take(call->daemon->server);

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

/* A step's id is a string, since many readers of JSON round large numbers. */
struct status *admin_waits(struct admin_call *call)
{
    static const char *const reasons[] = {
        [WAIT_FOR_PEER] = "peer",   [WAIT_FOR_KERNEL] = "unsent", [WAIT_FOR_START] = "unstarted",
        [WAIT_FOR_GROUP] = "group", [WAIT_FOR_ANSWER] = "answer", [WAIT_IN_KERNEL] = "blocked"};
    const struct worker *worker = call->daemon->server->worker;
    struct buffer for_leader = {0};
    struct wait *waits;
    size_t count;

    group_leader_list_waits(collectives_leader(worker->collectives), call->arena, &for_leader);
    TRY(steps_list_waits(worker->steps, &for_leader, call->arena, &waits, &count));
    TRY(master_list_waits(call->daemon->server->master, call->arena, &waits, &count));
    json_t *list = admin_result_list(call, "waits");
    for (const struct wait *wait = waits; wait < waits + count; wait++)
        TRY(admin_append(list, json_pack("{so sf ss so so}", "step",
                                         json_sprintf("%" PRId64, wait->step_id), "waited_seconds",
                                         clock_seconds(wait->duration), "reason",
                                         reasons[wait->kind], "task", admin_text(call, wait->task),
                                         "tensor", admin_text(call, wait->tensor))));
    return NULL;
}

static json_t *session_json(struct admin_call *call, const struct listed_session *listed)
{
    const struct session *session = listed->session;

    /* clang-format off */
    return json_pack("{so so so sb sI sI sf sf}",
        "handle",       admin_text(call, session->handle),
        "task",         admin_text(call, session->task),
        "master",       admin_text(call, session->master),
        "isolated",     session->isolated,
        "graphs",       (json_int_t)listed->graphs,
        "steps",        (json_int_t)listed->steps,
        "age_seconds",  clock_seconds(clock_now() - session->created),
        "idle_seconds", clock_seconds(listed->idle));
    /* clang-format on */
}

struct status *admin_sessions(struct admin_call *call)
{
    struct listed_session *sessions;
    size_t count;

    TRY(sessions_list(call->daemon->server->worker->sessions, call->arena, &sessions, &count));
    json_t *list = admin_result_list(call, "sessions");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, session_json(call, &sessions[i])));
    return NULL;
}

static json_t *peer_json(struct admin_call *call, const struct listed_peer *peer)
{
    /* clang-format off */
    return json_pack("{so so ss sb sI sI sI sI sI}",
        "task",           admin_text(call, peer->task),
        "address",        admin_text(call, peer->address),
        "state",          peer->state,
        "tls",            peer->tls,
        "calls",          (json_int_t)peer->calls,
        "errors",         (json_int_t)peer->errors,
        "in_flight",      (json_int_t)peer->in_flight,
        "received_bytes", (json_int_t)peer->bytes_in,
        "sent_bytes",     (json_int_t)peer->bytes_out);
    /* clang-format on */
}

static bool is_among(const char *address, const struct listed_peer *peers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (string_equal(address, peers[i].address))
            return true;
    return false;
}

static struct status *append_undialled(struct admin_call *call, json_t *list,
                                       const struct cluster_task *task)
{
    const struct server_options *options = &call->daemon->config->server;
    struct listed_peer peer = {
        .task = arena_printf(call->arena, "/job:%s/replica:0/task:%d", task->job, task->index),
        .address = task->address,
        .state = "unused"};

    if (!peer.task)
        return arena_failure(call->arena);
    if (string_equal(peer.task, call->daemon->server->worker->task))
        return NULL;
    for (size_t i = 0; i < options->tls_job_count; i++)
        peer.tls |= string_equal(options->tls_jobs[i], task->job);
    return admin_append(list, peer_json(call, &peer));
}

struct status *admin_peers(struct admin_call *call)
{
    const struct cluster_spec *cluster = call->daemon->server->worker->cluster;
    struct listed_peer *dialled;
    size_t count;

    TRY(peers_list(call->daemon->server->peers, call->arena, &dialled, &count));
    json_t *list = admin_result_list(call, "peers");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, peer_json(call, &dialled[i])));
    for (size_t i = 0; i < cluster->count; i++)
        if (!is_among(cluster->tasks[i].address, dialled, count))
            TRY(append_undialled(call, list, &cluster->tasks[i]));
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
