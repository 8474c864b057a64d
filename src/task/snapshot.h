/* Snapshots: the named variables and tables of a task, on disk. docs/checkpoints.md gives the
 * format.
 *
 * Each resource is written as it stood between two updates, while steps go on. These wait for the
 * disk and for latches, so they are not for threads that run steps. */
#pragma once

#include "base/cancel.h"
#include "resource/resource.h"
#include "storage/storage.h"

struct snapshot_summary {
    size_t variables, tables, bytes;
    size_t left_out, left_out_bytes; /* resources that hold something, and cannot be kept */
};

/* Writes an ordinary checkpoint. `cancellation` may be NULL. */
MUST_USE struct status *snapshot_export(struct resources *resources, const struct storage *storage,
                                        const char *prefix, const struct cancellation *cancellation,
                                        struct snapshot_summary *summary);

/* About how many bytes a snapshot would take. */
size_t snapshot_size(struct resources *resources);

/* Writes the checkpoints `variables` and then `manifest` into a folder. */
MUST_USE struct status *snapshot_write(struct resources *resources, const struct storage *storage,
                                       const char *folder, struct snapshot_summary *summary);

/* Makes the resources of such a folder. `types` are the kinds that it may hold, and end with NULL.
 * After a failure some may have been made, so the task must not serve. */
MUST_USE struct status *snapshot_read(struct resources *resources,
                                      const struct resource_type *const *types,
                                      const struct storage *storage, const char *folder,
                                      struct snapshot_summary *summary);
