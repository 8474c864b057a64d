/* The command `contexts`. */
#include "eager/contexts.h"

#include <inttypes.h>

#include "admin/call.h"
#include "base/log.h"
#include "task/holdings.h"

/* The id is a string, since many readers of JSON round large numbers. */
static json_t *context_json(struct admin_call *call, struct context *context,
                            const struct holding *holdings, size_t holding_count)
{
    struct view *view = context_view(context);
    struct holdings_total held = {0};
    size_t handle_bytes = handles_bytes(&context->handles);
    int64_t now = clock_now();

    for (size_t i = 0; i < holding_count; i++) {
        held.count += holdings[i].context == context->id;
        held.bytes += holdings[i].context == context->id ? holdings[i].bytes : 0;
    }

    /* clang-format off */
    json_t *row = json_pack("{so sI so sI sI sI sI sI sf sf sf}",
        "id",                 json_sprintf("%" PRIu64, context->id),
        "view",               (json_int_t)context->view_id,
        "task",               admin_text(call, view->session->task),
        "handles",            (json_int_t)handles_count(&context->handles),
        "handle_bytes",       (json_int_t)handle_bytes,
        "resources",          (json_int_t)held.count,
        "bytes",              (json_int_t)held.bytes + (json_int_t)handle_bytes,
        "steps",              (json_int_t)context->operation_count,
        "age_seconds",        clock_seconds(now - context->created),
        "idle_seconds",       clock_seconds(MAX(now - context->last_used, 0)),
        "keep_alive_seconds", clock_seconds(context->keep_alive));
    /* clang-format on */
    object_unref(view);
    return row;
}

static struct status *drop(struct worker *worker, const char *word)
{
    uint64_t id;

    if (!span_to_unsigned(span_of(word), 10, &id))
        return invalid_argument("\"%s\" is not the id of a context", word);
    if (!contexts_drop(worker->contexts, id))
        return not_found("there is no context %" PRIu64, id);
    holdings_drop_named(worker, id);
    log_info("dropped context %" PRIu64 ", as asked", id);
    return NULL;
}

struct status *admin_contexts(struct admin_call *call)
{
    struct admin_words words = {call->request->command, call->request->arguments};
    struct worker *worker = call->daemon->server->worker;
    size_t count, holding_count;
    struct context **contexts;
    struct holding *holdings;

    while (admin_words_next(&words))
        TRY(drop(worker, words.value));
    TRY(holdings_list(worker, call->arena, &holdings, &holding_count));
    TRY(contexts_list(worker->contexts, call->arena, &contexts, &count));
    json_t *list = admin_result_list(call, "contexts");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, context_json(call, contexts[i], holdings, holding_count)));
    return NULL;
}
