/* The folder that drain.snapshot names, and its neighbours: docs/snapshots.md says what each is
 * for. It need not be in storage.roots. Only one thread at a time may use a folder. */
#pragma once

#include "task/snapshot.h"

/* Fails if a snapshot could not be stored there, for any reason but a full disk. It leaves nothing
 * behind, not even a missing parent. */
MUST_USE struct status *snapshot_probe(const char *folder);

/* Builds the folder under another name and swaps it in. A snapshot that was never loaded is kept.
 * After a success the task must never serve again. Here and in a load, the summary is filled in
 * even after a failure. */
MUST_USE struct status *snapshot_store(struct task *task, const char *folder,
                                       struct snapshot_summary *summary);

/* snapshot_read, before the task starts. A missing or empty folder holds nothing. */
MUST_USE struct status *snapshot_load(struct task *task, const struct image_kinds *kinds,
                                      const char *folder, struct snapshot_summary *summary);

/* Renames a folder that was loaded to FOLDER.loaded, so that a start after a crash does not go back
 * to it. Call this as the last thing before serving, when nothing else can fail the start. */
MUST_USE struct status *snapshot_retire(const char *folder);
