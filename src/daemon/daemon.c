#include "daemon/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/heap.h"
#include "base/memory.h"
#include "daemon/commands/dispatch.h"
#include "daemon/config/units.h"
#include "daemon/features.h"
#include "daemon/heartbeat.h"
#include "daemon/http.h"
#include "daemon/notify.h"
#include "daemon/quiet.h"
#include "daemon/restart/takeover.h"
#include "daemon/snapshots.h"
#include "daemon/statistics.h"
#include "kernels/registry.h"
#include "program_cache/program_cache.h"
#include "worker/worker.h"

#define TICK (SECOND / MICROSECOND)
#define TICK_ACCURACY (TICK / 100)

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};

void daemon_notify_status(struct daemon *daemon)
{
    char notice[sizeof daemon->last_notice];

    snprintf(notice, sizeof notice, "STATUS=%s %s on %s; sessions: %zu, steps in flight: %zu%s",
             daemon->task->name, drain_state_names[daemon->drain.state], daemon->address,
             worker_session_count(daemon->task), task_in_flight(daemon->task),
             daemon->drain.snapshot_failure ? "; the snapshot failed, see the log" : "");
    if (!string_equal(notice, daemon->last_notice))
        notify("%s", (char *)memcpy(daemon->last_notice, notice, sizeof notice));
}

/* Events */

static int on_tick(sd_event_source *tick, UNUSED uint64_t time, void *self)
{
    struct daemon *daemon = self;

    log_flush(clock_now());
    if (daemon->restart.state == RESTART_RETIRED)
        return 0;
    http_tick(daemon->http);
    if (daemon->restart.state == RESTART_NONE)
        drain_tick(daemon);
    /* The loop does this itself, but only in the process that the service manager started. */
    if (daemon->restart.count && getenv("WATCHDOG_USEC"))
        notify("WATCHDOG=1");
    daemon_notify_status(daemon);
    sd_event_source_set_time_relative(tick, TICK);
    return sd_event_source_set_enabled(tick, SD_EVENT_ONESHOT);
}

void daemon_obey_signal(struct daemon *daemon, int signal)
{
    const char *name = signal == SIGINT ? "SIGINT" : "SIGTERM";

    if (signal == SIGHUP) {
        json_t *changes = json_array();

        object_unref(daemon_reload(daemon, changes));
        json_decref(changes);
    } else if (daemon->drain.is_final) {
        log_info("%s while stopping: cutting what is left", name);
        drain_hurry(daemon);
    } else if (signal == SIGINT || daemon->drain.snapshot_failure || !preemption_begin(daemon)) {
        drain_and_stop(daemon, name, NULL);
    }
}

/* A terminal or a service manager signals all our processes, so one signal can come both ways. */
void daemon_take_signal(struct daemon *daemon, int signal, enum signal_source source)
{
    size_t *counts = daemon->stop_signals,
           before = MAX(counts[SIGNAL_DIRECT], counts[SIGNAL_PASSED_ON]);

    if ((signal == SIGHUP || ++counts[source] > before) && !restart_takes_signal(daemon, signal))
        daemon_obey_signal(daemon, signal);
}

static int on_signal(UNUSED sd_event_source *source, const struct signalfd_siginfo *info,
                     void *self)
{
    struct daemon *daemon = self;

    if (info->ssi_signo == SIGCHLD)
        keeper_reap(daemon->restart.keeper);
    else
        daemon_take_signal(daemon, (int)info->ssi_signo, SIGNAL_DIRECT);
    return 0;
}

static pthread_t main_thread;

/* Reached only on a thread that a library started before main, as a threaded BLAS does. */
static void forward_signal(int signal)
{
    pthread_kill(main_thread,
                 signal); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe */
}

static void prepare_process(void)
{
    const struct sigaction forward = {.sa_handler = forward_signal, .sa_flags = SA_RESTART};
    struct rlimit files;
    sigset_t blocked;

    main_thread = pthread_self();
    sigemptyset(&blocked);
    for (size_t i = 0; i < ARRAY_SIZE(handled_signals); i++)
        sigaddset(&blocked, handled_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(handled_signals); i++)
        sigaction(handled_signals[i], &forward, NULL);

    /* Both come with an error from write, which is enough. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    /* The low default protects select, which nothing here uses. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* Starting */

static struct status *open_loop(struct daemon *daemon)
{
    int result = sd_event_new(&daemon->loop);

    for (size_t i = 0; result >= 0 && i < ARRAY_SIZE(handled_signals); i++)
        result = sd_event_add_signal(daemon->loop, NULL, handled_signals[i], on_signal, daemon);
    if (result >= 0)
        result = sd_event_add_time_relative(daemon->loop, NULL, CLOCK_MONOTONIC, TICK,
                                            TICK_ACCURACY, on_tick, daemon);
    if (result >= 0)
        result = sd_event_set_watchdog(daemon->loop, true);
    if (result < 0)
        return status_from_errno(-result, "cannot make the event loop");
    TRY(drain_init(daemon));
    return pause_init(daemon);
}

static struct status *open_admin_socket(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    char stem[48];

    if (config->admin_socket) {
        TRY(status_prefix(listener_open(&daemon->listener, config->admin_socket),
                          "admin.socket: "));
    } else {
        snprintf(stem, sizeof stem, "%.32s-%d", config->task.job, config->task.index);

        /* Nobody asked for it, and a container may have nowhere to put it. */
        struct status *status = listener_open_for_user(&daemon->listener, stem);
        if (status) {
            log_warning("running without an admin socket; set admin.socket: %s", status->message);
            object_unref(status);
            return NULL;
        }
    }
    log_info("the admin socket is %s", daemon->listener.address.sun_path);
    return admin_socket_new(daemon->loop, &daemon->listener, admin_dispatch, daemon,
                            &daemon->admin);
}

static void write_metrics(void *daemon, struct buffer *page)
{
    statistics_write_metrics(daemon, page);
}

static struct status *name_bound(struct arena *arena, const char *listen, int port,
                                 const char **address)
{
    *address = arena_printf(arena, "%.*s:%d", (int)(strrchr(listen, ':') - listen), listen, port);
    return *address ? NULL : arena_failure(arena);
}

/* The admin socket comes first, so that it is there for whoever has waited for the port. */
static struct status *open_endpoints(struct daemon *daemon)
{
    const struct config *config = daemon->config;

    TRY(arena_new(&daemon->arena));
    TRY(open_loop(daemon));
    TRY(open_admin_socket(daemon));
    if (config->metrics_listen)
        TRY(http_new(daemon->loop, config->metrics_listen, write_metrics, daemon, &daemon->http));
    TRY(task_new(&config->task, daemon_features, kernel_find, &daemon->task));
    quiet_set_rules(daemon->task);
    if (config->task.tls_listen)
        TRY(name_bound(daemon->arena, config->task.tls_listen, daemon->task->tls_port,
                       &daemon->tls_address));
    if (config->task.programs.listen)
        TRY(name_bound(daemon->arena, config->task.programs.listen,
                       program_cache_port(daemon->task), &daemon->program_address));
    return name_bound(daemon->arena, config->task.listen, daemon->task->port, &daemon->address);
}

static enum daemon_exit give_up(const struct takeover *takeover, struct status *status,
                                enum daemon_exit exit_code)
{
    if (takeover)
        takeover_fail(takeover->socket, status, exit_code);
    log_error("cannot start: %s", status->message);
    object_unref(status);
    return exit_code;
}

static struct status *load_state(struct daemon *daemon, struct takeover *takeover)
{
    if (!takeover)
        return daemon_load_snapshot(daemon->task, daemon->config->drain_snapshot);
    TRY(daemon_probe_snapshot(daemon->config->drain_snapshot));
    return takeover_load(takeover, daemon->task);
}

static struct status *start_serving(struct daemon *daemon, struct takeover *takeover)
{
    TRY(task_start(daemon->task));
    if (!takeover)
        return NULL;
    TRY(takeover_finish(takeover, daemon->task));
    daemon->drain.state = takeover->is_paused ? DRAIN_PAUSED : DRAIN_SERVING;
    restart_arrive(daemon, takeover->line, takeover->restarts);
    return NULL;
}

/* `takeover` is NULL unless this is a restart. */
static enum daemon_exit start(struct daemon *daemon, struct takeover *takeover)
{
    const struct config *config = daemon->config;
    struct status *status;

    if (takeover && (status = takeover_begin(takeover)))
        return give_up(takeover, status, DAEMON_EXIT_CANNOT_START);
    /* Such as a certificate that is not one: trying again would not help. */
    if ((status = open_endpoints(daemon)))
        return give_up(takeover, status,
                       status->code == STATUS_INVALID_ARGUMENT ? DAEMON_EXIT_CONFIG
                                                               : DAEMON_EXIT_CANNOT_START);
    if ((status = load_state(daemon, takeover)))
        return give_up(takeover, status, DAEMON_EXIT_SNAPSHOT);
    if ((status = start_serving(daemon, takeover)))
        return give_up(takeover, status, DAEMON_EXIT_CANNOT_START);

    budget_set_exempt(true);
    log_info("tensorworkerd " VERSION " is serving %s on %s, with a memory limit of %s",
             daemon->task->name, daemon->address, SIZE_STRING(config->task.live.memory_limit));
    daemon_notify_status(daemon);
    notify("READY=1");
    return DAEMON_EXIT_CLEAN;
}

/* Running and stopping */

static void release_endpoints(struct daemon *daemon)
{
    http_free(daemon->http);
    daemon->http = NULL;
    listener_close(&daemon->listener);
}

void daemon_leave_endpoints(struct daemon *daemon)
{
    admin_dismiss_watchers(daemon);
    admin_socket_stop_accepting(daemon->admin);
    listener_leave(&daemon->listener);
    release_endpoints(daemon);
}

static void handle_event(struct daemon *daemon)
{
    int result = sd_event_run(daemon->loop, UINT64_MAX);

    /* The variables are worth more than a tidy exit. */
    if (result < 0) {
        log_error("the event loop failed: %s", strerror(-result));
        nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
    }
}

static enum daemon_exit serve(struct daemon *daemon)
{
    while (!daemon->drain.is_closed || daemon->background_count) {
        if (restart_has_left(&daemon->restart))
            return DAEMON_EXIT_CLEAN;
        handle_event(daemon);
    }
    admin_dismiss_watchers(daemon);
    release_endpoints(daemon);
    log_flush(NEVER);
    log_info("stopped");
    return drain_conclude(&daemon->drain);
}

/* For the first process, once it has handed over and has no task any more. */
static int keep(struct daemon *daemon)
{
    heap_give_back();
    while (!keeper_is_bereft(daemon->restart.keeper))
        handle_event(daemon);
    return keeper_follow(daemon->restart.keeper);
}

int daemon_run(struct config *config, const char *config_path, int handover)
{
    struct daemon daemon = {
        .config = config, .config_path = config_path, .started = clock_now(), .listener.fd = -1};
    struct heartbeat heartbeat;
    char task[256];

    snprintf(task, sizeof task, "/job:%s/task:%d", config->task.job, config->task.index);
    log_open(task);
    log_set_level(config->log_level);
    prepare_process();
    list_init(&daemon.watchers);
    cancellation_init(&daemon.stopping);
    restart_init(&daemon.restart);

    heartbeat_start(&heartbeat);
    int exit_code = start(&daemon, handover < 0 ? NULL : &(struct takeover){handover});
    heartbeat_stop(&heartbeat);
    if (exit_code == DAEMON_EXIT_CLEAN)
        exit_code = serve(&daemon);

    admin_socket_free(daemon.admin);
    release_endpoints(&daemon);
    heartbeat_start(&heartbeat);
    restart_let_go(&daemon.restart);
    task_free(daemon.task);
    heartbeat_stop(&heartbeat);
    if (daemon.restart.keeper && daemon.restart.state == RESTART_RETIRED)
        exit_code = keep(&daemon);
    restart_done(&daemon.restart);
    drain_done(&daemon.drain);
    pause_done(&daemon.pause);
    sd_event_unref(daemon.loop);
    cancellation_done(&daemon.stopping);
    object_unref(daemon.arena);
    object_unref(daemon.config);
    return exit_code;
}
