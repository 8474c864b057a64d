#include "daemon/snapshots.h"

#include "base/log.h"
#include "kernels/registry.h"
#include "task/holdings.h"
#include "task/snapshot_folder.h"

static void log_summary(const char *verb, const struct snapshot_summary *summary,
                        const char *preposition, const char *place)
{
    struct buffer rest = {0};

    if (summary->tables)
        buffer_printf(&rest, " and %zu tables", summary->tables);
    if (summary->other_resources)
        buffer_printf(&rest, " and %zu other resources", summary->other_resources);
    if (summary->sessions)
        buffer_printf(&rest, " and %zu sessions", summary->sessions);
    log_info("%s %zu variables%s, %zu bytes, %s %s", verb, summary->variables, buffer_string(&rest),
             summary->bytes, preposition, place);
    buffer_done(&rest);
}

/* Of one that has only the named variables and tables. */
static void report_written(struct task *task, struct snapshot_summary *summary, const char *place)
{
    struct holdings_total isolated = holdings_total(task, true);

    summary->left_out += isolated.count;
    summary->left_out_bytes += isolated.bytes;
    log_summary("wrote", summary, "to", place);
    if (summary->left_out)
        log_warning("the snapshot leaves out %zu resources, %zu bytes: it cannot hold %s",
                    summary->left_out, summary->left_out_bytes, SNAPSHOT_LEAVES_OUT);
}

/* Two on one prefix could leave the index of one beside the data of the other. */
struct status *daemon_export_snapshot(struct task *task, const char *prefix,
                                      const struct cancellation *cancellation,
                                      struct snapshot_summary *summary)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&turn);
    const struct cancellation *heeded = storage_heed(cancellation);
    struct status *status =
        snapshot_export(task->resources, task->storage, prefix, cancellation, summary);
    storage_heed(heeded);
    pthread_mutex_unlock(&turn);
    if (!status)
        report_written(task, summary, prefix);
    return status;
}

static struct status *blame_setting(struct status *status)
{
    return status_prefix(status, "drain.snapshot: ");
}

struct status *daemon_probe_snapshot(const char *folder)
{
    return folder ? blame_setting(snapshot_probe(folder)) : NULL;
}

struct status *daemon_load_snapshot(struct task *task, const char *folder)
{
    struct snapshot_summary summary;

    if (!folder)
        return NULL;
    TRY(daemon_probe_snapshot(folder));

    struct status *status = snapshot_load(task, &kernel_image_kinds, folder, &summary);
    if (!status && !(status = snapshot_retire(folder)))
        log_summary("loaded", &summary, "from", folder);
    if (!status && summary.not_whole)
        log_warning("only named variables and tables were loaded, and clients must start anew: %s",
                    summary.not_whole->message);
    object_unref(summary.not_whole);
    return blame_setting(status);
}

struct status *daemon_store_snapshot(struct task *task, const char *folder)
{
    static struct status stopping =
        STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is stopping");
    struct snapshot_summary summary;

    if (!folder)
        return NULL;
    /* A drained task still takes graphs, functions and resets, which would now be lost. */
    rpc_server_refuse(task->rpc, &stopping);

    struct status *status = snapshot_store(task, folder, &summary);
    if (status) {
        rpc_server_refuse(task->rpc, NULL);
    } else if (summary.not_whole) {
        report_written(task, &summary, folder);
        log_warning("clients will have to start anew: %s", summary.not_whole->message);
    } else {
        task->lives_elsewhere = true;
        log_summary("wrote", &summary, "to", folder);
    }
    object_unref(summary.not_whole);
    return blame_setting(status);
}
