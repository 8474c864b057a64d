#include "daemon/commands/dispatch.h"

#include "base/memory.h"

static struct status *(*const handlers[])(struct admin_call *call) = {
#define COMMAND(name, ...) admin_##name,
#include "admin/commands.def"
#undef COMMAND
};

struct dispatched {
    struct admin_call call;
    struct background background;
    struct status *failure;
};

static void dispatched_destroy(void *self)
{
    struct admin_call *call = self;

    json_decref(call->result);
    object_unref(call->arena);
    mem_free(call);
}

static struct status *handle(struct admin_call *call)
{
    return handlers[call->request->command - admin_commands](call);
}

static void do_work(struct background *background)
{
    struct dispatched *self = CONTAINER_OF(background, struct dispatched, background);

    self->failure = handle(&self->call);
}

static void finish_work(struct background *background)
{
    struct dispatched *self = CONTAINER_OF(background, struct dispatched, background);

    self->call.daemon->background_count--;
    admin_reply(self->call.request, self->failure, json_incref(self->call.result));
    object_unref(self);
}

static struct status *handle_in_background(struct dispatched *self)
{
    TRY(object_ref(cancellation_reason(self->call.stopping)));
    self->background = (struct background){.work = do_work, .finish = finish_work};
    TRY(background_start(&self->background, self->call.daemon->loop));
    self->call.daemon->background_count++;
    object_ref(self);
    return NULL;
}

void admin_dispatch(void *context, struct admin_request *request)
{
    const struct admin_command *command = request->command;
    struct daemon *daemon = context;

    if (restart_takes_request(daemon, request))
        return;

    struct dispatched *self = mem_zalloc(1, sizeof *self);
    if (!self) {
        admin_reply(request, status_no_memory(), NULL);
        return;
    }
    self->call = (struct admin_call){
        .task = daemon->task, .daemon = daemon, .stopping = &daemon->stopping, .request = request};
    object_init(&self->call.object, dispatched_destroy);

    struct status *status = arena_new(&self->call.arena);
    if (!status)
        status = command->is_slow ? handle_in_background(self) : handle(&self->call);
    if (status || !command->waits)
        admin_reply(request, status, json_incref(self->call.result));
    object_unref(self);
}
