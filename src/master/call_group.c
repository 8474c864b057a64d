#include "master/call_group.h"

#include "base/log.h"
#include "base/memory.h"
#include "master/session.h"

/* A task that is not up is dialled afresh, and named in the log, this often. */
#define PATIENCE (5 * SECOND)

/* A task may report that its step was cancelled before another reports why. */
#define WAIT_FOR_CAUSE (200 * MILLISECOND)

#define TASKS_IN_ERROR 8
#define TASK_FORMAT "/job:%s/replica:0/task:%d"

struct pending_errand {
    struct list link;
    struct operation *operation;
    struct errand errand;
    int64_t since;
};

static const char *method_of(const struct errand *errand)
{
    return strrchr(errand->path, '/') + 1;
}

static void operation_destroy(void *self)
{
    struct operation *operation = self;

    object_unref(operation->arena);
    object_unref(operation->failure);
    cancellation_done(&operation->cancellation);
    pthread_mutex_destroy(&operation->lock);
    mem_free(operation);
}

/* With the lock held. The timer holds a reference while it is set. */
static void set_timer(struct operation *operation, int64_t delay)
{
    struct timers *timers = operation->master->worker->timers;

    if (!timer_stop(timers, &operation->timer))
        object_ref(operation);
    timer_set(timers, &operation->timer, clock_now() + delay);
}

/* Borrows `reason`, which counts only if nothing has failed before. */
static void cancel(struct operation *operation, struct status *reason)
{
    pthread_mutex_lock(&operation->lock);
    if (!operation->failure)
        operation->failure = object_ref(reason);
    reason = object_ref(operation->failure);
    pthread_mutex_unlock(&operation->lock);

    object_ref(operation);
    cancellation_cancel(&operation->cancellation, reason);
    object_unref(reason);
    object_unref(operation);
}

static struct status *describe_timeout(struct operation *operation)
{
    struct status *status = status_new(STATUS_DEADLINE_EXCEEDED, "the timeout has passed");
    size_t count = 0;

    pthread_mutex_lock(&operation->lock);
    LIST_EACH (pending, &operation->errands, struct pending_errand, link) {
        const struct cluster_task *task = pending->errand.task;

        if (count++ < TASKS_IN_ERROR)
            status = status_suffix(status, "; " TASK_FORMAT " at %s has not answered %s", task->job,
                                   task->index, task->address, method_of(&pending->errand));
    }
    pthread_mutex_unlock(&operation->lock);
    return count > TASKS_IN_ERROR
               ? status_suffix(status, "; nor have %zu more", count - TASKS_IN_ERROR)
               : status;
}

static void time_is_up(struct timer *timer)
{
    struct operation *operation = CONTAINER_OF(timer, struct operation, timer);
    struct status *reason = describe_timeout(operation);

    cancel(operation, reason);
    object_unref(reason);
    object_unref(operation);
}

static struct status *enlist(struct master *master, struct operation *operation)
{
    static struct status stopped = STATUS_CONSTANT(STATUS_UNAVAILABLE, "the master has stopped");
    static struct status closed = STATUS_CONSTANT(STATUS_CANCELLED, "Session has been closed.");
    struct status *status = NULL;

    pthread_mutex_lock(&master->lock);
    if (master->is_stopped)
        status = &stopped;
    else if (operation->session && operation->session->is_closed)
        status = &closed;
    else
        list_append(&master->operations, &operation->link);
    pthread_mutex_unlock(&master->lock);
    return status;
}

struct status *operation_new(struct master *master, struct master_session *session,
                             struct operation **operation)
{
    struct operation *new = mem_zalloc(1, sizeof *new);
    struct status *status;

    if (!new)
        return status_no_memory();
    object_init(&new->object, operation_destroy);
    new->master = master;
    new->session = session;
    new->pending = 1; /* for whoever starts the round */
    cancellation_init(&new->cancellation);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->errands);
    timer_init(&new->timer, time_is_up);
    if ((status = arena_new(&new->arena)) || (status = enlist(master, new))) {
        object_unref(new);
        return status;
    }
    object_ref(session);
    *operation = new;
    return NULL;
}

void operation_unlimit(struct operation *operation)
{
    if (timer_stop(operation->master->worker->timers, &operation->timer))
        object_unref(operation);
}

/* All that refers to the master is released before the master can see the operation gone. */
void operation_end(struct operation *operation)
{
    struct master *master = operation->master;

    operation_unlimit(operation);
    object_unref(operation->arena);
    operation->arena = NULL;
    object_unref(operation->session);

    pthread_mutex_lock(&master->lock);
    list_remove(&operation->link);
    if (master->is_stopped)
        pthread_cond_broadcast(&master->became_idle);
    pthread_mutex_unlock(&master->lock);
    object_unref(operation);
}

static void client_gave_up(void *operation)
{
    static struct status gone = STATUS_CONSTANT(STATUS_CANCELLED, "the client has given up");

    cancel(operation, &gone);
}

struct status *operation_follow(struct operation *operation, struct rpc_call *rpc)
{
    TRY(arena_adopt(rpc_arena(rpc), object_ref(operation)));
    rpc_on_cancel(rpc, client_gave_up, operation);
    return NULL;
}

void operation_limit(struct operation *operation, int64_t milliseconds)
{
    if (milliseconds <= 0 || milliseconds > NEVER / 2 / MILLISECOND)
        return;
    pthread_mutex_lock(&operation->lock);
    set_timer(operation, milliseconds * MILLISECOND);
    pthread_mutex_unlock(&operation->lock);
}

void operation_abort(struct operation *operation, struct status *status)
{
    if (!status)
        return;

    bool is_cause = status->code != STATUS_CANCELLED;
    pthread_mutex_lock(&operation->lock);
    if (!operation->failure && !is_cause) {
        operation->failure = object_ref(status);
        if (!list_is_empty(&operation->errands))
            set_timer(operation, WAIT_FOR_CAUSE);
    } else if (is_cause && status_code(operation->failure) == STATUS_CANCELLED &&
               !cancellation_reason(&operation->cancellation)) {
        object_unref(operation->failure);
        operation->failure = object_ref(status);
    }
    bool may_learn_more = !is_cause && !list_is_empty(&operation->errands);
    pthread_mutex_unlock(&operation->lock);

    if (!may_learn_more)
        cancel(operation, status);
    object_unref(status);
}

void operation_hold(struct operation *operation)
{
    pthread_mutex_lock(&operation->lock);
    operation->pending++;
    pthread_mutex_unlock(&operation->lock);
}

void operation_release(struct operation *operation, struct status *status)
{
    operation_abort(operation, status);

    pthread_mutex_lock(&operation->lock);
    bool is_last = operation->pending == 1;
    if (is_last)
        status = object_ref(operation->failure);
    else
        operation->pending--;
    pthread_mutex_unlock(&operation->lock);

    if (is_last)
        operation->next(operation->context, status);
}

void operation_then(struct operation *operation, continuation *next, void *context)
{
    operation->next = next;
    operation->context = context;
    operation_release(operation, NULL);
}

static void errand_answered(void *context, struct status *status, struct wire_reader reply);

static void send_errand(struct pending_errand *pending, struct wire_writer *request)
{
    struct operation *operation = pending->operation;
    const struct errand *errand = &pending->errand;

    peers_send(operation->master->server->peers, errand->task,
               &(struct rpc_request){.path = errand->path,
                                     .cancellation = &operation->cancellation,
                                     .timeout = errand->is_patient ? PATIENCE : 0,
                                     .wait_for_ready = errand->is_patient,
                                     .done = errand_answered,
                                     .context = pending},
               request);
}

static void errand_answered(void *context, struct status *status, struct wire_reader reply)
{
    struct pending_errand *pending = context;
    struct operation *operation = pending->operation;
    const struct errand *errand = &pending->errand;
    const struct cluster_task *task = errand->task;
    bool is_cancelled = cancellation_reason(&operation->cancellation);

    if (errand->is_patient && status_code(status) == STATUS_DEADLINE_EXCEEDED && !is_cancelled) {
        log_warning("a client is still waiting for " TASK_FORMAT " at %s", task->job, task->index,
                    task->address);
        object_unref(status);
        send_errand(pending, &(struct wire_writer){0});
        return;
    }

    bool is_named = status_code(status) == STATUS_UNAVAILABLE;
    if (!status && errand->answered)
        status = errand->answered(errand->context, reply);
    if (status && errand->is_optional) {
        log_warning("%s failed: %s", method_of(errand), status->message);
        object_unref(status);
        status = NULL;
    }
    if (!is_named && !is_cancelled)
        status = status_prefix(status, "From " TASK_FORMAT ":\n", task->job, task->index);

    pthread_mutex_lock(&operation->lock);
    list_remove(&pending->link);
    pthread_mutex_unlock(&operation->lock);
    mem_free(pending);
    operation_release(operation, status);
}

void operation_call(struct operation *operation, const struct errand *errand,
                    struct wire_writer *request)
{
    struct pending_errand *pending = mem_alloc(sizeof *pending);

    if (!pending) {
        wire_writer_done(request);
        operation_abort(operation, status_no_memory());
        return;
    }
    *pending =
        (struct pending_errand){.operation = operation, .errand = *errand, .since = clock_now()};
    pthread_mutex_lock(&operation->lock);
    operation->pending++;
    list_append(&operation->errands, &pending->link);
    pthread_mutex_unlock(&operation->lock);
    send_errand(pending, request);
}

static struct operation *doom_next(struct master *master, const struct master_session *session)
{
    struct operation *found = NULL;

    pthread_mutex_lock(&master->lock);
    LIST_EACH (operation, &master->operations, struct operation, link) {
        if (!operation->is_doomed && (!session || operation->session == session)) {
            operation->is_doomed = true;
            found = object_ref(operation);
            break;
        }
    }
    pthread_mutex_unlock(&master->lock);
    return found;
}

void operations_cancel(struct master *master, const struct master_session *session,
                       struct status *reason)
{
    for (struct operation *operation; (operation = doom_next(master, session));) {
        cancel(operation, reason);
        object_unref(operation);
    }
}

static void list_errands(struct operation *operation, struct arena *arena, struct text *waits)
{
    pthread_mutex_lock(&operation->lock);
    LIST_EACH (pending, &operation->errands, struct pending_errand, link) {
        const struct cluster_task *task = pending->errand.task;
        struct wait wait = {.step_id = operation->step_id,
                            .kind = WAIT_FOR_ANSWER,
                            .tensor = method_of(&pending->errand),
                            .task = arena_printf(arena, TASK_FORMAT, task->job, task->index),
                            .duration = clock_now() - pending->since};

        if (!wait.task && !waits->failure)
            waits->failure = arena_failure(arena);
        text_append(waits, &wait, sizeof wait);
    }
    pthread_mutex_unlock(&operation->lock);
}

struct status *master_list_waits(struct master *master, struct arena *arena, struct wait **waits,
                                 size_t *count)
{
    struct text all = {0};

    text_append(&all, *waits, *count * sizeof **waits);
    pthread_mutex_lock(&master->lock);
    LIST_EACH (operation, &master->operations, struct operation, link)
        list_errands(operation, arena, &all);
    pthread_mutex_unlock(&master->lock);
    TRY(arena_take_array(arena, &all, sizeof **waits, waits, count));
    waits_sort(*waits, *count);
    return NULL;
}
