/* The command `contexts`. */
#include "state/contexts.h"

#include <inttypes.h>

#include "daemon/admin/handlers.h"

/* The id is a string, since many readers of JSON round large numbers. */
static json_t *context_json(struct admin_call *call, struct context *context)
{
    struct view *view = context_view(context);
    int64_t now = clock_now();

    /* clang-format off */
    json_t *row = json_pack("{so sI so sI sI sI sf sf sf}",
        "id",                 json_sprintf("%" PRIu64, context->id),
        "view",               (json_int_t)context->view_id,
        "task",               admin_text(call, view->session->task),
        "handles",            (json_int_t)handles_count(&context->handles),
        "handle_bytes",       (json_int_t)handles_bytes(&context->handles),
        "steps",              (json_int_t)context->operation_count,
        "age_seconds",        clock_seconds(now - context->created),
        "idle_seconds",       clock_seconds(MAX(now - context->last_used, 0)),
        "keep_alive_seconds", clock_seconds(context->keep_alive));
    /* clang-format on */
    object_unref(view);
    return row;
}

struct status *admin_contexts(struct admin_call *call)
{
    struct context **contexts;
    size_t count;

    TRY(contexts_list(call->daemon->server->worker->contexts, call->arena, &contexts, &count));
    json_t *list = admin_result_list(call, "contexts");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, context_json(call, contexts[i])));
    return NULL;
}
