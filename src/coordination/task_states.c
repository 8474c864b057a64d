/* The state of each task, as the leader keeps it, and how news of a failure spreads. */
#include "base/log.h"
#include "coordination/leader_state.h"

#define REPORT_TIMEOUT (10 * SECOND)

#define aborted(...) status_new(STATUS_ABORTED, __VA_ARGS__)

size_t task_position(const struct leader *leader, const task_name *name)
{
    const struct cluster_spec *names = leader->settings->tasks;
    const struct cluster_task *found =
        name ? cluster_spec_find(names, span_of(name->job_name), name->task_id) : NULL;

    return found ? (size_t)(found - names->tasks) : NO_TASK;
}

struct status *task_record_find(struct leader *leader, const task_name *name,
                                struct task_record **task)
{
    size_t position = task_position(leader, name);

    if (position == NO_TASK)
        return invalid_argument(TASK_FORMAT " is not among the coordinated tasks",
                                name ? name->job_name : "", name ? name->task_id : 0);
    *task = &leader->tasks[position];
    return NULL;
}

static void set_state(struct leader *leader, struct task_record *task, enum task_state state,
                      struct status *error)
{
    object_unref(task->error);
    task->error = object_ref(error);
    task->state = state;
    task->expires = clock_now() + leader->settings->heartbeat_timeout;
}

void task_record_connect(struct leader *leader, struct task_record *task)
{
    if (task->state != TASK_CONNECTED)
        log_info(TASK_FORMAT " has registered", TASK_ARGS(task));
    set_state(leader, task, TASK_CONNECTED, NULL);
    leader_check_at(leader, task->expires);
}

static void stop_counting_on(struct leader *leader, const struct task_record *task,
                             const char *reason)
{
    barriers_lose_task(leader, (size_t)(task - leader->tasks), reason);
    alive_queries_check(leader);
}

struct status *task_record_disconnect(struct leader *leader, struct task_record *task)
{
    static struct status gone = STATUS_CONSTANT(STATUS_CANCELLED, "the task has signed off");

    if (task->state == TASK_DISCONNECTED)
        return failed_precondition(TASK_FORMAT " is not registered", TASK_ARGS(task));
    log_info(TASK_FORMAT " has signed off", TASK_ARGS(task));
    set_state(leader, task, TASK_DISCONNECTED, NULL);
    stop_counting_on(leader, task, "it has signed off");
    waiters_answer(leader, &task->poll, &gone);
    return NULL;
}

/* Failures */

void task_record_fail(struct leader *leader, struct task_record *task, struct status *error)
{
    if (task->state == TASK_FAILED)
        return;
    log_warning(TASK_FORMAT " has failed: %s", TASK_ARGS(task), error->message);
    set_state(leader, task, TASK_FAILED, error);
    stop_counting_on(leader, task, error->message);
}

static bool concerns_others(const struct leader *leader, const struct task_record *failed)
{
    const Tensorflow__CoordinationServiceConfig *config = leader->settings->config;

    for (size_t i = 0; i < config->n_recoverable_jobs; i++)
        if (string_equal(config->recoverable_jobs[i], failed->name->job))
            return false;
    return !failed->is_recoverable;
}

/* A stock task that a client's context has enrolled refuses every report, so this is no warning. */
static void reported(void *leader, struct status *status, UNUSED struct wire_reader reply)
{
    if (status)
        log_debug("a task was not told of a failure: %s", status->message);
    object_unref(status);
    object_unref(leader);
}

static void send_report(struct leader *leader, const struct task_record *task,
                        const Tensorflow__ReportErrorToTaskRequest *request)
{
    const struct cluster_task *target =
        cluster_spec_find(leader->cluster, span_of(task->name->job), task->name->index);
    struct wire_writer message = {0};

    if (!target)
        return;
    message_encode(&message, request);
    peers_send(leader->peers, target,
               &(struct rpc_request){.path = COORDINATION_PATH("ReportErrorToTask"),
                                     .cancellation = &leader->stopping,
                                     .timeout = REPORT_TIMEOUT,
                                     .done = reported,
                                     .context = object_ref(leader)},
               &message);
}

void task_states_spread(struct leader *leader, const struct task_record *source,
                        struct status *error, bool is_reported)
{
    Tensorflow__ReportErrorToTaskRequest request = TENSORFLOW__REPORT_ERROR_TO_TASK_REQUEST__INIT;
    Tensorflow__CoordinationServiceError origin = TENSORFLOW__COORDINATION_SERVICE_ERROR__INIT;
    task_name name = coordinated_task(source->name);

    if (!concerns_others(leader, source) || cancellation_reason(&leader->stopping))
        return;
    origin.source_task = &name;
    origin.is_reported_error = is_reported;
    request.error_code = (int32_t)error->code;
    request.error_message = bytes_of_span(span_of(error->message));
    request.error_payload = &origin;
    for (struct task_record *task = leader->tasks; task < leader->tasks + leader->task_count;
         task++) {
        if (!list_is_empty(&task->poll))
            waiters_answer(leader, &task->poll, error);
        else if (task->state == TASK_CONNECTED)
            send_report(leader, task, &request);
    }
}

/* Consumes `error` and returns it. */
static struct status *fail_and_spread(struct leader *leader, struct task_record *task,
                                      struct status *error)
{
    bool is_news = task->state != TASK_FAILED;

    task_record_fail(leader, task, error);
    if (is_news)
        task_states_spread(leader, task, error, false);
    return error;
}

void task_states_check(struct leader *leader, int64_t now)
{
    for (struct task_record *task = leader->tasks; task < leader->tasks + leader->task_count;
         task++) {
        if (task->state != TASK_CONNECTED)
            continue;
        if (task->expires > now)
            leader_check_at(leader, task->expires);
        else
            object_unref(fail_and_spread(
                leader, task,
                status_new(STATUS_UNAVAILABLE, TASK_FORMAT " has sent no heartbeat for %g seconds",
                           TASK_ARGS(task), clock_seconds(leader->settings->heartbeat_timeout))));
    }
}

/* What tasks ask */

static struct status *check_may_register(struct leader *leader, struct task_record *task,
                                         uint64_t incarnation)
{
    bool may_return =
        task->is_recoverable || leader->settings->config->allow_new_incarnation_to_reconnect;

    if (task->state == TASK_FAILED && !(may_return && task->error->code == STATUS_UNAVAILABLE))
        return aborted(TASK_FORMAT " must be reset before it registers, since it has failed: %s",
                       TASK_ARGS(task), task->error->message);
    if (task->state == TASK_CONNECTED && task->incarnation != incarnation && !task->is_recoverable)
        return fail_and_spread(
            leader, task,
            aborted(TASK_FORMAT " has restarted without signing off", TASK_ARGS(task)));
    return NULL;
}

static struct status *register_task(struct leader *leader, const task_name *name,
                                    uint64_t incarnation, struct waiter *waiter)
{
    struct task_record *task;

    TRY(task_record_find(leader, name, &task));
    task->is_recoverable = name->recoverable;
    TRY(check_may_register(leader, task, incarnation));
    if (task->state == TASK_CONNECTED && task->incarnation != incarnation)
        stop_counting_on(leader, task, "it has restarted");
    task->incarnation = incarnation;

    if (leader->settings->config->cluster_register_with_barrier &&
        !leader->is_concluded[BUILTIN_REGISTRATION]) {
        builtin_barrier_arrive(leader, BUILTIN_REGISTRATION, task, waiter);
    } else {
        task_record_connect(leader, task);
        waiter_answer(leader, waiter, NULL);
    }
    return NULL;
}

void leader_register(struct leader *leader, const task_name *name, uint64_t incarnation,
                     struct waiter *waiter)
{
    leader_lock(leader);
    struct status *status = register_task(leader, name, incarnation, waiter);
    if (status)
        waiter_answer(leader, waiter, status);
    leader_unlock(leader);
}

/* What a task sent just before it signed off may arrive just after. */
static bool is_long_gone(const struct task_record *task)
{
    return task->state == TASK_DISCONNECTED && task->expires <= clock_now();
}

static struct status *hear_heartbeat(struct leader *leader, const task_name *name,
                                     uint64_t incarnation)
{
    struct task_record *task;

    TRY(task_record_find(leader, name, &task));
    if (task->state == TASK_FAILED)
        return aborted(TASK_FORMAT " has failed: %s", TASK_ARGS(task), task->error->message);
    if (is_long_gone(task))
        return invalid_argument(TASK_FORMAT " must register before it sends heartbeats",
                                TASK_ARGS(task));
    if (task->incarnation != incarnation && !task->is_recoverable)
        return fail_and_spread(
            leader, task,
            aborted(TASK_FORMAT " has restarted without registering", TASK_ARGS(task)));
    if (task->state == TASK_CONNECTED)
        task->expires = clock_now() + leader->settings->heartbeat_timeout;
    return NULL;
}

struct status *leader_heartbeat(struct leader *leader, const task_name *name, uint64_t incarnation)
{
    leader_lock(leader);
    struct status *status = hear_heartbeat(leader, name, incarnation);
    leader_unlock(leader);
    return status;
}

void leader_sign_off(struct leader *leader, const task_name *name, struct waiter *waiter)
{
    struct task_record *task;

    leader_lock(leader);
    struct status *status = task_record_find(leader, name, &task);
    if (status)
        waiter_answer(leader, waiter, status);
    else if (leader->settings->shutdown_timeout && !task->is_recoverable &&
             !leader->is_concluded[BUILTIN_SHUTDOWN])
        builtin_barrier_arrive(leader, BUILTIN_SHUTDOWN, task, waiter);
    else
        waiter_answer(leader, waiter, task_record_disconnect(leader, task));
    leader_unlock(leader);
}

struct status *leader_reset(struct leader *leader, const task_name *name)
{
    struct task_record *task;

    TRY(task_record_find(leader, name, &task));
    leader_lock(leader);
    struct status *status = task_record_disconnect(leader, task);
    leader_unlock(leader);
    return status;
}

struct status *leader_report_error(struct leader *leader, const task_name *name,
                                   struct status *error)
{
    struct task_record *task;

    TRY(task_record_find(leader, name, &task));
    leader_lock(leader);
    bool is_connected = task->state == TASK_CONNECTED;
    if (is_connected) {
        task_record_fail(leader, task, error);
        task_states_spread(leader, task, error, true);
    }
    leader_unlock(leader);
    return is_connected
               ? NULL
               : failed_precondition(TASK_FORMAT " is not registered, or has failed before",
                                     TASK_ARGS(task));
}

static struct status *poll_for_error(struct leader *leader, const task_name *name,
                                     struct waiter *waiter)
{
    static struct status replaced = STATUS_CONSTANT(STATUS_CANCELLED, "the task has asked again");
    struct task_record *task;

    TRY(task_record_find(leader, name, &task));
    if (task->state == TASK_FAILED || is_long_gone(task))
        return failed_precondition(TASK_FORMAT " is not registered, or has failed",
                                   TASK_ARGS(task));
    for (struct task_record *other = leader->tasks; other < leader->tasks + leader->task_count;
         other++)
        if (other->error && concerns_others(leader, other))
            return object_ref(other->error);
    waiters_answer(leader, &task->poll, &replaced);
    waiter_park(leader, &task->poll, waiter);
    return NULL;
}

void leader_await_error(struct leader *leader, const task_name *name, struct waiter *waiter)
{
    leader_lock(leader);
    struct status *status = poll_for_error(leader, name, waiter);
    if (status)
        waiter_answer(leader, waiter, status);
    leader_unlock(leader);
}

struct status *leader_task_state(struct leader *leader, const task_name *name,
                                 enum task_state *state, struct status **error)
{
    struct task_record *task;

    TRY(task_record_find(leader, name, &task));
    leader_lock(leader);
    *state = task->state;
    *error = object_ref(task->error);
    leader_unlock(leader);
    return NULL;
}
