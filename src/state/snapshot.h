/* Snapshots: the named variables of a task, on disk. docs/checkpoints.md gives the format.
 *
 * Each variable is written as it stands between two updates; steps may go on meanwhile. Any thread
 * may call these, but they wait for the disk, and only one at a time may use a folder. */
#pragma once

#include "base/storage.h"
#include "exec/resource.h"

struct snapshot_summary {
    size_t variables, bytes;
};

/* Writes an ordinary checkpoint. `cancellation` may be NULL. */
MUST_USE struct status *snapshot_export(struct resources *resources, const struct storage *storage,
                                        const char *prefix, const struct cancellation *cancellation,
                                        struct snapshot_summary *summary);

/* The rest are for the setting drain.snapshot, whose folder need not be in storage.roots. */

/* Builds the folder under another name and swaps it in. A snapshot that was there is kept. */
MUST_USE struct status *snapshot_store(struct resources *resources, const char *folder,
                                       struct snapshot_summary *summary);

/* Makes the folder's variables, before any step runs, and changes nothing on disk. A missing or
 * empty folder holds none. After a failure some may have been made, so the task must not serve. */
MUST_USE struct status *snapshot_load(struct resources *resources, const char *folder,
                                      struct snapshot_summary *summary);

/* Renames a folder that was loaded to FOLDER.loaded, so that a start after a crash does not go back
 * to it. Call this as the last thing before serving, when nothing else can fail the start. */
MUST_USE struct status *snapshot_retire(const char *folder);
