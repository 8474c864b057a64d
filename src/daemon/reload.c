#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "daemon/notify.h"
#include "daemon/snapshots.h"

#ifndef SYSCONFDIR
#define SYSCONFDIR "/etc"
#endif
#define USUAL_PATH SYSCONFDIR "/tensorworker.conf"

static struct status *read_from(int fd, const char *path, bool is_reload, struct config **config)
{
    struct stat file;

    if (path && is_reload && (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode)))
        return failed_precondition("%s: only a regular file can be reloaded", path);
    return config_load(&(struct config_input){path, fd, getenv("TF_CONFIG")}, config);
}

struct status *daemon_read_config(const char *path, bool is_reload, struct config **config)
{
    const char *name = path ? path : USUAL_PATH;
    int fd = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY | (is_reload ? O_NONBLOCK : 0));

    if (fd < 0 && !path && errno == ENOENT)
        return read_from(-1, NULL, is_reload, config);
    if (fd < 0)
        return status_from_errno(errno, "cannot read %s", name);

    struct status *status = read_from(fd, name, is_reload, config);
    close(fd);
    return status;
}

struct status *daemon_preview(struct daemon *daemon, int fd, json_t *changes)
{
    const char *path = daemon->config_path ? daemon->config_path : USUAL_PATH;
    struct config *wanted = NULL, *merged = NULL;
    struct status *status = read_from(fd, path, true, &wanted);

    if (!status)
        status = config_merge(daemon->config, wanted, changes, &merged);
    object_unref(wanted);
    object_unref(merged);
    return status;
}

static bool has_new_snapshot(const struct config *old, const struct config *new)
{
    return new->drain_snapshot &&
           !(old->drain_snapshot && string_equal(old->drain_snapshot, new->drain_snapshot));
}

static struct status *apply(struct daemon *daemon, json_t *changes)
{
    struct config *wanted = NULL, *merged = NULL;
    struct status *status = daemon_read_config(daemon->config_path, true, &wanted);

    if (!status)
        status = config_merge(daemon->config, wanted, changes, &merged);
    if (!status && has_new_snapshot(daemon->config, merged))
        status = daemon_probe_snapshot(merged->drain_snapshot);
    if (!status)
        status = task_configure(daemon->task, &merged->task.live);
    if (!status) {
        object_unref(daemon->config);
        daemon->config = object_ref(merged);
        log_set_level(merged->log_level);
    }
    object_unref(wanted);
    object_unref(merged);
    return status;
}

static void log_changes(json_t *changes)
{
    struct buffer applied = {0}, pending = {0};

    for (size_t i = 0; i < json_array_size(changes); i++) {
        json_t *change = json_array_get(changes, i);
        bool needs_restart = json_is_true(json_object_get(change, "needs_restart"));

        buffer_printf(needs_restart ? &pending : &applied, " %s",
                      json_string_value(json_object_get(change, "setting")));
    }
    if (pending.size)
        log_warning("a restart is needed to change:%s", buffer_string(&pending));
    log_info("reloaded; changed:%s", applied.size ? buffer_string(&applied) : " nothing");
    buffer_done(&applied);
    buffer_done(&pending);
}

struct status *daemon_reload(struct daemon *daemon, json_t *changes)
{
    if (daemon->drain.is_final)
        return failed_precondition("the daemon is stopping");
    notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now() / MICROSECOND);

    struct status *status = apply(daemon, changes);
    if (status)
        log_error("the configuration stays as it was: %s", status->message);
    else
        log_changes(changes);
    notify("READY=1");
    return status;
}
