#include "daemon/drain.h"

#include "daemon/config/units.h"
#include "daemon/daemon.h"
#include "daemon/heartbeat.h"
#include "daemon/notify.h"
#include "daemon/snapshots.h"
#include "task/holdings.h"

#define POLL_INTERVAL (2 * MILLISECOND)
#define PROGRESS_INTERVAL (100 * MILLISECOND)

#define ADVICE                                                                                     \
    "The daemon stays up, drained, since it has the only copy. Mend the folder, or change "        \
    "drain.snapshot and reload, or use `tensorworkerctl snapshot`; then stop it again. That stop " \
    "exits even if it cannot write the snapshot."

static struct status stopping = STATUS_CONSTANT(STATUS_CANCELLED, "the daemon is stopping");

const char *const drain_state_names[] = {"serving", "draining", "drained",
                                         "pausing", "paused",   NULL};

static bool finished_in_time(const struct drain *drain)
{
    return !drain->steps_cut && !drain->replies_were_cut;
}

static void answer(struct drain *drain, struct list *requests)
{
    LIST_EACH (request, requests, struct admin_request, link) {
        struct status *failure =
            requests == &drain->shutdown_requests ? object_ref(drain->snapshot_failure) : NULL;

        if (!failure && !finished_in_time(drain))
            failure = status_new(STATUS_DEADLINE_EXCEEDED, "the drain cut work short");
        admin_reply(request, failure,
                    json_pack("{ss sb sI sf}", "state", drain_state_names[drain->state],
                              "finished_in_time", finished_in_time(drain), "steps_cut",
                              (json_int_t)drain->steps_cut, "elapsed_seconds",
                              clock_seconds(drain->ended - drain->began)));
    }
}

/* Closing. A reload is refused by now, so this thread may read the configuration. */

static void in_background(struct daemon *daemon, void (*work)(struct background *),
                          void (*finish)(struct background *))
{
    struct background *closing = &daemon->drain.closing;

    *closing = (struct background){.work = work, .finish = finish};
    background_start_or_run(closing, daemon->loop);
}

static struct daemon *daemon_of(struct background *closing)
{
    return CONTAINER_OF(closing, struct daemon, drain.closing);
}

static void close_ports(struct background *closing)
{
    struct daemon *daemon = daemon_of(closing);

    daemon->drain.replies_were_cut = !task_stop(daemon->task, daemon->drain.deadline);
}

static void finish_closing(struct background *closing)
{
    struct drain *drain = &daemon_of(closing)->drain;

    if (drain->replies_were_cut)
        log_warning("calls were cut short as the ports closed");
    drain->is_closed = true;
}

static void write_snapshot(struct background *closing)
{
    struct daemon *daemon = daemon_of(closing);

    daemon->drain.written = daemon_store_snapshot(daemon->task, daemon->config->drain_snapshot);
}

static void stay_up(struct daemon *daemon)
{
    struct drain *drain = &daemon->drain;

    log_error(ADVICE);
    drain->snapshot_failure = status_suffix(drain->snapshot_failure, ". " ADVICE);
    drain->is_final = false;
    drain->has_stayed_up = true;
    daemon_notify_status(daemon);
    answer(drain, &drain->shutdown_requests);
}

static void finish_snapshot(struct background *closing)
{
    struct daemon *daemon = daemon_of(closing);
    struct drain *drain = &daemon->drain;
    bool was_warned = drain->snapshot_failure;

    object_unref(drain->snapshot_failure);
    if ((drain->snapshot_failure = drain->written))
        log_error("%s", drain->written->message);
    if (drain->written && !was_warned && holdings_total(daemon->task, false).count) {
        stay_up(daemon);
        return;
    }
    cancellation_cancel(&daemon->stopping, &stopping);
    in_background(daemon, close_ports, finish_closing);
}

/* Draining */

static void report_progress(struct drain *drain, size_t in_flight, int64_t now)
{
    struct list *lists[] = {&drain->drain_requests, &drain->shutdown_requests};

    if (now - drain->last_progress < PROGRESS_INTERVAL)
        return;
    drain->last_progress = now;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        LIST_EACH (request, lists[i], struct admin_request, link) {
            admin_progress(request,
                           json_pack("{sI sf}", "steps_in_flight", (json_int_t)in_flight,
                                     "remaining_seconds", clock_seconds(drain->deadline - now)));
            /* Only to free it: the drain goes on. */
            if (admin_client_has_left(request))
                admin_reply(request, NULL, NULL);
        }
    }
}

static void end_drain(struct daemon *daemon, size_t steps_cut)
{
    struct drain *drain = &daemon->drain;

    drain->state = DRAIN_DRAINED;
    drain->ended = clock_now();
    drain->steps_cut = steps_cut;
    if (steps_cut)
        log_warning("drained; %zu steps in flight were cut", steps_cut);
    else
        log_info("drained");
    daemon_notify_status(daemon);
    answer(drain, &drain->drain_requests);
    if (drain->is_final)
        in_background(daemon, write_snapshot, finish_snapshot);
}

static int on_poll(sd_event_source *poll, UNUSED uint64_t time, void *self)
{
    struct daemon *daemon = self;
    struct drain *drain = &daemon->drain;
    size_t in_flight = task_in_flight(daemon->task);
    int64_t now = clock_now();

    if (!in_flight || now >= drain->deadline) {
        end_drain(daemon, in_flight ? task_cut(daemon->task) : 0);
        return 0;
    }
    report_progress(drain, in_flight, now);
    sd_event_source_set_time(poll, (now + POLL_INTERVAL) / MICROSECOND);
    return sd_event_source_set_enabled(poll, SD_EVENT_ONESHOT);
}

static void start_draining(struct daemon *daemon, const char *cause)
{
    struct drain *drain = &daemon->drain;

    task_drain(daemon->task);
    pause_end(daemon, "the daemon was told to drain");
    drain->state = DRAIN_DRAINING;
    drain->began = clock_now();
    drain->deadline = drain->began + daemon->config->drain_timeout;
    drain->last_progress = 0;
    log_info("%s: draining %zu steps for at most %s", cause, task_in_flight(daemon->task),
             DURATION_STRING(daemon->config->drain_timeout));
    daemon_notify_status(daemon);
    sd_event_source_set_enabled(drain->poll, SD_EVENT_ONESHOT);
}

void drain_begin(struct daemon *daemon, struct admin_request *request)
{
    struct drain *drain = &daemon->drain;
    bool is_closing = drain->is_final && drain->state == DRAIN_DRAINED;

    list_append(is_closing ? &drain->shutdown_requests : &drain->drain_requests, &request->link);
    if (drain->state == DRAIN_SERVING || pause_is_on(daemon))
        start_draining(daemon, "asked to drain");
    else if (drain->state == DRAIN_DRAINED && !is_closing)
        answer(drain, &drain->drain_requests);
}

struct status *drain_resume(struct daemon *daemon)
{
    struct drain *drain = &daemon->drain;

    if (drain->is_final)
        return failed_precondition("the daemon is stopping");
    if (drain->state == DRAIN_SERVING)
        return NULL;
    sd_event_source_set_enabled(drain->poll, SD_EVENT_OFF);
    task_resume(daemon->task);
    pause_end(daemon, "the daemon was told to resume");
    drain->state = DRAIN_SERVING;
    object_unref(drain->snapshot_failure);
    drain->snapshot_failure = NULL;
    log_info("serving again");
    daemon_notify_status(daemon);
    LIST_EACH (request, &drain->drain_requests, struct admin_request, link)
        admin_reply(request, status_new(STATUS_CANCELLED, "the daemon was told to resume"), NULL);
    return NULL;
}

void drain_and_stop(struct daemon *daemon, const char *cause, struct admin_request *request)
{
    struct drain *drain = &daemon->drain;

    if (request)
        list_append(&drain->shutdown_requests, &request->link);
    if (drain->is_final)
        return;
    drain->is_final = true;
    notify("STOPPING=1");
    if (!daemon->config->drain_snapshot) /* otherwise it may yet stay up */
        cancellation_cancel(&daemon->stopping, &stopping);

    /* What an earlier drain cut has been reported, and is not this stop's doing. */
    if (drain->state == DRAIN_DRAINING)
        log_info("%s: stopping when the drain has ended", cause);
    else
        start_draining(daemon, cause);
    heartbeat_extend_timeout(drain->deadline - clock_now());
}

void drain_hurry(struct daemon *daemon)
{
    if (daemon->drain.state == DRAIN_DRAINING)
        daemon->drain.deadline = clock_now();
    else
        rpc_server_hurry(daemon->task->rpc);
}

static bool has_been_idle_long_enough(struct daemon *daemon)
{
    int64_t allowed = daemon->config->exit_when_idle;

    return allowed && task_idle_since(daemon->task) <= clock_now() - allowed;
}

void drain_tick(struct daemon *daemon)
{
    struct drain *drain = &daemon->drain;

    if (drain->state == DRAIN_SERVING && has_been_idle_long_enough(daemon))
        drain_and_stop(daemon, "idle for drain.exit_when_idle", NULL);
    /* Nobody can say how long a snapshot takes, and killing it would lose the variables. */
    if (drain->has_stayed_up ||
        (drain->is_final && drain->state == DRAIN_DRAINED && daemon->config->drain_snapshot))
        heartbeat_extend_timeout(0);
}

int drain_conclude(struct drain *drain)
{
    answer(drain, &drain->shutdown_requests);
    if (drain->snapshot_failure)
        return DAEMON_EXIT_SNAPSHOT;
    return finished_in_time(drain) ? DAEMON_EXIT_CLEAN : DAEMON_EXIT_CUT;
}

struct status *drain_init(struct daemon *daemon)
{
    struct drain *drain = &daemon->drain;

    list_init(&drain->drain_requests);
    list_init(&drain->shutdown_requests);

    int result =
        sd_event_add_time(daemon->loop, &drain->poll, CLOCK_MONOTONIC, 0, 1, on_poll, daemon);
    if (result >= 0)
        result = sd_event_source_set_enabled(drain->poll, SD_EVENT_OFF);
    return result < 0 ? status_from_errno(-result, "cannot make a timer") : NULL;
}

void drain_done(struct drain *drain)
{
    sd_event_source_unref(drain->poll);
    object_unref(drain->snapshot_failure);
}
