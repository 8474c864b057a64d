/* Snapshots: a task on disk. docs/snapshots.md gives the format. These wait for the disk and for
 * latches, so they are not for threads that run steps. */
#pragma once

#include "storage/storage.h"
#include "task/image.h"

struct snapshot_summary {
    size_t variables, tables, other_resources, sessions, bytes;
    size_t left_out, left_out_bytes; /* resources that hold something, and were not kept */

    /* Why a folder gave or got only the named variables and tables; NULL if it is the whole task,
     * and for an export. The caller releases it. */
    struct status *not_whole;
};

/* Writes the named variables and tables as an ordinary checkpoint, each as it stood between two
 * updates, while steps go on. `cancellation` may be NULL. */
MUST_USE struct status *snapshot_export(struct resources *resources, const struct storage *storage,
                                        const char *prefix, const struct cancellation *cancellation,
                                        struct snapshot_summary *summary);

/* About how many bytes snapshot_write would take, or SIZE_MAX if memory is too short to tell. */
size_t snapshot_size(struct task *task);

/* Writes a task in which no step runs into a folder, `manifest` last. */
MUST_USE struct status *snapshot_write(struct task *task, const struct storage *storage,
                                       const char *folder, struct snapshot_summary *summary);

/* As image_read. But the task gets only the named variables and tables, and keeps its own
 * incarnation, if the folder has no image of it, or if the caller has an `objection` to that. */
MUST_USE struct status *snapshot_read(struct task *task, const struct image_kinds *kinds,
                                      const struct storage *storage, const char *folder,
                                      const char *objection, struct snapshot_summary *summary);

/* Whether the folder `other` is of the same incarnation, and no older. */
bool snapshot_is_overtaken(const struct storage *storage, const char *folder, const char *other);
