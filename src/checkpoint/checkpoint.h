/* Checkpoints in TensorFlow's V2 format: PREFIX.index says where in the files
 * PREFIX.data-NNNNN-of-NNNNN each tensor lies. Tensors are streamed, with no second copy.
 *
 * Readers and writers are counted objects, for one thread at a time. They borrow `storage` and
 * `cancellation`, which may be NULL. A `slice` of NULL means the whole tensor. */
#pragma once

#include "base/cancel.h"
#include "checkpoint/slice.h"
#include "storage/storage.h"
#include "tensor/tensor.h"

/* False for resource handles, and for variants that cannot leave the task. */
bool checkpoint_can_hold(const struct tensor *tensor);

/* Whatever is at the prefix stays as it is until checkpoint_commit has both files on disk. A writer
 * is a loan of memory (base/memory.h) for as long as it lasts. */
struct checkpoint_writer;

MUST_USE struct status *checkpoint_create(const struct storage *storage, struct span prefix,
                                          const struct cancellation *cancellation,
                                          struct checkpoint_writer **writer);

/* A deferred tensor that nobody else holds cannot be read again. One that somebody does reads from
 * the new file after the commit, and lets go of its memory. */
MUST_USE struct status *checkpoint_write(struct checkpoint_writer *writer, struct span name,
                                         const struct slice *slice, struct tensor *tensor);
MUST_USE struct status *checkpoint_commit(struct checkpoint_writer *writer);

/* A missing file or name is NOT_FOUND, and any damage DATA_LOSS. */
struct checkpoint_reader;

MUST_USE struct status *checkpoint_open(const struct storage *storage, struct span prefix,
                                        const struct cancellation *cancellation,
                                        struct checkpoint_reader **reader);

/* The slice need not be one that was written. A dtype of DT_INVALID accepts any. */
MUST_USE struct status *checkpoint_read(struct checkpoint_reader *reader, struct span name,
                                        const struct slice *slice, enum dtype dtype,
                                        struct tensor **tensor);

/* The same, but it reads only as many bytes as `allowance` has left. A larger tensor is checked and
 * then deferred, so that it can be read straight into its place. */
MUST_USE struct status *checkpoint_read_or_defer(struct checkpoint_reader *reader, struct span name,
                                                 const struct slice *slice, enum dtype dtype,
                                                 size_t *allowance, struct tensor **tensor);

bool checkpoint_has(const struct checkpoint_reader *reader, struct span name);

enum merge_option {
    MERGE_SKIP_MISSING = 1 << 0,
    MERGE_REMOVE_FOLDERS = 1 << 1, /* those of the parts, if that leaves them empty */
};

/* Turns several checkpoints into one, by moving their data files and joining their indexes. */
MUST_USE struct status *checkpoint_merge(const struct storage *storage, const struct span *parts,
                                         size_t count, struct span prefix, unsigned options);
