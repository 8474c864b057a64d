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
        "task",               admin_text(call, view->session->task_name),
        "handles",            (json_int_t)handles_count(&context->handles),
        "handle_bytes",       (json_int_t)handle_bytes,
        "resources",          (json_int_t)held.count,
        "bytes",              (json_int_t)held.bytes + (json_int_t)handle_bytes,
        "steps",              (json_int_t)context->operation_count,
        "age_seconds",        clock_seconds(now - context->created),
        "idle_seconds",       clock_seconds(MAX(now - context->client.last_used, 0)),
        "keep_alive_seconds", clock_seconds(context->keep_alive));
    /* clang-format on */
    object_unref(view);
    return row;
}

static struct status *drop(struct contexts *contexts, const char *word)
{
    uint64_t id;

    if (!span_to_unsigned(span_of(word), 10, &id))
        return invalid_argument("\"%s\" is not the id of a context", word);
    if (!contexts_close(contexts, id, UINT64_MAX))
        return not_found("there is no context %" PRIu64, id);
    holdings_drop_named(contexts->task, id);
    log_info("dropped context %" PRIu64 ", as asked", id);
    return NULL;
}

struct status *admin_contexts(struct admin_call *call)
{
    struct admin_words words = {call->request->command, call->request->arguments};
    struct contexts *contexts = task_feature(call->task, &eager_feature);
    size_t count, holding_count;
    struct context **all;
    struct holding *holdings;

    while (admin_words_next(&words))
        TRY(drop(contexts, words.value));
    TRY(holdings_list(call->task, call->arena, &holdings, &holding_count));
    TRY(catalog_list(&contexts->table, call->arena, &all, &count));
    json_t *list = admin_result_list(call, "contexts");
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(list, context_json(call, all[i], holdings, holding_count)));
    return NULL;
}
