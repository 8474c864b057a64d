/* Keeps what the leader knows of this task in line with its goal, one errand at a time. */
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/coordination/member_state.h"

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

struct errand {
    void (*send)(struct member *member);

    /* With the lock held. Borrows `status`, and returns the pause before the next errand. */
    int64_t (*answered)(struct member *member, struct status *status, uint64_t leader_incarnation);
};

void member_call(struct member *member, struct rpc_request request, const void *message)
{
    const struct cluster_task *leader = member->settings->leader;
    struct wire_writer writer = {0};

    pthread_mutex_lock(&member->lock);
    const struct cluster_spec *cluster = object_ref(member->cluster);
    pthread_mutex_unlock(&member->lock);

    request.cancellation = &member->stopping;
    message_encode(&writer, message);
    peers_send(member->peers, cluster_spec_find(cluster, span_of(leader->job), leader->index),
               &request, &writer);
    object_unref(cluster);
}

/* With the lock held. */
static void proceed_after(struct member *member, int64_t pause)
{
    if (!member->errand && !cancellation_reason(&member->stopping))
        timer_set(member->worker->timers, &member->timer, clock_now() + pause);
}

static uint64_t read_incarnation(struct wire_reader reply)
{
    struct wire_field field;

    while (wire_read_field(&reply, &field))
        if (wire_field_is(&field, REPLY_LEADER_INCARNATION, WIRE_FIXED64))
            return field.value;
    return 0;
}

static void errand_ended(void *context, struct status *status, struct wire_reader reply)
{
    struct member *member = context;

    pthread_mutex_lock(&member->lock);
    if (!cancellation_reason(&member->stopping)) {
        int64_t pause = member->errand->answered(member, status, read_incarnation(reply));

        member->errand = NULL;
        proceed_after(member, member->goal == MEMBER_STAYS ? pause : 0);
    }
    pthread_cond_broadcast(&member->changed);
    pthread_mutex_unlock(&member->lock);
    object_unref(status);
    object_unref(member);
}

static void send_errand(struct member *member, const char *path, int64_t timeout,
                        const void *message)
{
    member_call(
        member,
        (struct rpc_request){
            .path = path, .timeout = timeout, .done = errand_ended, .context = object_ref(member)},
        message);
}

static void set_state(struct member *member, enum task_state state, struct status *error)
{
    object_unref(member->error);
    member->error = object_ref(error);
    member->state = state;
}

static bool went_unanswered(const struct status *status)
{
    return status_code(status) == STATUS_UNAVAILABLE ||
           status_code(status) == STATUS_DEADLINE_EXCEEDED ||
           status_code(status) == STATUS_CANCELLED ||
           status_code(status) == STATUS_RESOURCE_EXHAUSTED;
}

/* Registering */

static void start_registering(struct member *member)
{
    set_state(member, TASK_DISCONNECTED, NULL);
    member->register_deadline = clock_now() + member->settings->register_timeout;
    member->backoff = SHORTEST_PAUSE;
}

/* INTERNAL is how a leader says that no client has configured it yet. */
static int64_t try_again_later(struct member *member, struct status *status)
{
    bool is_refusal = !went_unanswered(status) && status->code != STATUS_INTERNAL;

    if (clock_now() >= member->register_deadline) {
        log_error("gave up registering with the coordination leader: %s", status->message);
        set_state(member, TASK_FAILED, status);
        return 0;
    }
    if (is_refusal && status_code(member->error) != status->code)
        log_warning("the coordination leader refuses this task: %s", status->message);
    set_state(member, TASK_DISCONNECTED, status);
    member->backoff =
        MIN(2 * member->backoff, is_refusal ? LONGEST_PAUSE_WHEN_REFUSED : LONGEST_PAUSE);
    return member->backoff;
}

static void send_registration(struct member *member)
{
    Tensorflow__RegisterTaskRequest request = TENSORFLOW__REGISTER_TASK_REQUEST__INIT;
    bool waits_for_all = member->settings->config->cluster_register_with_barrier;

    request.source_task = &member->name;
    request.incarnation = member->worker->incarnation;
    send_errand(member, COORDINATION_PATH("RegisterTask"),
                CALL_TIMEOUT + (waits_for_all ? member->settings->register_timeout : 0), &request);
}

static int64_t registration_answered(struct member *member, struct status *status,
                                     uint64_t leader_incarnation)
{
    const struct coordination_settings *settings = member->settings;

    if (!status) {
        log_info("registered with the coordination leader " TASK_FORMAT, settings->leader->job,
                 settings->leader->index);
        set_state(member, TASK_CONNECTED, NULL);
        member->leader_incarnation = leader_incarnation;
        return 0;
    }
    /* This daemon restarts sooner than a leader misses it, and is then taken for an impostor. */
    member->must_reset =
        status->code == STATUS_ABORTED && settings->config->allow_new_incarnation_to_reconnect;
    return try_again_later(member, status);
}

static void send_reset(struct member *member)
{
    Tensorflow__ResetTaskRequest request = TENSORFLOW__RESET_TASK_REQUEST__INIT;

    request.source_task = &member->name;
    send_errand(member, COORDINATION_PATH("ResetTask"), CALL_TIMEOUT, &request);
}

static int64_t reset_answered(struct member *member, struct status *status,
                              UNUSED uint64_t leader_incarnation)
{
    member->must_reset = went_unanswered(status);
    return member->must_reset ? try_again_later(member, status) : 0;
}

/* Heartbeats */

static void send_heartbeat(struct member *member)
{
    Tensorflow__HeartbeatRequest request = TENSORFLOW__HEARTBEAT_REQUEST__INIT;

    pthread_mutex_lock(&member->lock);
    bool starts_polling =
        member->settings->config->poll_for_error_from_service_at_startup && !member->is_polling;
    member->is_polling |= starts_polling;
    pthread_mutex_unlock(&member->lock);
    if (starts_polling)
        member_poll(member);

    request.source_task = &member->name;
    request.incarnation = member->worker->incarnation;
    send_errand(member, COORDINATION_PATH("Heartbeat"),
                MAX(member->settings->heartbeat_timeout / 2, SECOND), &request);
}

static int64_t heartbeat_answered(struct member *member, struct status *status,
                                  uint64_t leader_incarnation)
{
    bool is_forgotten =
        status ? status->code == STATUS_INTERNAL || status->code == STATUS_INVALID_ARGUMENT
               : leader_incarnation != member->leader_incarnation;

    if (is_forgotten) {
        log_warning("the coordination leader has restarted, or forgotten this task");
        start_registering(member);
        return SHORTEST_PAUSE;
    }
    if (status && (!member->error || !went_unanswered(status)))
        log_warning("a heartbeat has failed: %s", status->message);
    set_state(member, !status || went_unanswered(status) ? TASK_CONNECTED : TASK_FAILED, status);
    return MAX(member->settings->heartbeat_timeout / BEATS_PER_TIMEOUT, SHORTEST_PAUSE);
}

/* Going */

/* Stock tasks never sign off, so a shutdown barrier would time out and fail them all. */
static void send_sign_off(struct member *member)
{
    Tensorflow__ShutdownTaskRequest request = TENSORFLOW__SHUTDOWN_TASK_REQUEST__INIT;

    request.source_task = &member->name;
    if (member->settings->shutdown_timeout)
        send_reset(member);
    else
        send_errand(member, COORDINATION_PATH("ShutdownTask"), CALL_TIMEOUT, &request);
}

/* A client takes a task that has signed off for healthy, and would not recover from its loss. So
 * this says at once what missed heartbeats would say later. */
static void send_loss(struct member *member)
{
    Tensorflow__ReportErrorToServiceRequest request =
        TENSORFLOW__REPORT_ERROR_TO_SERVICE_REQUEST__INIT;

    request.error_origin = &member->name;
    request.error_code = STATUS_UNAVAILABLE;
    request.error_message = bytes_of_span(span_of("the task was stopped while in use"));
    send_errand(member, COORDINATION_PATH("ReportErrorToService"), CALL_TIMEOUT, &request);
}

static int64_t farewell_answered(struct member *member, struct status *status,
                                 UNUSED uint64_t leader_incarnation)
{
    if (status)
        log_info("could not sign off with the coordination leader: %s", status->message);
    start_registering(member);
    member->must_reset = status != NULL;
    return 0;
}

/* With the lock held. NULL if there is nothing to do until the goal changes. */
static const struct errand *next_errand(const struct member *member)
{
    static const struct errand registration = {send_registration, registration_answered},
                               reset = {send_reset, reset_answered},
                               heartbeat = {send_heartbeat, heartbeat_answered},
                               sign_off = {send_sign_off, farewell_answered},
                               loss = {send_loss, farewell_answered};

    if (member->goal == MEMBER_STAYS && member->state == TASK_DISCONNECTED)
        return member->must_reset ? &reset : &registration;
    if (member->state != TASK_CONNECTED)
        return NULL;
    if (member->goal == MEMBER_STAYS)
        return &heartbeat;
    if (member->settings->config->agent_destruction_without_shutdown)
        return NULL;
    return member->goal == MEMBER_LEAVES ? &sign_off : &loss;
}

static void proceed(struct timer *timer)
{
    struct member *member = CONTAINER_OF(timer, struct member, timer);

    pthread_mutex_lock(&member->lock);
    const struct errand *errand = member->errand ? NULL : next_errand(member);
    if (errand)
        member->errand = errand;
    pthread_mutex_unlock(&member->lock);
    if (errand)
        errand->send(member);
}

void member_join(struct member *member, const struct cluster_spec *cluster)
{
    const struct cluster_task *leader = member->settings->leader;

    pthread_mutex_lock(&member->lock);
    if (cluster_spec_find(cluster, span_of(leader->job), leader->index)) {
        object_unref(member->cluster);
        member->cluster = object_ref(cluster);
    }
    if (member->settings->registers) {
        member->goal = MEMBER_STAYS;
        member->must_reset |= member->state == TASK_FAILED;
        if (member->state != TASK_CONNECTED)
            start_registering(member);
        proceed_after(member, 0);
    }
    pthread_mutex_unlock(&member->lock);
}

void member_leave(struct member *member)
{
    pthread_mutex_lock(&member->lock);
    member->goal = MEMBER_LEAVES;
    proceed_after(member, 0);
    pthread_mutex_unlock(&member->lock);
}

void member_stop(struct member *member, int64_t patience)
{
    static struct status stopped = STATUS_CONSTANT(STATUS_CANCELLED, "coordination has stopped");
    struct timespec until = clock_timespec(clock_now() + patience);

    pthread_mutex_lock(&member->lock);
    if (member->goal == MEMBER_STAYS)
        member->goal = MEMBER_DROPS_OUT;
    proceed_after(member, 0);
    while ((member->errand || member->notices || next_errand(member)) &&
           pthread_cond_timedwait(&member->changed, &member->lock, &until) == 0)
        continue;
    /* Under the lock, so that nobody sets the timer afterwards. Its hooks only cancel calls. */
    cancellation_cancel(&member->stopping, &stopped);
    pthread_mutex_unlock(&member->lock);
    timer_stop_and_wait(member->worker->timers, &member->timer);
}

/* The first task to be preempted has the key, and one notice is enough. */
static void notice_answered(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    struct member *member = context;

    if (status && status->code != STATUS_ALREADY_EXISTS)
        log_warning("the preemption notice was not published: %s", status->message);
    pthread_mutex_lock(&member->lock);
    member->notices--;
    pthread_cond_broadcast(&member->changed);
    pthread_mutex_unlock(&member->lock);
    object_unref(status);
    object_unref(member);
}

void member_announce_preemption(struct member *member)
{
    Tensorflow__InsertKeyValueRequest request = TENSORFLOW__INSERT_KEY_VALUE_REQUEST__INIT;
    Tensorflow__KeyValueEntry notice = TENSORFLOW__KEY_VALUE_ENTRY__INIT;
    char task[512];

    snprintf(task, sizeof task, "/job:%s/task:%d", member->name.job_name, member->name.task_id);
    notice.key = NOTICE_KEY;
    notice.value = bytes_of_span(span_of(task));
    request.kv = &notice;

    pthread_mutex_lock(&member->lock);
    member->notices++;
    pthread_mutex_unlock(&member->lock);
    member_call(member,
                (struct rpc_request){.path = COORDINATION_PATH("InsertKeyValue"),
                                     .timeout = CALL_TIMEOUT,
                                     .wait_for_ready = true,
                                     .done = notice_answered,
                                     .context = object_ref(member)},
                &request);
}

static void member_destroy(void *self)
{
    struct member *member = self;

    object_unref(member->error);
    object_unref(member->cluster);
    object_unref(member->settings);
    cancellation_done(&member->stopping);
    pthread_cond_destroy(&member->changed);
    pthread_mutex_destroy(&member->lock);
    mem_free(member);
}

struct status *member_new(struct coordination_settings *settings, struct worker *worker,
                          struct peers *peers, struct member **member)
{
    struct member *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct member){.settings = object_ref(settings),
                           .worker = worker,
                           .peers = peers,
                           .name = coordinated_task(&settings->self),
                           .cluster = object_ref(settings->cluster),
                           .state = TASK_DISCONNECTED};
    object_init(&new->object, member_destroy);
    cancellation_init(&new->stopping);
    pthread_mutex_init(&new->lock, NULL);
    clock_condition_init(&new->changed);
    timer_init(&new->timer, proceed);
    *member = new;
    return NULL;
}
