/* The folder that drain.snapshot names, and its neighbours: docs/checkpoints.md says what each is
 * for. It need not be in storage.roots. Only one thread at a time may use a folder. */
#pragma once

#include "task/snapshot.h"

/* Fails if a snapshot could not be stored there, for any reason but a full disk. It leaves nothing
 * behind, not even a missing parent. */
MUST_USE struct status *snapshot_probe(const char *folder);

/* Builds the folder under another name and swaps it in. A snapshot that was never loaded is kept.
 */
MUST_USE struct status *snapshot_store(struct resources *resources, const char *folder,
                                       struct snapshot_summary *summary);

/* snapshot_read, before any step runs. A missing or empty folder holds nothing. */
MUST_USE struct status *snapshot_load(struct resources *resources,
                                      const struct resource_type *const *types, const char *folder,
                                      struct snapshot_summary *summary);

/* Renames a folder that was loaded to FOLDER.loaded, so that a start after a crash does not go back
 * to it. Call this as the last thing before serving, when nothing else can fail the start. */
MUST_USE struct status *snapshot_retire(const char *folder);
