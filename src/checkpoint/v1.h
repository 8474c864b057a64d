/* Checkpoints in TensorFlow's V1 format, in which TF-Slim's models were published. A file has a
 * list of its tensors and their slices, and a record with the elements of each slice. A sharded
 * checkpoint is several such files. A slice is in memory twice while it is read, and all of them
 * while they are written. Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "checkpoint/slice.h"
#include "storage/storage.h"
#include "tensor/tensor.h"

struct v1_checkpoint; /* it lives in the arena, and borrows the storage and the paths */

MUST_USE struct status *v1_open(struct arena *arena, const struct storage *storage,
                                const char *const *paths, size_t count,
                                struct v1_checkpoint **checkpoint);

/* As checkpoint_read. */
MUST_USE struct status *v1_read(const struct v1_checkpoint *checkpoint, struct span name,
                                const struct slice *slice, enum dtype dtype,
                                struct tensor **tensor);

struct v1_item {
    struct span name;
    struct slice slice;
    const struct tensor *tensor;
};

/* Sorts the items. */
MUST_USE struct status *v1_write(const struct storage *storage, struct span path,
                                 struct v1_item *items, size_t count);
