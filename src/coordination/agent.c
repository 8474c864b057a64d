/* Keeps what the leader knows of this task in line with its goal, one action at a time. */
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "coordination/agent_state.h"

#define CALL_TIMEOUT (10 * SECOND)
#define BEATS_PER_TIMEOUT 4
#define SHORTEST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE SECOND

/* A stock leader tells all tasks of each registration that it refuses. */
#define LONGEST_PAUSE_WHEN_REFUSED (16 * SECOND)

#define NOTICE_KEY "TF_DEFAULT_PREEMPTION_NOTICE_KEY"

enum {
    REPLY_LEADER_INCARNATION = 1
};

struct agent_action {
    void (*send)(struct agent *agent);

    /* With the lock held. Borrows `status`, and returns the pause before the next action. */
    int64_t (*answered)(struct agent *agent, struct status *status, uint64_t leader_incarnation);
};

void agent_call(struct agent *agent, struct rpc_request request, const void *message)
{
    const struct cluster_task *leader = agent->settings->leader;
    struct wire_writer writer = {0};

    pthread_mutex_lock(&agent->lock);
    const struct cluster_spec *cluster = object_ref(agent->cluster);
    pthread_mutex_unlock(&agent->lock);

    request.cancellation = &agent->stopping;
    message_encode(&writer, message);
    peers_send(agent->task->peers, cluster_spec_find(cluster, span_of(leader->job), leader->index),
               &request, &writer);
    object_unref(cluster);
}

/* With the lock held. */
static void proceed_after(struct agent *agent, int64_t pause)
{
    if (!agent->action && !cancellation_reason(&agent->stopping))
        timer_set(agent->task->timers, &agent->timer, clock_now() + pause);
}

static uint64_t read_incarnation(struct wire_reader reply)
{
    struct wire_field field;

    while (wire_read_field(&reply, &field))
        if (wire_field_is(&field, REPLY_LEADER_INCARNATION, WIRE_FIXED64))
            return field.value;
    return 0;
}

static void action_ended(void *context, struct status *status, struct wire_reader reply)
{
    struct agent *agent = context;

    pthread_mutex_lock(&agent->lock);
    if (!cancellation_reason(&agent->stopping)) {
        int64_t pause = agent->action->answered(agent, status, read_incarnation(reply));

        agent->action = NULL;
        proceed_after(agent, agent->goal == AGENT_STAYS ? pause : 0);
    }
    pthread_cond_broadcast(&agent->changed);
    pthread_mutex_unlock(&agent->lock);
    object_unref(status);
    object_unref(agent);
}

static void send_action(struct agent *agent, const char *path, int64_t timeout, const void *message)
{
    agent_call(
        agent,
        (struct rpc_request){
            .path = path, .timeout = timeout, .done = action_ended, .context = object_ref(agent)},
        message);
}

static void set_state(struct agent *agent, enum task_state state, struct status *error)
{
    object_unref(agent->error);
    agent->error = object_ref(error);
    agent->state = state;
}

static bool went_unanswered(const struct status *status)
{
    return status_code(status) == STATUS_UNAVAILABLE ||
           status_code(status) == STATUS_DEADLINE_EXCEEDED ||
           status_code(status) == STATUS_CANCELLED ||
           status_code(status) == STATUS_RESOURCE_EXHAUSTED;
}

/* Registering */

static void start_registering(struct agent *agent)
{
    set_state(agent, TASK_DISCONNECTED, NULL);
    agent->register_deadline = clock_now() + agent->settings->register_timeout;
    agent->backoff = SHORTEST_PAUSE;
}

/* INTERNAL is how a leader says that no client has configured it yet. */
static int64_t try_again_later(struct agent *agent, struct status *status)
{
    bool is_refusal = !went_unanswered(status) && status->code != STATUS_INTERNAL;

    if (clock_now() >= agent->register_deadline) {
        log_error("gave up registering with the coordination leader: %s", status->message);
        set_state(agent, TASK_FAILED, status);
        return 0;
    }
    if (is_refusal && status_code(agent->error) != status->code)
        log_warning("the coordination leader refuses this task: %s", status->message);
    set_state(agent, TASK_DISCONNECTED, status);
    agent->backoff =
        MIN(2 * agent->backoff, is_refusal ? LONGEST_PAUSE_WHEN_REFUSED : LONGEST_PAUSE);
    return agent->backoff;
}

static void send_registration(struct agent *agent)
{
    Tensorflow__RegisterTaskRequest request = TENSORFLOW__REGISTER_TASK_REQUEST__INIT;
    bool waits_for_all = agent->settings->config->cluster_register_with_barrier;

    request.source_task = &agent->name;
    request.incarnation = agent->task->incarnation;
    send_action(agent, COORDINATION_PATH("RegisterTask"),
                CALL_TIMEOUT + (waits_for_all ? agent->settings->register_timeout : 0), &request);
}

static int64_t registration_answered(struct agent *agent, struct status *status,
                                     uint64_t leader_incarnation)
{
    const struct coordination_settings *settings = agent->settings;

    if (!status) {
        log_info("registered with the coordination leader " TASK_FORMAT, settings->leader->job,
                 settings->leader->index);
        set_state(agent, TASK_CONNECTED, NULL);
        agent->leader_incarnation = leader_incarnation;
        return 0;
    }
    /* This daemon restarts sooner than a leader misses it, and is then taken for an impostor. */
    agent->must_reset =
        status->code == STATUS_ABORTED && settings->config->allow_new_incarnation_to_reconnect;
    return try_again_later(agent, status);
}

static void send_reset(struct agent *agent)
{
    Tensorflow__ResetTaskRequest request = TENSORFLOW__RESET_TASK_REQUEST__INIT;

    request.source_task = &agent->name;
    send_action(agent, COORDINATION_PATH("ResetTask"), CALL_TIMEOUT, &request);
}

static int64_t reset_answered(struct agent *agent, struct status *status,
                              UNUSED uint64_t leader_incarnation)
{
    agent->must_reset = went_unanswered(status);
    return agent->must_reset ? try_again_later(agent, status) : 0;
}

/* Heartbeats */

static void send_heartbeat(struct agent *agent)
{
    Tensorflow__HeartbeatRequest request = TENSORFLOW__HEARTBEAT_REQUEST__INIT;

    pthread_mutex_lock(&agent->lock);
    bool starts_polling =
        agent->settings->config->poll_for_error_from_service_at_startup && !agent->is_polling;
    agent->is_polling |= starts_polling;
    pthread_mutex_unlock(&agent->lock);
    if (starts_polling)
        agent_poll(agent);

    request.source_task = &agent->name;
    request.incarnation = agent->task->incarnation;
    send_action(agent, COORDINATION_PATH("Heartbeat"),
                MAX(agent->settings->heartbeat_timeout / 2, SECOND), &request);
}

static int64_t heartbeat_answered(struct agent *agent, struct status *status,
                                  uint64_t leader_incarnation)
{
    bool is_forgotten =
        status ? status->code == STATUS_INTERNAL || status->code == STATUS_INVALID_ARGUMENT
               : leader_incarnation != agent->leader_incarnation;

    if (is_forgotten) {
        log_warning("the coordination leader has restarted, or forgotten this task");
        start_registering(agent);
        return SHORTEST_PAUSE;
    }
    if (status && (!agent->error || !went_unanswered(status)))
        log_warning("a heartbeat has failed: %s", status->message);
    set_state(agent, !status || went_unanswered(status) ? TASK_CONNECTED : TASK_FAILED, status);
    return MAX(agent->settings->heartbeat_timeout / BEATS_PER_TIMEOUT, SHORTEST_PAUSE);
}

/* Going */

/* Stock tasks never sign off, so a shutdown barrier would time out and fail them all. */
static void send_sign_off(struct agent *agent)
{
    Tensorflow__ShutdownTaskRequest request = TENSORFLOW__SHUTDOWN_TASK_REQUEST__INIT;

    request.source_task = &agent->name;
    if (agent->settings->shutdown_timeout)
        send_reset(agent);
    else
        send_action(agent, COORDINATION_PATH("ShutdownTask"), CALL_TIMEOUT, &request);
}

/* A client takes a task that has signed off for healthy, and would not recover from its loss. So
 * this says at once what missed heartbeats would say later. */
static void send_loss(struct agent *agent)
{
    Tensorflow__ReportErrorToServiceRequest request =
        TENSORFLOW__REPORT_ERROR_TO_SERVICE_REQUEST__INIT;

    request.error_origin = &agent->name;
    request.error_code = STATUS_UNAVAILABLE;
    request.error_message = bytes_of_span(span_of("the task was stopped while in use"));
    send_action(agent, COORDINATION_PATH("ReportErrorToService"), CALL_TIMEOUT, &request);
}

static int64_t farewell_answered(struct agent *agent, struct status *status,
                                 UNUSED uint64_t leader_incarnation)
{
    if (status)
        log_info("could not sign off with the coordination leader: %s", status->message);
    start_registering(agent);
    agent->must_reset = status != NULL;
    return 0;
}

/* With the lock held. NULL if there is nothing to do until the goal changes. */
static const struct agent_action *next_action(const struct agent *agent)
{
    static const struct agent_action registration = {send_registration, registration_answered},
                                     reset = {send_reset, reset_answered},
                                     heartbeat = {send_heartbeat, heartbeat_answered},
                                     sign_off = {send_sign_off, farewell_answered},
                                     loss = {send_loss, farewell_answered};

    if (agent->task->lives_elsewhere)
        return NULL;
    if (agent->goal == AGENT_STAYS && agent->state == TASK_DISCONNECTED)
        return agent->must_reset ? &reset : &registration;
    if (agent->state != TASK_CONNECTED)
        return NULL;
    if (agent->goal == AGENT_STAYS)
        return &heartbeat;
    if (agent->settings->config->agent_destruction_without_shutdown)
        return NULL;
    return agent->goal == AGENT_LEAVES ? &sign_off : &loss;
}

static void proceed(struct timer *timer)
{
    struct agent *agent = CONTAINER_OF(timer, struct agent, timer);

    pthread_mutex_lock(&agent->lock);
    const struct agent_action *action = agent->action ? NULL : next_action(agent);
    if (action)
        agent->action = action;
    pthread_mutex_unlock(&agent->lock);
    if (action)
        action->send(agent);
}

void agent_join(struct agent *agent, const struct cluster_spec *cluster)
{
    const struct cluster_task *leader = agent->settings->leader;

    pthread_mutex_lock(&agent->lock);
    if (cluster_spec_find(cluster, span_of(leader->job), leader->index)) {
        object_unref(agent->cluster);
        agent->cluster = object_ref(cluster);
    }
    if (agent->settings->registers) {
        agent->goal = AGENT_STAYS;
        agent->must_reset |= agent->state == TASK_FAILED;
        if (agent->state != TASK_CONNECTED)
            start_registering(agent);
        proceed_after(agent, 0);
    }
    pthread_mutex_unlock(&agent->lock);
}

void agent_start(struct agent *agent)
{
    pthread_mutex_lock(&agent->lock);
    if (agent->state == TASK_DISCONNECTED)
        start_registering(agent);
    proceed_after(agent, 0);
    pthread_mutex_unlock(&agent->lock);
}

void agent_leave(struct agent *agent)
{
    pthread_mutex_lock(&agent->lock);
    agent->goal = AGENT_LEAVES;
    proceed_after(agent, 0);
    pthread_mutex_unlock(&agent->lock);
}

void agent_stop(struct agent *agent, int64_t patience)
{
    static struct status stopped = STATUS_CONSTANT(STATUS_CANCELLED, "coordination has stopped");
    struct timespec until = clock_timespec(clock_now() + patience);

    pthread_mutex_lock(&agent->lock);
    if (agent->goal == AGENT_STAYS)
        agent->goal = AGENT_DROPS_OUT;
    proceed_after(agent, 0);
    while ((agent->action || agent->notices || next_action(agent)) &&
           pthread_cond_timedwait(&agent->changed, &agent->lock, &until) == 0)
        continue;
    /* Under the lock, so that nobody sets the timer afterwards. Its hooks only cancel calls. */
    cancellation_cancel(&agent->stopping, &stopped);
    pthread_mutex_unlock(&agent->lock);
    timer_stop_and_wait(agent->task->timers, &agent->timer);
}

/* The first task to be preempted has the key, and one notice is enough. */
static void notice_answered(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    struct agent *agent = context;

    if (status && status->code != STATUS_ALREADY_EXISTS)
        log_warning("the preemption notice was not published: %s", status->message);
    pthread_mutex_lock(&agent->lock);
    agent->notices--;
    pthread_cond_broadcast(&agent->changed);
    pthread_mutex_unlock(&agent->lock);
    object_unref(status);
    object_unref(agent);
}

void agent_announce_preemption(struct agent *agent)
{
    Tensorflow__InsertKeyValueRequest request = TENSORFLOW__INSERT_KEY_VALUE_REQUEST__INIT;
    Tensorflow__KeyValueEntry notice = TENSORFLOW__KEY_VALUE_ENTRY__INIT;
    char task[512];

    snprintf(task, sizeof task, "/job:%s/task:%d", agent->name.job_name, agent->name.task_id);
    notice.key = NOTICE_KEY;
    notice.value = bytes_of_span(span_of(task));
    request.kv = &notice;

    pthread_mutex_lock(&agent->lock);
    agent->notices++;
    pthread_mutex_unlock(&agent->lock);
    agent_call(agent,
               (struct rpc_request){.path = COORDINATION_PATH("InsertKeyValue"),
                                    .timeout = CALL_TIMEOUT,
                                    .wait_for_ready = true,
                                    .done = notice_answered,
                                    .context = object_ref(agent)},
               &request);
}

static void agent_destroy(void *self)
{
    struct agent *agent = self;

    object_unref(agent->error);
    object_unref(agent->cluster);
    object_unref(agent->settings);
    cancellation_done(&agent->stopping);
    pthread_cond_destroy(&agent->changed);
    pthread_mutex_destroy(&agent->lock);
    mem_free(agent);
}

struct status *agent_new(struct coordination_settings *settings, struct task *task,
                         struct agent **agent)
{
    struct agent *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct agent){.settings = object_ref(settings),
                          .task = task,
                          .name = coordinated_task(&settings->self),
                          .cluster = object_ref(settings->cluster),
                          .state = TASK_DISCONNECTED};
    object_init(&new->object, agent_destroy);
    cancellation_init(&new->stopping);
    pthread_mutex_init(&new->lock, NULL);
    clock_condition_init(&new->changed);
    timer_init(&new->timer, proceed);
    *agent = new;
    return NULL;
}
