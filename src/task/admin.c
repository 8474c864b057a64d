/* The commands `waits` and `peers`. */
#include <inttypes.h>

#include "admin/call.h"
#include "graph/names.h"
#include "task/task.h"

/* A step's id is a string, since many readers of JSON round large numbers. */
struct status *admin_waits(struct admin_call *call)
{
    static const char *const reasons[] = {
        [WAIT_FOR_PEER] = "peer",   [WAIT_FOR_KERNEL] = "unsent", [WAIT_FOR_START] = "unstarted",
        [WAIT_FOR_GROUP] = "group", [WAIT_FOR_ANSWER] = "answer", [WAIT_IN_KERNEL] = "blocked"};
    struct buffer others = {0};
    struct wait *waits;
    size_t count;

    EACH_FEATURE (feature, call->task, list_waits)
        feature->row->list_waits(feature->state, call->arena, &others);
    TRY(steps_list_waits(call->task->steps, &others, call->arena, &waits, &count));
    json_t *list = admin_result_list(call, "waits");
    for (const struct wait *wait = waits; wait < waits + count; wait++)
        TRY(admin_append(list, json_pack("{so sf ss so so}", "step",
                                         json_sprintf("%" PRId64, wait->step_id), "waited_seconds",
                                         clock_seconds(wait->duration), "reason",
                                         reasons[wait->kind], "task", admin_text(call, wait->task),
                                         "tensor", admin_text(call, wait->tensor))));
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
    struct listed_peer peer = {.task =
                                   arena_printf(call->arena, TASK_FORMAT, task->job, task->index),
                               .address = task->address,
                               .state = "unused",
                               .tls = peers_speak_tls(call->task->peers, task->job)};

    if (!peer.task)
        return arena_failure(call->arena);
    if (string_equal(peer.task, call->task->name))
        return NULL;
    return admin_append(list, peer_json(call, &peer));
}

struct status *admin_peers(struct admin_call *call)
{
    const struct cluster_spec *cluster = call->task->cluster;
    struct listed_peer *dialled;
    size_t count;

    TRY(peers_list(call->task->peers, call->arena, &dialled, &count));
    json_t *list = admin_result_list(call, "peers");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, peer_json(call, &dialled[i])));
    for (size_t i = 0; i < cluster->count; i++)
        if (!is_among(cluster->tasks[i].address, dialled, count))
            TRY(append_undialled(call, list, &cluster->tasks[i]));
    return NULL;
}
