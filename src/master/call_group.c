#include "master/call_group.h"

#include "base/log.h"
#include "base/memory.h"
#include "master/session.h"

/* A task that is not up is dialled afresh, and named in the log, this often. */
#define PATIENCE (5 * SECOND)

/* A task may report that its step was cancelled before another reports why. */
#define WAIT_FOR_CAUSE (200 * MILLISECOND)

#define TASKS_IN_ERROR 8

struct pending_call {
    struct list link;
    struct call_group *group;
    struct worker_call call;
    int64_t since;
};

static const char *method_of(const struct worker_call *call)
{
    return strrchr(call->path, '/') + 1;
}

static void call_group_destroy(void *self)
{
    struct call_group *group = self;

    object_unref(group->arena);
    object_unref(group->failure);
    cancellation_done(&group->cancellation);
    pthread_mutex_destroy(&group->lock);
    mem_free(group);
}

/* With the lock held. The timer holds a reference while it is set. */
static void set_timer(struct call_group *group, int64_t delay)
{
    struct timers *timers = group->master->task->timers;

    if (!timer_stop(timers, &group->timer))
        object_ref(group);
    timer_set(timers, &group->timer, clock_now() + delay);
}

/* Borrows `reason`, which counts only if nothing has failed before. */
static void cancel(struct call_group *group, struct status *reason)
{
    pthread_mutex_lock(&group->lock);
    if (!group->failure)
        group->failure = object_ref(reason);
    reason = object_ref(group->failure);
    pthread_mutex_unlock(&group->lock);

    object_ref(group);
    cancellation_cancel(&group->cancellation, reason);
    object_unref(reason);
    object_unref(group);
}

static struct status *describe_timeout(struct call_group *group)
{
    struct status *status = status_new(
        STATUS_DEADLINE_EXCEEDED, "Timed out waiting for notification: the timeout has passed");
    size_t count = 0;

    pthread_mutex_lock(&group->lock);
    LIST_EACH (pending, &group->calls, struct pending_call, link) {
        const struct cluster_task *task = pending->call.task;

        if (count++ < TASKS_IN_ERROR)
            status = status_suffix(status, "; " TASK_FORMAT " at %s has not answered %s", task->job,
                                   task->index, task->address, method_of(&pending->call));
    }
    pthread_mutex_unlock(&group->lock);
    return count > TASKS_IN_ERROR
               ? status_suffix(status, "; nor have %zu more", count - TASKS_IN_ERROR)
               : status;
}

static void time_is_up(struct timer *timer)
{
    struct call_group *group = CONTAINER_OF(timer, struct call_group, timer);
    struct status *reason = describe_timeout(group);

    cancel(group, reason);
    object_unref(reason);
    object_unref(group);
}

static struct status *enlist(struct master *master, struct call_group *group)
{
    static struct status stopped = STATUS_CONSTANT(STATUS_UNAVAILABLE, "the master has stopped");
    static struct status closed =
        STATUS_CONSTANT(STATUS_CANCELLED, "Session has been closed, and its step was cancelled.");
    struct status *status = NULL;

    pthread_mutex_lock(&master->lock);
    if (master->is_stopped)
        status = &stopped;
    else if (group->session && group->session->is_closed)
        status = &closed;
    else
        list_append(&master->groups, &group->link);
    pthread_mutex_unlock(&master->lock);
    return status;
}

struct status *call_group_new(struct master *master, struct master_session *session,
                              struct call_group **group)
{
    struct call_group *new = mem_zalloc(1, sizeof *new);
    struct status *status;

    if (!new)
        return status_no_memory();
    object_init(&new->object, call_group_destroy);
    new->master = master;
    new->session = session;
    join_begin(&new->round);
    cancellation_init(&new->cancellation);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->calls);
    timer_init(&new->timer, time_is_up);
    if ((status = arena_new(&new->arena)) || (status = enlist(master, new))) {
        object_unref(new);
        return status;
    }
    object_ref(session);
    *group = new;
    return NULL;
}

void call_group_unlimit(struct call_group *group)
{
    if (timer_stop(group->master->task->timers, &group->timer))
        object_unref(group);
}

/* All that refers to the master is released before the master can see the group gone. */
void call_group_end(struct call_group *group)
{
    struct master *master = group->master;

    call_group_unlimit(group);
    object_unref(group->arena);
    group->arena = NULL;
    object_unref(group->session);

    pthread_mutex_lock(&master->lock);
    list_remove(&group->link);
    if (master->is_stopped)
        pthread_cond_broadcast(&master->became_idle);
    pthread_mutex_unlock(&master->lock);
    object_unref(group);
}

static void client_gave_up(void *group)
{
    static struct status gone = STATUS_CONSTANT(STATUS_CANCELLED, "the client has given up");

    cancel(group, &gone);
}

struct status *call_group_follow(struct call_group *group, struct rpc_call *rpc)
{
    TRY(arena_adopt(rpc_arena(rpc), object_ref(group)));
    rpc_on_cancel(rpc, client_gave_up, group);
    return NULL;
}

void call_group_limit(struct call_group *group, int64_t milliseconds)
{
    if (milliseconds <= 0 || milliseconds > NEVER / 2 / MILLISECOND)
        return;
    pthread_mutex_lock(&group->lock);
    set_timer(group, milliseconds * MILLISECOND);
    pthread_mutex_unlock(&group->lock);
}

void call_group_abort(struct call_group *group, struct status *status)
{
    if (!status)
        return;

    bool is_cause = status->code != STATUS_CANCELLED;
    pthread_mutex_lock(&group->lock);
    if (!group->failure && !is_cause) {
        group->failure = object_ref(status);
        if (!list_is_empty(&group->calls))
            set_timer(group, WAIT_FOR_CAUSE);
    } else if (is_cause && status_code(group->failure) == STATUS_CANCELLED &&
               !cancellation_reason(&group->cancellation)) {
        object_unref(group->failure);
        group->failure = object_ref(status);
    }
    bool may_learn_more = !is_cause && !list_is_empty(&group->calls);
    pthread_mutex_unlock(&group->lock);

    if (!may_learn_more)
        cancel(group, status);
    object_unref(status);
}

void call_group_hold(struct call_group *group)
{
    join_add(&group->round, 1);
}

void call_group_release(struct call_group *group, struct status *status)
{
    call_group_abort(group, status);
    if (!join_leave(&group->round, NULL))
        return;
    join_begin(&group->round);
    pthread_mutex_lock(&group->lock);
    status = object_ref(group->failure);
    pthread_mutex_unlock(&group->lock);
    group->next(group->context, status);
}

void call_group_then(struct call_group *group, continuation *next, void *context)
{
    group->next = next;
    group->context = context;
    call_group_release(group, NULL);
}

static void call_answered(void *context, struct status *status, struct wire_reader reply);

static void send_call(struct pending_call *pending, struct wire_writer *request)
{
    struct call_group *group = pending->group;
    const struct worker_call *call = &pending->call;

    peers_send(group->master->task->peers, call->task,
               &(struct rpc_request){.path = call->path,
                                     .cancellation = &group->cancellation,
                                     .timeout = call->is_patient ? PATIENCE : 0,
                                     .wait_for_ready = call->is_patient,
                                     .done = call_answered,
                                     .context = pending},
               request);
}

static void call_answered(void *context, struct status *status, struct wire_reader reply)
{
    struct pending_call *pending = context;
    struct call_group *group = pending->group;
    const struct worker_call *call = &pending->call;
    const struct cluster_task *task = call->task;
    bool is_cancelled = cancellation_reason(&group->cancellation);

    if (call->is_patient && status_code(status) == STATUS_DEADLINE_EXCEEDED && !is_cancelled) {
        log_warning("a client is still waiting for " TASK_FORMAT " at %s", task->job, task->index,
                    task->address);
        object_unref(status);
        send_call(pending, &(struct wire_writer){0});
        return;
    }

    bool is_named = status_code(status) == STATUS_UNAVAILABLE;
    if (!status && call->answered)
        status = call->answered(call->context, reply);
    if (status && call->is_optional) {
        log_warning("%s failed: %s", method_of(call), status->message);
        object_unref(status);
        status = NULL;
    }
    if (!is_named && !is_cancelled)
        status = status_prefix(status, "From " TASK_FORMAT ":\n", task->job, task->index);

    pthread_mutex_lock(&group->lock);
    list_remove(&pending->link);
    pthread_mutex_unlock(&group->lock);
    mem_free(pending);
    call_group_release(group, status);
}

void call_group_add(struct call_group *group, const struct worker_call *call,
                    struct wire_writer *request)
{
    struct pending_call *pending = mem_alloc(sizeof *pending);

    if (!pending) {
        wire_writer_done(request);
        call_group_abort(group, status_no_memory());
        return;
    }
    *pending = (struct pending_call){.group = group, .call = *call, .since = clock_now()};
    call_group_hold(group);
    pthread_mutex_lock(&group->lock);
    list_append(&group->calls, &pending->link);
    pthread_mutex_unlock(&group->lock);
    send_call(pending, request);
}

static struct call_group *doom_next(struct master *master, const struct master_session *session)
{
    struct call_group *found = NULL;

    pthread_mutex_lock(&master->lock);
    LIST_EACH (group, &master->groups, struct call_group, link) {
        if (!group->is_doomed && (!session || group->session == session)) {
            group->is_doomed = true;
            found = object_ref(group);
            break;
        }
    }
    pthread_mutex_unlock(&master->lock);
    return found;
}

void call_groups_cancel(struct master *master, const struct master_session *session,
                        struct status *reason)
{
    for (struct call_group *group; (group = doom_next(master, session));) {
        cancel(group, reason);
        object_unref(group);
    }
}

static void list_calls(struct call_group *group, struct arena *arena, struct buffer *waits)
{
    pthread_mutex_lock(&group->lock);
    LIST_EACH (pending, &group->calls, struct pending_call, link) {
        const struct cluster_task *task = pending->call.task;

        waits_add(waits, arena,
                  (struct wait){.step_id = group->step_id,
                                .kind = WAIT_FOR_ANSWER,
                                .tensor = method_of(&pending->call),
                                .task = arena_printf(arena, TASK_FORMAT, task->job, task->index),
                                .duration = clock_now() - pending->since});
    }
    pthread_mutex_unlock(&group->lock);
}

void call_groups_list_waits(void *self, struct arena *arena, struct buffer *waits)
{
    struct master *master = self;

    pthread_mutex_lock(&master->lock);
    LIST_EACH (group, &master->groups, struct call_group, link)
        list_calls(group, arena, waits);
    pthread_mutex_unlock(&master->lock);
}
