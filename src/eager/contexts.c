#include "eager/contexts.h"

#include <inttypes.h>

#include "base/log.h"
#include "task/holdings.h"
#include "task/housekeeping.h"
#include "task/sample.h"

#define CONTEXTS_MAX 10000

static struct status closed = STATUS_CONSTANT(STATUS_ABORTED, "the context has been closed");
static struct status stopping = STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is stopping");

/* With the change lock held. */
static void close_chosen(struct contexts *contexts, bool (*is_due)(void *context, void *sweep),
                         void *sweep, struct status *reason)
{
    struct list swept = LIST_INIT(swept);

    catalog_sweep(&contexts->table, is_due, sweep, &swept);
    for (struct context *context; (context = catalog_next_swept(&swept)); object_unref(context))
        context_close(context, reason);
}

enum closing {
    WAS_ABSENT,
    WAS_CLOSED,
    HAS_LATER_VIEW
};

/* With the change lock held. */
static enum closing close_unless_later(struct contexts *contexts, uint64_t id, uint64_t view_id)
{
    struct context *context = catalog_get(&contexts->table, KEY_OF(id));
    enum closing closing = !context                     ? WAS_ABSENT
                           : context->view_id > view_id ? HAS_LATER_VIEW
                                                        : WAS_CLOSED;

    clients_note_use(contexts->task->clients, NULL);
    if (closing == WAS_CLOSED) {
        catalog_remove(&contexts->table, KEY_OF(id));
        context_close(context, &closed);
    }
    object_unref(context);
    return closing;
}

static struct status *create(struct contexts *contexts, const struct context_spec *spec)
{
    struct context *context;

    TRY(contexts->is_stopped ? &stopping : steps_check_serving(contexts->task->steps));
    if (close_unless_later(contexts, spec->id, spec->view_id) == HAS_LATER_VIEW)
        return invalid_argument("context %" PRIu64 " exists already, with a later view", spec->id);
    TRY(context_new(contexts->task, spec, &context));

    struct status *status = catalog_add(&contexts->table, KEY_OF(spec->id), context);
    if (status)
        context_close(context, status);
    else if (spec->keep_alive)
        housekeeping_by(contexts->task->housekeeping, clock_now() + spec->keep_alive);
    object_unref(context);
    return status;
}

struct status *contexts_create(struct contexts *contexts, const struct context_spec *spec)
{
    pthread_mutex_lock(&contexts->change_lock);
    struct status *status = create(contexts, spec);
    pthread_mutex_unlock(&contexts->change_lock);
    return status;
}

struct status *contexts_enter(struct contexts *contexts, uint64_t id, struct context **context)
{
    struct context *found = catalog_get(&contexts->table, KEY_OF(id));

    if (!found)
        return status_new(STATUS_ABORTED,
                          "Unable to find a context_id matching the specified one (%" PRIu64
                          "). Perhaps the worker was restarted, or the context was GC'd?",
                          id);
    *context = found;
    return NULL;
}

bool contexts_close(struct contexts *contexts, uint64_t id, uint64_t view_id)
{
    pthread_mutex_lock(&contexts->change_lock);
    enum closing closing = close_unless_later(contexts, id, view_id);
    pthread_mutex_unlock(&contexts->change_lock);
    return closing == WAS_CLOSED;
}

static void close_all(struct contexts *contexts, struct status *reason)
{
    pthread_mutex_lock(&contexts->change_lock);
    contexts->is_stopped |= reason == &stopping;
    close_chosen(contexts, NULL, NULL, reason);
    pthread_mutex_unlock(&contexts->change_lock);
}

void contexts_close_all(struct contexts *contexts)
{
    close_all(contexts, &closed);
}

/* Expiry */

struct sweep {
    struct contexts *contexts;
    const char *successor;
    int64_t now, next; /* when the first of the others may fall silent */
};

/* A request that is still running holds a reference. */
static int64_t silent_at(const struct context *context, int64_t now)
{
    if (!context->keep_alive)
        return NEVER;
    return (object_is_unique(context) ? context->client.last_used : now) + context->keep_alive;
}

static bool has_expired(void *counted, void *self)
{
    const struct context *context = counted;
    struct sweep *sweep = self;
    bool is_succeeded = *sweep->successor && string_equal(sweep->successor, context->client_name);
    int64_t due = silent_at(context, sweep->now);

    if (clients_judge(context->task->clients, &context->client) >=
        (is_succeeded ? CLIENT_HUNG_UP : CLIENT_DEAD)) {
        log_info("dropped context %" PRIu64 ": its client %s has gone", context->id,
                 context->client_name);
    } else if (due <= sweep->now) {
        log_info("dropped context %" PRIu64 ": its client was silent for %.0f s", context->id,
                 clock_seconds(context->keep_alive));
    } else {
        sweep->next = MIN(sweep->next, due);
        return false;
    }
    sweep->contexts->expired++;
    return true;
}

void contexts_expire(struct contexts *contexts, const char *successor)
{
    struct sweep sweep = {contexts, successor, clock_now(), NEVER};

    pthread_mutex_lock(&contexts->change_lock);
    close_chosen(contexts, has_expired, &sweep, &closed);
    pthread_mutex_unlock(&contexts->change_lock);
    housekeeping_by(contexts->task->housekeeping, sweep.next);
}

/* As a feature */

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    struct contexts *contexts = self;

    contexts->task = task;
    catalog_init_limited(&contexts->table, CONTEXTS_MAX, "contexts are open");
    pthread_mutex_init(&contexts->change_lock, NULL);
    return NULL;
}

static void stop(void *self)
{
    close_all(self, &stopping);
}

static void done(void *self)
{
    struct contexts *contexts = self;

    catalog_done(&contexts->table);
    pthread_mutex_destroy(&contexts->change_lock);
}

static size_t count_clients(void *self)
{
    struct contexts *contexts = self;

    return clients_count_present(contexts->task->clients, &contexts->table);
}

static void expire(void *self, UNUSED int64_t patience)
{
    contexts_expire(self, "");
}

static size_t count_handles(void *context, UNUSED void *nothing)
{
    return handles_count(&((struct context *)context)->handles);
}

static void count(void *self, struct sample *sample)
{
    struct contexts *contexts = self;

    sample_add(sample, "contexts", GAUGE, catalog_count(&contexts->table), "Eager contexts");
    sample_add(sample, "contexts_expired", TOTAL, contexts->expired,
               "Contexts whose client fell silent");
    sample_add(sample, "handles", GAUGE, catalog_visit(&contexts->table, count_handles, NULL),
               "Tensors that eager clients keep here");
}

static struct status *list_holders(void *self, struct arena *arena, struct buffer *holders)
{
    struct context **all;
    size_t context_count;

    TRY(catalog_list(&((struct contexts *)self)->table, arena, &all, &context_count));
    for (size_t i = 0; i < context_count; i++) {
        struct view *view = context_view(all[i]);
        struct holder holder = {view->session, all[i]->id, handles_count(&all[i]->handles),
                                handles_bytes(&all[i]->handles)};

        TRY(arena_adopt(arena, view));
        buffer_append(holders, &holder, sizeof holder);
    }
    return NULL;
}

const struct feature eager_feature = {
    .services = {&eager_service},
    .size = sizeof(struct contexts),
    .init = init,
    .stop = stop,
    .done = done,
    .name = "eager",
    .save = contexts_save,
    .load = contexts_load,
    .count_clients = count_clients,
    .expire = expire,
    .count = count,
    .list_holders = list_holders,
};
