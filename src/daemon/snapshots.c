#include "daemon/snapshots.h"

#include "base/log.h"
#include "kernels/tables/table.h"
#include "resource/variable.h"
#include "task/holdings.h"
#include "task/snapshot_folder.h"

static const struct resource_type *const kept_types[] = {
    &resource_variable_type, &reference_variable_type, &table_type, NULL};

static void log_summary(const char *verb, const struct snapshot_summary *summary,
                        const char *preposition, const char *place)
{
    if (summary->tables)
        log_info("%s %zu variables and %zu tables, %zu bytes, %s %s", verb, summary->variables,
                 summary->tables, summary->bytes, preposition, place);
    else
        log_info("%s %zu variables, %zu bytes, %s %s", verb, summary->variables, summary->bytes,
                 preposition, place);
}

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
    struct status *status =
        snapshot_export(task->resources, task->storage, prefix, cancellation, summary);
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
    TRY(blame_setting(snapshot_load(task->resources, kept_types, folder, &summary)));
    TRY(blame_setting(snapshot_retire(folder)));
    log_summary("loaded", &summary, "from", folder);
    return NULL;
}

struct status *daemon_store_snapshot(struct task *task, const char *folder)
{
    struct snapshot_summary summary;

    if (!folder)
        return NULL;
    TRY(blame_setting(snapshot_store(task->resources, folder, &summary)));
    report_written(task, &summary, folder);
    return NULL;
}
