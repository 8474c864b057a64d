/* The commands that configure, pause, drain, restart and stop the daemon. */
#include "daemon/commands/dispatch.h"
#include "daemon/config/units.h"
#include "daemon/snapshots.h"

/* It leaves room in an int64_t for the clock. */
#define TIMEOUT_MAX (INT64_MAX / 2)

struct status *admin_config(struct admin_call *call)
{
    const struct config *config = call->daemon->config;
    struct buffer text = {0};

    config_print(config, &text);
    if (!text.failure)
        call->result =
            json_pack("{sO ss}", "settings", config->values, "text", buffer_string(&text));
    buffer_done(&text);
    return NULL;
}

/* Consumes both. After a failure the changes mean nothing. */
static struct status *report_changes(struct admin_call *call, json_t *changes,
                                     struct status *status)
{
    if (!status)
        call->result = json_pack("{sO}", "changes", changes);
    json_decref(changes);
    return status;
}

struct status *admin_preview(struct admin_call *call)
{
    json_t *changes = json_array();
    struct status *status = daemon_preview(call->daemon, call->request->descriptors[0], changes);

    return report_changes(call, changes,
                          status_prefix(status, "%s, read as ", admin_argument(call->request, 0)));
}

struct status *admin_reload(struct admin_call *call)
{
    json_t *changes = json_array();

    return report_changes(call, changes, daemon_reload(call->daemon, changes));
}

struct status *admin_log_level(struct admin_call *call)
{
    const char *wanted = admin_argument(call->request, 0);

    for (enum log_level level = 0; wanted && log_level_names[level]; level++)
        if (string_equal(wanted, log_level_names[level]))
            log_set_level(level);
    call->result = json_pack("{ss}", "level", log_level_names[log_get_level()]);
    return NULL;
}

struct status *admin_snapshot(struct admin_call *call)
{
    const char *prefix = admin_argument(call->request, 0);
    struct snapshot_summary summary;

    TRY(daemon_export_snapshot(call->daemon->task, prefix, call->stopping, &summary));
    /* clang-format off */
    call->result = json_pack("{ss sI sI sI sI sI ss*}",
        "prefix",         prefix,
        "variables",      (json_int_t)summary.variables,
        "tables",         (json_int_t)summary.tables,
        "bytes",          (json_int_t)summary.bytes,
        "left_out",       (json_int_t)summary.left_out,
        "left_out_bytes", (json_int_t)summary.left_out_bytes,
        "warning",        summary.left_out ? "a snapshot leaves out " SNAPSHOT_LEAVES_OUT : NULL);
    /* clang-format on */
    return NULL;
}

struct status *admin_drain(struct admin_call *call)
{
    drain_begin(call->daemon, call->request);
    return NULL;
}

/* The command's one option. */
static struct status *read_timeout(const struct admin_call *call, int64_t *timeout)
{
    struct admin_words words = {call->request->command, call->request->arguments};

    *timeout = call->daemon->config->drain_timeout;
    while (admin_words_next(&words))
        TRY(status_prefix(units_parse(&duration_units, words.value, timeout), "--timeout: "));
    *timeout = MIN(*timeout, TIMEOUT_MAX);
    return NULL;
}

struct status *admin_pause(struct admin_call *call)
{
    int64_t timeout;

    TRY(read_timeout(call, &timeout));
    return pause_begin(call->daemon, timeout, call->request);
}

struct status *admin_resume(struct admin_call *call)
{
    TRY(drain_resume(call->daemon));
    call->result = json_pack("{ss}", "state", drain_state_names[call->daemon->drain.state]);
    return NULL;
}

struct status *admin_restart(struct admin_call *call)
{
    int64_t timeout;

    TRY(read_timeout(call, &timeout));
    return restart_begin(call->daemon, timeout, call->request);
}

struct status *admin_shutdown(struct admin_call *call)
{
    drain_and_stop(call->daemon, "asked to shut down", call->request);
    return NULL;
}
