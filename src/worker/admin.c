/* The command `sessions`. */
#include "admin/call.h"
#include "worker/internal.h"

static json_t *session_json(struct admin_call *call, const struct worker_session *listed)
{
    const struct session *session = listed->session;
    int64_t last_used = listed->client.last_used;

    /* clang-format off */
    return json_pack("{so so so sb sI sI sf sf}",
        "handle",       admin_text(call, session->handle),
        "task",         admin_text(call, session->task_name),
        "master",       admin_text(call, listed->master),
        "isolated",     session->isolated,
        "graphs",       (json_int_t)listed->graph_count,
        "steps",        (json_int_t)listed->step_count,
        "age_seconds",  clock_seconds(clock_now() - listed->created),
        "idle_seconds", clock_seconds(clock_now() - last_used));
    /* clang-format on */
}

struct status *admin_sessions(struct admin_call *call)
{
    struct worker_session **sessions;
    size_t count;

    TRY(catalog_list(&worker_of(call->task)->sessions, call->arena, &sessions, &count));
    json_t *list = admin_result_list(call, "sessions");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, session_json(call, sessions[i])));
    return NULL;
}
