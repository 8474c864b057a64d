/* Deferred tensors whose elements are in the data files of a checkpoint. They keep the files open,
 * so renaming or deleting those does them no harm. For this folder; any thread may call these. */
#pragma once

#include "checkpoint/stream.h"
#include "tensor/deferred.h"

/* An open data file: a counted object. */
struct shard {
    struct object object;
    struct file file;
};

/* Takes over `file`, even on failure. */
MUST_USE struct status *shard_new(struct file *file, struct shard **shard);

/* With room for `piece_count` pieces. If `wanted` is NULL there is one, and it is the whole. */
MUST_USE struct status *stored_new(enum dtype dtype, const struct shape *shape,
                                   const struct slice *wanted, size_t piece_count,
                                   struct tensor **stored);

/* Says that `entry` of `shard` holds the slice `source`. Before the tensor is shared. */
void stored_add_piece(struct tensor *stored, const struct shard *shard, const struct entry *entry,
                      const struct slice *source);

/* Reads all of it and keeps nothing. Before the tensor is shared. */
MUST_USE struct status *stored_check(struct tensor *stored,
                                     const struct cancellation *cancellation);
