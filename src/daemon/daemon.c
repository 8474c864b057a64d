#include "daemon/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/memory.h"
#include "daemon/commands/dispatch.h"
#include "daemon/config/units.h"
#include "daemon/features.h"
#include "daemon/heartbeat.h"
#include "daemon/http.h"
#include "daemon/snapshots.h"
#include "daemon/statistics.h"
#include "kernels/registry.h"
#include "program_cache/program_cache.h"
#include "worker/worker.h"

#define TICK (SECOND / MICROSECOND)
#define TICK_ACCURACY (TICK / 100)

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

void daemon_notify_status(struct daemon *daemon)
{
    char notice[sizeof daemon->last_notice];

    snprintf(notice, sizeof notice, "STATUS=%s %s on %s; sessions: %zu, steps in flight: %zu%s",
             daemon->task->name, drain_state_names[daemon->drain.state], daemon->address,
             worker_session_count(daemon->task), task_in_flight(daemon->task),
             daemon->drain.snapshot_failure ? "; the snapshot failed, see the log" : "");
    if (!string_equal(notice, daemon->last_notice))
        sd_notify(false, memcpy(daemon->last_notice, notice, sizeof notice));
}

/* Events */

static int on_tick(sd_event_source *tick, UNUSED uint64_t time, void *self)
{
    struct daemon *daemon = self;

    log_flush(clock_now());
    http_tick(daemon->http);
    drain_tick(daemon);
    daemon_notify_status(daemon);
    sd_event_source_set_time_relative(tick, TICK);
    return sd_event_source_set_enabled(tick, SD_EVENT_ONESHOT);
}

static int on_signal(UNUSED sd_event_source *source, const struct signalfd_siginfo *info,
                     void *self)
{
    struct daemon *daemon = self;
    const char *name = info->ssi_signo == SIGINT ? "SIGINT" : "SIGTERM";

    if (info->ssi_signo == SIGHUP) {
        json_t *changes = json_array();

        object_unref(daemon_reload(daemon, changes));
        json_decref(changes);
    } else if (daemon->drain.is_final) {
        log_info("%s while stopping: cutting what is left", name);
        drain_hurry(daemon);
    } else if (info->ssi_signo == SIGINT || daemon->drain.snapshot_failure ||
               !preemption_begin(daemon)) {
        drain_and_stop(daemon, name, NULL);
    }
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
    return result < 0 ? status_from_errno(-result, "cannot make the event loop")
                      : drain_init(daemon);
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
    if (config->task.tls_listen)
        TRY(name_bound(daemon->arena, config->task.tls_listen, daemon->task->tls_port,
                       &daemon->tls_address));
    if (config->task.programs.listen)
        TRY(name_bound(daemon->arena, config->task.programs.listen,
                       program_cache_port(daemon->task), &daemon->program_address));
    return name_bound(daemon->arena, config->task.listen, daemon->task->port, &daemon->address);
}

static enum daemon_exit give_up(struct status *status, enum daemon_exit exit_code)
{
    log_error("cannot start: %s", status->message);
    object_unref(status);
    return exit_code;
}

static enum daemon_exit start(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    struct status *status;

    /* Such as a certificate that is not one: trying again would not help. */
    if ((status = open_endpoints(daemon)))
        return give_up(status, status->code == STATUS_INVALID_ARGUMENT ? DAEMON_EXIT_CONFIG
                                                                       : DAEMON_EXIT_CANNOT_START);
    if ((status = daemon_load_snapshot(daemon->task, config->drain_snapshot)))
        return give_up(status, DAEMON_EXIT_SNAPSHOT);
    if ((status = task_start(daemon->task)))
        return give_up(status, DAEMON_EXIT_CANNOT_START);

    budget_set_exempt(true);
    log_info("tensorworkerd " VERSION " is serving %s on %s, with a memory limit of %s",
             daemon->task->name, daemon->address, SIZE_STRING(config->task.live.memory_limit));
    daemon_notify_status(daemon);
    sd_notify(false, "READY=1");
    return DAEMON_EXIT_CLEAN;
}

/* Running and stopping */

static void release_endpoints(struct daemon *daemon)
{
    http_free(daemon->http);
    daemon->http = NULL;
    listener_close(&daemon->listener);
}

static enum daemon_exit serve(struct daemon *daemon)
{
    while (!daemon->drain.is_closed || daemon->background_count) {
        int result = sd_event_run(daemon->loop, UINT64_MAX);

        /* The variables are worth more than a tidy exit. */
        if (result < 0) {
            log_error("the event loop failed: %s", strerror(-result));
            nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
        }
    }
    admin_dismiss_watchers(daemon);
    release_endpoints(daemon);
    log_flush(NEVER);
    log_info("stopped");
    return drain_conclude(&daemon->drain);
}

enum daemon_exit daemon_run(struct config *config, const char *config_path)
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

    heartbeat_start(&heartbeat);
    enum daemon_exit exit_code = start(&daemon);
    heartbeat_stop(&heartbeat);
    if (exit_code == DAEMON_EXIT_CLEAN)
        exit_code = serve(&daemon);

    admin_socket_free(daemon.admin);
    release_endpoints(&daemon);
    heartbeat_start(&heartbeat);
    task_free(daemon.task);
    heartbeat_stop(&heartbeat);
    drain_done(&daemon.drain);
    sd_event_unref(daemon.loop);
    cancellation_done(&daemon.stopping);
    object_unref(daemon.arena);
    object_unref(daemon.config);
    return exit_code;
}
