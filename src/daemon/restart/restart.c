#include "daemon/restart/restart.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/heap.h"
#include "daemon/commands/dispatch.h"
#include "daemon/daemon.h"
#include "daemon/notify.h"
#include "daemon/quiet.h"
#include "daemon/restart/letter.h"
#include "rpc/relay.h"
#include "task/housekeeping.h"

/* A retired process looks at its connections less and less often. */
#define POLL_INTERVAL_MIN (20 * MILLISECOND)
#define POLL_INTERVAL_MAX SECOND

static struct status ask_again =
    STATUS_CONSTANT(STATUS_ABORTED, "the daemon has restarted; ask again");

static struct daemon *daemon_of(struct background *background)
{
    return CONTAINER_OF(background, struct daemon, restart.background);
}

void restart_init(struct restart *restart)
{
    *restart = (struct restart){.line = -1};
    list_init(&restart->postponed);
}

void restart_let_go(struct restart *restart)
{
    settler_stop(&restart->settler);
    restart->poll = sd_event_source_disable_unref(restart->poll);
}

void restart_done(struct restart *restart)
{
    sd_event_source_disable_unref(restart->signals_passed_on);
    keeper_free(restart->keeper);
    if (restart->line >= 0)
        close(restart->line);
}

/* In the new process */

static int on_letter(sd_event_source *source, int line, UNUSED uint32_t events, void *daemon)
{
    struct letter letter;
    struct status *status = letter_receive(line, &letter);

    if (status_code(status) == STATUS_UNAVAILABLE)
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    if (!status && letter_is(&letter, "signal"))
        daemon_take_signal(daemon, (int)letter_number(&letter, "number"), SIGNAL_PASSED_ON);
    object_unref(status);
    letter_done(&letter);
    return 0;
}

void restart_arrive(struct daemon *daemon, int line, int64_t count)
{
    struct restart *restart = &daemon->restart;
    int result = sd_event_add_io(daemon->loop, &restart->signals_passed_on, line, EPOLLIN,
                                 on_letter, daemon);

    if (result < 0)
        log_error("only signals to process %d will be heard: %s", getpid(), strerror(-result));
    restart->line = line;
    restart->count = count;
    settler_start(&restart->settler, daemon->task);
}

/* Retiring */

/* A client may keep this process for long, so it frees what it can without stopping its servers. */
static void shed(struct background *background)
{
    struct task *task = daemon_of(background)->task;

    heap_give_back();
    task_drain(task);
    task_cut(task);
    housekeeping_stop(task->housekeeping);
    EACH_FEATURE (feature, task, stop)
        feature->row->stop(feature->state);
    resources_clear(task->resources, NULL);
    heap_give_back();
}

static void finish_shedding(struct background *background)
{
    daemon_of(background)->restart.has_shed = true;
}

static int on_poll(sd_event_source *poll, UNUSED uint64_t time, void *self)
{
    struct daemon *daemon = self;
    struct restart *restart = &daemon->restart;
    int64_t interval = MAX((clock_now() - restart->began) / 8, POLL_INTERVAL_MIN);
    size_t connections = 0;

    EACH_SERVER (server, daemon->task)
        connections += rpc_server_dismiss_clients(server);
    restart->has_clients = connections;
    sd_event_source_set_time_relative(poll, MIN(interval, POLL_INTERVAL_MAX) / MICROSECOND);
    return sd_event_source_set_enabled(poll, SD_EVENT_ONESHOT);
}

static json_t *report(const struct restart *restart)
{
    const struct handover_result *result = &restart->result;

    /* clang-format off */
    return json_pack("{ss sI sf sf sI sI}",
        "version",         result->version,
        "pid",             (json_int_t)result->pid,
        "held_seconds",    clock_seconds(result->held),
        "elapsed_seconds", clock_seconds(clock_now() - restart->began),
        "shared_bytes",    (json_int_t)result->shared_bytes,
        "copied_bytes",    (json_int_t)result->copied_bytes);
    /* clang-format on */
}

static void retire(struct daemon *daemon)
{
    struct restart *restart = &daemon->restart;

    log_info("process %" PRId64 " has taken over; steps were held for %.3f s", restart->result.pid,
             clock_seconds(restart->result.held));
    restart->state = RESTART_RETIRED;
    restart->has_clients = true;
    notify_through(-1);
    sd_event_set_watchdog(daemon->loop, false);
    sd_event_source_set_enabled(restart->signals_passed_on, SD_EVENT_OFF);
    daemon_leave_endpoints(daemon);
    admin_reply(restart->request, NULL, report(restart));

    restart->began = clock_now();
    sd_event_source_set_time_relative(restart->poll, POLL_INTERVAL_MIN / MICROSECOND);
    sd_event_source_set_enabled(restart->poll, SD_EVENT_ONESHOT);
    restart->background = (struct background){.work = shed, .finish = finish_shedding};
    background_start_or_run(&restart->background, daemon->loop);
}

bool restart_has_left(const struct restart *restart)
{
    return restart->has_shed &&
           (!restart->has_clients || (restart->keeper && keeper_is_bereft(restart->keeper)));
}

/* Restarting */

static void work(struct background *background)
{
    struct restart *restart = &daemon_of(background)->restart;

    settler_stop(&restart->settler);
    restart->failure = handover_run(&restart->plan, &restart->result);
}

static void go_on(struct daemon *daemon)
{
    struct restart *restart = &daemon->restart;
    struct status *failure =
        status_prefix(restart->failure, "not restarted, and nothing is lost: ");

    log_error("%s", failure->message);
    restart->state = RESTART_NONE;
    settler_start(&restart->settler, daemon->task);
    /* ABORTED would have the client ask again. */
    admin_reply(restart->request,
                status_new(failure->code == STATUS_ABORTED ? STATUS_UNKNOWN : failure->code, "%s",
                           failure->message),
                NULL);
    object_unref(failure);
}

/* The keeper passes it on to whoever serves. */
static void resend(struct daemon *daemon, int signal)
{
    if (daemon->restart.state == RESTART_NONE)
        daemon_obey_signal(daemon, signal);
    else
        kill(daemon->restart.keeper ? getpid() : getppid(), signal);
}

static void finish(struct background *background)
{
    struct daemon *daemon = daemon_of(background);
    struct restart *restart = &daemon->restart;
    struct list postponed = LIST_INIT(postponed);

    cancellation_done(&restart->cancellation);
    if (restart->failure)
        go_on(daemon);
    else
        retire(daemon);
    if (restart->is_reload_due)
        resend(daemon, SIGHUP);
    if (restart->stop_signal)
        resend(daemon, restart->stop_signal);

    list_move_all(&postponed, &restart->postponed);
    LIST_EACH (request, &postponed, struct admin_request, link) {
        list_remove(&request->link);
        admin_dispatch(daemon, request);
    }
}

static struct status *check_possible(const struct daemon *daemon)
{
    enum drain_state state = daemon->drain.state;

    if (daemon->drain.is_final || daemon->preemption.is_announced)
        return failed_precondition("the daemon is stopping");
    if (state != DRAIN_SERVING && state != DRAIN_PAUSED)
        return failed_precondition("the daemon is %s", drain_state_names[state]);
    if (daemon->background_count)
        return failed_precondition("another command, such as `snapshot`, is still running");
    return NULL;
}

static struct status *prepare(struct daemon *daemon)
{
    struct restart *restart = &daemon->restart;

    if (restart->line < 0)
        TRY(keeper_new(daemon->loop, daemon->config_path, &restart->keeper, &restart->line));
    if (restart->poll)
        return NULL;

    int result =
        sd_event_add_time(daemon->loop, &restart->poll, CLOCK_MONOTONIC, 0, 1, on_poll, daemon);
    if (result >= 0)
        result = sd_event_source_set_enabled(restart->poll, SD_EVENT_OFF);
    return result < 0 ? status_from_errno(-result, "cannot make a timer") : NULL;
}

struct status *restart_begin(struct daemon *daemon, int64_t timeout, struct admin_request *request)
{
    struct restart *restart = &daemon->restart;

    TRY(check_possible(daemon));
    TRY(prepare(daemon));
    restart->request = request;
    restart->began = clock_now();
    restart->stop_signal = 0;
    restart->is_reload_due = false;
    restart->plan = (struct handover_plan){daemon->task,   restart->line,
                                           timeout,        daemon->drain.state == DRAIN_PAUSED,
                                           restart->count, &restart->cancellation};
    restart->background = (struct background){.work = work, .finish = finish};
    cancellation_init(&restart->cancellation);

    struct status *status = background_start(&restart->background, daemon->loop);
    if (status) {
        cancellation_done(&restart->cancellation);
        return status;
    }
    restart->state = RESTART_UNDER_WAY;
    log_info("restarting");
    return NULL;
}

/* A retired process that is not the keeper stays for its clients: a signal that reaches it was
 * meant for the whole group, and reaches the others too. */
bool restart_takes_signal(struct daemon *daemon, int signal)
{
    static struct status stopping = STATUS_CONSTANT(STATUS_CANCELLED, "the daemon is stopping");
    struct restart *restart = &daemon->restart;

    if (restart->state == RESTART_RETIRED && restart->keeper) {
        keeper_pass_on(restart->keeper, signal);
    } else if (restart->state == RESTART_UNDER_WAY && signal == SIGHUP) {
        restart->is_reload_due = true;
    } else if (restart->state == RESTART_UNDER_WAY) {
        restart->stop_signal = signal;
        cancellation_cancel(&restart->cancellation, &stopping);
    }
    return restart->state != RESTART_NONE;
}

bool restart_takes_request(struct daemon *daemon, struct admin_request *request)
{
    struct restart *restart = &daemon->restart;

    if (restart->state == RESTART_RETIRED)
        admin_reply(request, &ask_again, NULL);
    else if (restart->state == RESTART_UNDER_WAY && !request->command->only_looks)
        list_append(&restart->postponed, &request->link);
    else
        return false;
    return true;
}
