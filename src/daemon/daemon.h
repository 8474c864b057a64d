/* The process around a task: its configuration, event loop, signals and admin endpoints.
 * Everything here belongs to the main thread, so nothing is locked. */
#pragma once

#include <sysexits.h>

#include "admin/socket.h"
#include "daemon/config/config.h"
#include "daemon/drain.h"
#include "daemon/pause.h"
#include "daemon/preemption.h"
#include "daemon/restart/restart.h"

/* Scripts and the units rely on these. */
enum daemon_exit {
    DAEMON_EXIT_CLEAN = 0,
    DAEMON_EXIT_CUT = 1, /* work was cut short */
    DAEMON_EXIT_USAGE = 2,
    DAEMON_EXIT_CANNOT_START = EX_OSERR,
    DAEMON_EXIT_SNAPSHOT = EX_IOERR, /* drain.snapshot could not be read or written */
    DAEMON_EXIT_CONFIG = EX_CONFIG,
};

enum signal_source {
    SIGNAL_DIRECT,
    SIGNAL_PASSED_ON, /* by the keeper */
    SIGNAL_SOURCES
};

struct daemon {
    struct config *config;   /* in force */
    const char *config_path; /* as given; NULL: the usual one, if it exists */
    struct task *task;
    const char *address, *tls_address; /* with the ports that were bound; the second may be NULL */
    const char *program_address;       /* likewise; NULL without program_cache.listen */
    int64_t started;

    sd_event *loop;
    struct listener listener;
    struct admin_socket *admin;
    struct http *http;
    struct drain drain;
    struct pause pause;
    struct preemption preemption;
    struct restart restart;
    size_t stop_signals[SIGNAL_SOURCES];
    struct list watchers; /* of `top` */

    /* Admin commands on other threads: the task outlives them, and a stop cancels them. */
    size_t background_count;
    struct cancellation stopping;

    char last_notice[256];
    struct arena *arena;
};

/* Reads the file, or the usual one if `path` is NULL, and TF_CONFIG. A pipe cannot be read twice,
 * so a reload insists on a regular file. */
MUST_USE struct status *daemon_read_config(const char *path, bool is_reload,
                                           struct config **config);

/* Consumes `config`. Serves until told to stop, and returns the exit code. `handover` is the socket
 * on which to take over from another process, or -1. */
int daemon_run(struct config *config, const char *config_path, int handover);

/* The first is for a signal as it arrives, the second for one that a restart has kept waiting. */
void daemon_take_signal(struct daemon *daemon, int signal, enum signal_source source);
void daemon_obey_signal(struct daemon *daemon, int signal);

/* Leaves the admin socket and the metrics' port to the process that has taken over. */
void daemon_leave_endpoints(struct daemon *daemon);

/* Applies what can change live, or nothing on failure. Both list the differences as config_merge
 * does; the second only lists them, as if `fd` were the configuration file. */
MUST_USE struct status *daemon_reload(struct daemon *daemon, json_t *changes);
MUST_USE struct status *daemon_preview(struct daemon *daemon, int fd, json_t *changes);

/* Tells the service manager what the daemon is doing, if that has changed. */
void daemon_notify_status(struct daemon *daemon);
