#include "eager/context.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "graph/names.h"
#include "task/task.h"

/* Distinct pairs of an op and its attributes. A seeded random op starts its sequence again if it
 * drops out. */
#define OP_PLANS_MAX 2048

static void view_destroy(void *self)
{
    object_unref(((struct view *)self)->arena);
}

static struct status *make_session(const struct context *context, struct session_spec spec,
                                   struct session **session)
{
    char handle[sizeof "eager_18446744073709551615"];

    snprintf(handle, sizeof handle, "eager_%" PRIu64, context->id);
    spec.handle = handle;
    spec.is_eager = true;
    if ((spec.device = context->device))
        spec.isolated = spec.device->resources != context->task->resources;
    return session_new(context->task, &spec, session);
}

static struct status *make_view(const struct context *context, const struct view_spec *spec,
                                struct arena *arena, struct view **view)
{
    struct view *new;

    ARENA_TRY(arena, new, 1);
    *new = (struct view){.device_count = spec->device_count,
                         .timeout = spec->timeout,
                         .kept = spec->kept,
                         .arena = arena};
    object_init(&new->object, view_destroy);
    if (spec->kept)
        TRY(arena_adopt(arena, object_ref(spec->kept)));
    ARENA_TRY(arena, new->devices, spec->device_count);
    for (size_t i = 0; i < spec->device_count; i++) {
        new->devices[i] = spec->devices[i];
        if (!(new->devices[i].name = arena_string(arena, span_of(spec->devices[i].name))))
            return arena_failure(arena);
    }
    if (!(new->session = object_ref(spec->loaded_session)))
        TRY(make_session(context, spec->session, &new->session));
    TRY(arena_adopt(arena, new->session));
    *view = new;
    return NULL;
}

static struct status *view_new(const struct context *context, const struct view_spec *spec,
                               struct view **view)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status = make_view(context, spec, arena, view);
    if (status)
        object_unref(arena);
    return status;
}

static void context_destroy(void *self)
{
    struct context *context = self;
    struct list open_steps = LIST_INIT(open_steps);

    catalog_sweep(&context->open_steps, NULL, NULL, &open_steps);
    for (struct step *step; (step = catalog_next_swept(&open_steps)); object_unref(step))
        task_clean_up_step(context->task, step_id(step));
    catalog_done(&context->open_steps);
    catalog_done(&context->op_plans);
    catalog_done(&context->partitioned);
    catalog_done(&context->components);
    handles_done(&context->handles);
    object_unref(context->functions);
    object_unref(context->view);
    object_unref(context->step);
    pthread_mutex_destroy(&context->lock);
    mem_free(context);
}

static struct status *set_up(struct context *context, const struct context_spec *spec)
{
    TRY(view_new(context, &spec->view, &context->view));
    context->device = context->view->session->device;
    TRY(functions_new_empty(context->device, &context->functions));
    return steps_open_lasting(context->task->steps, (int64_t)context->id, &context->step);
}

struct status *context_new(struct task *task, const struct context_spec *spec,
                           struct context **context)
{
    const char *client = spec->client_name;
    struct context *new = mem_alloc(sizeof *new + strlen(client) + 1);

    if (!new)
        return status_no_memory();
    *new = (struct context){.id = spec->id,
                            .task = task,
                            .keep_alive = spec->keep_alive,
                            .created = clock_now(),
                            .client_name = memcpy(new + 1, client, strlen(client) + 1),
                            .view_id = spec->view_id,
                            .client = {.incarnation = spec->client_incarnation,
                                       .connection = spec->connection,
                                       .last_used = clock_now()}};
    object_init(&new->client.object, context_destroy);
    pthread_mutex_init(&new->lock, NULL);
    handles_init(&new->handles);
    catalog_init(&new->components, CATALOG_UNBOUNDED);
    catalog_init(&new->partitioned, CATALOG_UNBOUNDED);
    catalog_init(&new->op_plans, OP_PLANS_MAX);
    catalog_init(&new->open_steps, CATALOG_UNBOUNDED);

    struct status *status = set_up(new, spec);
    if (status)
        object_unref(new);
    else
        *context = new;
    return status;
}

void context_close(struct context *context, struct status *reason)
{
    cancellation_cancel(step_cancellation(context->step), reason);
    task_clean_up_step(context->task, step_id(context->step));
}

void context_leave(struct context *context)
{
    clients_note_use(context->task->clients, &context->client);
    object_unref(context);
}

struct view *context_view(struct context *context)
{
    pthread_mutex_lock(&context->lock);
    struct view *view = object_ref(context->view);
    pthread_mutex_unlock(&context->lock);
    return view;
}

/* Leaves in `*view` the one that is not needed any more. */
static struct status *advance(struct context *context, uint64_t view_id, struct view **view)
{
    struct view *old = context->view;

    if (view_id != context->view_id + 1)
        return invalid_argument("context %" PRIu64 " is at view %" PRIu64
                                ", and cannot be updated to view %" PRIu64,
                                context->id, (uint64_t)context->view_id, view_id);
    if (*view) {
        if (!string_equal((*view)->session->task_name, old->session->task_name))
            return invalid_argument("an update cannot rename %s to %s", old->session->task_name,
                                    (*view)->session->task_name);
        context->view = *view;
        *view = old;
    }
    context->view_id = view_id;
    return NULL;
}

struct status *context_update(struct context *context, uint64_t view_id,
                              const struct view_spec *spec)
{
    struct view *view = NULL;

    if (spec)
        TRY(view_new(context, spec, &view));
    pthread_mutex_lock(&context->lock);
    struct status *status = advance(context, view_id, &view);
    pthread_mutex_unlock(&context->lock);
    object_unref(view);
    return status;
}

bool context_has_device(const struct context *context, struct span name)
{
    return device_name_fits(name, span_of(context->device->name));
}

struct status *context_keep_step(struct context *context, struct step *step)
{
    int64_t id = step_id(step);

    return catalog_put(&context->open_steps, KEY_OF(id), step);
}

void context_clean_up_step(struct context *context, int64_t step_id)
{
    catalog_remove(&context->open_steps, KEY_OF(step_id));
    if ((uint64_t)step_id != context->id)
        task_clean_up_step(context->task, step_id);
}
