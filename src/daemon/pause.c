#include "daemon/pause.h"

#include "daemon/daemon.h"
#include "daemon/quiet.h"

#define PROGRESS_INTERVAL (100 * MILLISECOND)

bool pause_is_on(const struct daemon *daemon)
{
    return daemon->drain.state == DRAIN_PAUSING || daemon->drain.state == DRAIN_PAUSED;
}

static void answer(struct daemon *daemon)
{
    struct pause *pause = &daemon->pause;

    LIST_EACH (request, &pause->requests, struct admin_request, link)
        admin_reply(request, NULL,
                    json_pack("{ss sf}", "state", drain_state_names[daemon->drain.state],
                              "elapsed_seconds", clock_seconds(clock_now() - pause->began)));
}

/* Consumes `failure`. */
static void end(struct daemon *daemon, struct status *failure)
{
    sd_event_source_set_enabled(daemon->pause.poll, SD_EVENT_OFF);
    quiet_end(daemon->task);
    LIST_EACH (request, &daemon->pause.requests, struct admin_request, link)
        admin_reply(request, object_ref(failure), NULL);
    object_unref(failure);
}

void pause_end(struct daemon *daemon, const char *cause)
{
    if (pause_is_on(daemon))
        end(daemon, status_new(STATUS_CANCELLED, "%s", cause));
}

static void give_up(struct daemon *daemon)
{
    struct status *failure = status_prefix(quiet_timed_out(daemon->task, daemon->pause.timeout),
                                           "not paused, and serving again: ");

    log_warning("%s", failure->message);
    daemon->drain.state = DRAIN_SERVING;
    end(daemon, failure);
}

static void report_progress(struct daemon *daemon, int64_t now)
{
    struct pause *pause = &daemon->pause;

    if (now - pause->last_progress < PROGRESS_INTERVAL)
        return;
    pause->last_progress = now;
    LIST_EACH (request, &pause->requests, struct admin_request, link)
        admin_progress(request,
                       json_pack("{sI sf}", "steps_in_flight",
                                 (json_int_t)quiet_steps_left(daemon->task), "remaining_seconds",
                                 clock_seconds(pause->began + pause->timeout - now)));
}

static int on_poll(sd_event_source *poll, UNUSED uint64_t time, void *self)
{
    struct daemon *daemon = self;
    int64_t now = clock_now();

    if (quiet_try(daemon->task)) {
        daemon->drain.state = DRAIN_PAUSED;
        log_info("paused");
        answer(daemon);
    } else if (now - daemon->pause.began >= daemon->pause.timeout) {
        give_up(daemon);
    } else {
        report_progress(daemon, now);
        sd_event_source_set_time(poll, (now + QUIET_POLL_INTERVAL) / MICROSECOND);
        sd_event_source_set_enabled(poll, SD_EVENT_ONESHOT);
    }
    daemon_notify_status(daemon);
    return 0;
}

struct status *pause_begin(struct daemon *daemon, int64_t timeout, struct admin_request *request)
{
    struct pause *pause = &daemon->pause;
    enum drain_state *state = &daemon->drain.state;

    if (*state != DRAIN_SERVING && !pause_is_on(daemon))
        return failed_precondition("the daemon is %s", drain_state_names[*state]);
    list_append(&pause->requests, &request->link);
    if (*state == DRAIN_SERVING) {
        *state = DRAIN_PAUSING;
        pause->began = pause->last_progress = clock_now();
        pause->timeout = timeout;
        sd_event_source_set_time(pause->poll, 0);
        sd_event_source_set_enabled(pause->poll, SD_EVENT_ONESHOT);
    } else if (*state == DRAIN_PAUSED) {
        answer(daemon);
    }
    return NULL;
}

struct status *pause_init(struct daemon *daemon)
{
    struct pause *pause = &daemon->pause;

    list_init(&pause->requests);

    int result =
        sd_event_add_time(daemon->loop, &pause->poll, CLOCK_MONOTONIC, 0, 1, on_poll, daemon);
    if (result >= 0)
        result = sd_event_source_set_enabled(pause->poll, SD_EVENT_OFF);
    return result < 0 ? status_from_errno(-result, "cannot make a timer") : NULL;
}

void pause_done(struct pause *pause)
{
    sd_event_source_unref(pause->poll);
}
