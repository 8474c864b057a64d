#include "eager/contexts.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/memory.h"
#include "task/core.h"

struct contexts {
    struct worker *worker;

    /* Held while contexts come or go, so that one has given up its step before the next of the same
     * id opens it. Taken before the other, and never by a request that only looks one up. */
    pthread_mutex_t change_lock;
    struct timer sweep;
    int64_t next_sweep;
    bool is_stopped;

    pthread_mutex_t lock;
    struct map table; /* holds a reference to each */
    int64_t last_used;
    uint64_t expired;
};

static struct status closed = STATUS_CONSTANT(STATUS_ABORTED, "the context has been closed");
static struct status stopping = STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is stopping");

static struct context *find(struct contexts *contexts, uint64_t id)
{
    return MAP_FIND(&contexts->table, &id, sizeof id, struct context, entry);
}

static void lock_for_use(struct contexts *contexts)
{
    pthread_mutex_lock(&contexts->lock);
    contexts->last_used = clock_now();
}

static void remove_context(struct contexts *contexts, struct context *context, struct list *removed)
{
    map_remove(&contexts->table, &context->entry);
    list_append(removed, &context->link);
}

/* Called with the table's lock held; returns without it. */
static void unlock_and_close(struct contexts *contexts, struct list *removed, struct status *reason)
{
    pthread_mutex_unlock(&contexts->lock);
    LIST_EACH (context, removed, struct context, link) {
        context_close(context, reason);
        object_unref(context);
    }
}

static void sweep_by(struct contexts *contexts, int64_t when)
{
    if (when < contexts->next_sweep && !contexts->is_stopped) {
        contexts->next_sweep = when;
        timer_set(contexts->worker->timers, &contexts->sweep, when);
    }
}

/* A request that is still running holds a reference. */
static int64_t expiry_of(const struct context *context, int64_t now)
{
    if (!context->keep_alive)
        return NEVER;
    return (object_is_unique(context) ? context->last_used : now) + context->keep_alive;
}

static void sweep(struct timer *timer)
{
    struct contexts *contexts = CONTAINER_OF(timer, struct contexts, sweep);
    struct list removed = LIST_INIT(removed);
    int64_t now = clock_now(), next = NEVER;

    pthread_mutex_lock(&contexts->change_lock);
    pthread_mutex_lock(&contexts->lock);
    MAP_EACH (context, &contexts->table, struct context, entry) {
        int64_t expiry = expiry_of(context, now);

        if (expiry > now) {
            next = MIN(next, expiry);
            continue;
        }
        log_info("dropped context %" PRIu64 ": its client was silent for %.0f s", context->id,
                 clock_seconds(context->keep_alive));
        contexts->expired++;
        remove_context(contexts, context, &removed);
    }
    unlock_and_close(contexts, &removed, &closed);
    contexts->next_sweep = NEVER;
    sweep_by(contexts, next);
    pthread_mutex_unlock(&contexts->change_lock);
}

struct status *contexts_new(struct worker *worker, struct contexts **contexts)
{
    struct contexts *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct contexts){.worker = worker, .next_sweep = NEVER};
    pthread_mutex_init(&new->change_lock, NULL);
    pthread_mutex_init(&new->lock, NULL);
    timer_init(&new->sweep, sweep);
    *contexts = new;
    return NULL;
}

void contexts_free(struct contexts *contexts)
{
    if (!contexts)
        return;
    pthread_mutex_destroy(&contexts->change_lock);
    pthread_mutex_destroy(&contexts->lock);
    mem_free(contexts);
}

/* With the change lock held. False if the context stays. */
static bool close_unless_later(struct contexts *contexts, uint64_t id, uint64_t view_id)
{
    struct list removed = LIST_INIT(removed);

    lock_for_use(contexts);
    struct context *context = find(contexts, id);
    bool is_later = context && context->view_id > view_id;
    if (context && !is_later)
        remove_context(contexts, context, &removed);
    unlock_and_close(contexts, &removed, &closed);
    return !is_later;
}

static struct status *create(struct contexts *contexts, const struct context_spec *spec)
{
    struct context *context;

    TRY(contexts->is_stopped ? &stopping : steps_check_serving(contexts->worker->steps));
    if (!close_unless_later(contexts, spec->id, spec->view_id))
        return invalid_argument("context %" PRIu64 " exists already, with a later view", spec->id);
    if (map_count(&contexts->table) >= CONTEXTS_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d contexts are open, which is the limit",
                          CONTEXTS_MAX);
    TRY(context_new(contexts->worker, spec, &context));

    lock_for_use(contexts);
    struct status *status =
        map_insert(&contexts->table, &context->entry, &context->id, sizeof context->id);
    pthread_mutex_unlock(&contexts->lock);
    if (status) {
        context_close(context, status);
        object_unref(context);
    } else {
        sweep_by(contexts, expiry_of(context, clock_now()));
    }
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
    pthread_mutex_lock(&contexts->lock);
    struct context *found = object_ref(find(contexts, id));
    pthread_mutex_unlock(&contexts->lock);

    if (!found)
        return status_new(STATUS_ABORTED,
                          "Unable to find a context_id matching the specified one (%" PRIu64
                          "). Perhaps the worker was restarted, or the context was GC'd?",
                          id);
    *context = found;
    return NULL;
}

void contexts_close(struct contexts *contexts, uint64_t id, uint64_t view_id)
{
    pthread_mutex_lock(&contexts->change_lock);
    close_unless_later(contexts, id, view_id);
    pthread_mutex_unlock(&contexts->change_lock);
}

bool contexts_drop(struct contexts *contexts, uint64_t id)
{
    pthread_mutex_lock(&contexts->change_lock);
    bool was_there = find(contexts, id) && close_unless_later(contexts, id, UINT64_MAX);
    pthread_mutex_unlock(&contexts->change_lock);
    return was_there;
}

static void close_all(struct contexts *contexts, struct status *reason)
{
    struct list removed = LIST_INIT(removed);

    pthread_mutex_lock(&contexts->change_lock);
    contexts->is_stopped |= reason == &stopping;
    pthread_mutex_lock(&contexts->lock);
    MAP_EACH (context, &contexts->table, struct context, entry)
        remove_context(contexts, context, &removed);
    unlock_and_close(contexts, &removed, reason);
    pthread_mutex_unlock(&contexts->change_lock);
}

void contexts_close_all(struct contexts *contexts)
{
    close_all(contexts, &closed);
}

void contexts_stop(struct contexts *contexts)
{
    close_all(contexts, &stopping);
    timer_stop_and_wait(contexts->worker->timers, &contexts->sweep);
}

static struct status *list_locked(struct contexts *contexts, struct arena *arena,
                                  struct context ***list, size_t *count)
{
    struct context **items;
    size_t used = 0;

    ARENA_TRY(arena, items, map_count(&contexts->table));
    MAP_EACH (context, &contexts->table, struct context, entry) {
        TRY(arena_adopt(arena, object_ref(context)));
        items[used++] = context;
    }
    *list = items;
    *count = used;
    return NULL;
}

struct status *contexts_list(struct contexts *contexts, struct arena *arena, struct context ***list,
                             size_t *count)
{
    pthread_mutex_lock(&contexts->lock);
    struct status *status = list_locked(contexts, arena, list, count);
    pthread_mutex_unlock(&contexts->lock);
    return status;
}

struct context_stats contexts_stats(struct contexts *contexts)
{
    pthread_mutex_lock(&contexts->lock);
    struct context_stats stats = {map_count(&contexts->table), .expired = contexts->expired};
    MAP_EACH (context, &contexts->table, struct context, entry)
        stats.handles += handles_count(&context->handles);
    pthread_mutex_unlock(&contexts->lock);
    return stats;
}

int64_t contexts_last_used(struct contexts *contexts)
{
    pthread_mutex_lock(&contexts->lock);
    int64_t last_used = contexts->last_used;
    MAP_EACH (context, &contexts->table, struct context, entry)
        last_used = MAX(last_used, (int64_t)context->last_used);
    pthread_mutex_unlock(&contexts->lock);
    return last_used;
}

static enum presence judge(const struct expiry *expiry, const struct context *context)
{
    return expiry_judge(expiry, (struct client_trace){context->client_incarnation,
                                                      context->connection, context->last_used});
}

bool contexts_have_client(struct contexts *contexts, const struct expiry *expiry)
{
    bool found = false;

    pthread_mutex_lock(&contexts->lock);
    MAP_EACH (context, &contexts->table, struct context, entry)
        found |= judge(expiry, context) == CLIENT_PRESENT;
    pthread_mutex_unlock(&contexts->lock);
    return found;
}

void contexts_drop_dead(struct contexts *contexts, const struct expiry *expiry,
                        const char *successor)
{
    struct list removed = LIST_INIT(removed);

    pthread_mutex_lock(&contexts->change_lock);
    pthread_mutex_lock(&contexts->lock);
    MAP_EACH (context, &contexts->table, struct context, entry) {
        bool is_succeeded = successor && *successor && string_equal(successor, context->client);

        if (judge(expiry, context) < (is_succeeded ? CLIENT_HUNG_UP : CLIENT_DEAD))
            continue;
        log_info("dropped context %" PRIu64 ": its client %s has gone", context->id,
                 context->client);
        contexts->expired++;
        remove_context(contexts, context, &removed);
    }
    unlock_and_close(contexts, &removed, &closed);
    pthread_mutex_unlock(&contexts->change_lock);
}
