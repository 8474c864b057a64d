#include "admin/call.h"
#include "base/memory.h"

static struct status *(*const handlers[])(struct admin_call *call) = {
#define COMMAND(name, ...) admin_##name,
#include "admin/commands.def"
#undef COMMAND
};

static void call_free(void *self)
{
    struct admin_call *call = self;

    json_decref(call->result);
    object_unref(call->arena);
    mem_free(call);
}

void admin_dispatch(void *daemon, struct admin_request *request)
{
    const struct admin_command *command = request->command;
    struct admin_call *call = mem_zalloc(1, sizeof *call);

    if (!call) {
        admin_reply(request, status_no_memory(), NULL);
        return;
    }
    *call = (struct admin_call){.daemon = daemon, .request = request};
    object_init(&call->object, call_free);

    struct status *status = arena_new(&call->arena);
    if (!status)
        status = handlers[command - admin_commands](call);
    if (status || !command->waits)
        admin_reply(request, status, json_incref(call->result));
    object_unref(call);
}

static void do_work(struct background *background)
{
    struct admin_call *call = CONTAINER_OF(background, struct admin_call, background);

    call->failure = call->work(call);
}

static void finish_work(struct background *background)
{
    struct admin_call *call = CONTAINER_OF(background, struct admin_call, background);

    call->daemon->background_count--;
    admin_reply(call->request, call->failure, json_incref(call->result));
    object_unref(call);
}

struct status *admin_in_background(struct admin_call *call,
                                   struct status *(*work)(struct admin_call *call))
{
    TRY(object_ref(cancellation_reason(&call->daemon->stopping)));
    call->work = work;
    call->background = (struct background){.work = do_work, .finish = finish_work};
    TRY(background_start(&call->background, call->daemon->loop));
    call->daemon->background_count++;
    object_ref(call);
    return NULL;
}

json_t *admin_result_list(struct admin_call *call, const char *key)
{
    call->result = json_pack("{s[]}", key);
    return json_object_get(call->result, key);
}

struct status *admin_append(json_t *list, json_t *item)
{
    return json_array_append_new(list, item) < 0 ? status_no_memory() : NULL;
}

json_t *admin_text(struct admin_call *call, const char *text)
{
    char *copy = arena_string(call->arena, span_of(text));

    if (copy)
        utf8_repair(copy);
    return json_string(copy);
}
