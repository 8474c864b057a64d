/* The daemon's configuration: the file, TF_CONFIG and the defaults, checked and merged. It is a
 * counted object and never changes, so any thread may read it. settings.c has the table. */
#pragma once

#include <jansson.h>

#include "base/log.h"
#include "task/task.h"

/* A string that is not set is NULL. */
struct config {
    struct object object;
    struct arena *arena;
    json_t *values; /* each setting's canonical value, by its full name */

    struct task_options task;
    int64_t drain_timeout, preemption_grace, exit_when_idle;
    const char *drain_snapshot;
    const char *admin_socket, *metrics_listen;
    enum log_level log_level;
};

struct config_input {
    const char *path;      /* NULL: there is no file */
    int fd;                /* where to read it from; it stays the caller's */
    const char *tf_config; /* may be NULL */
};

/* A failure names the file, the line and the cause. */
MUST_USE struct status *config_load(const struct config_input *input, struct config **config);

/* What is in force once `wanted` has been applied to a daemon that runs with `running`: settings
 * that cannot change live keep their values. Appends {"setting", "from", "to", "needs_restart"} to
 * `changes` for each one that differs. */
MUST_USE struct status *config_merge(const struct config *running, const struct config *wanted,
                                     json_t *changes, struct config **merged);

/* Every setting, as a file that reads back the same. */
void config_print(const struct config *config, struct buffer *text);
