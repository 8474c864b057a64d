/* Reads the elements of one entry of a checkpoint from its data file, checksumming them on the way.
 * Any thread may call these. */
#pragma once

#include "base/cancel.h"
#include "checkpoint/index.h"
#include "storage/file.h"
#include "tensor/tensor.h"

/* DATA_LOSS unless the entry's size suits its shape and lies within the file. It must pass. */
MUST_USE struct status *stream_check(const struct file *file, const struct entry *entry);

/* The entry holds `source`. Copies what that has in common with `target` to `tensor`, which holds
 * `target`. Without a tensor it only checks the entry, which must not be of variants.
 * `cancellation` may be NULL. */
MUST_USE struct status *stream_read(const struct file *file, const struct entry *entry,
                                    const struct slice *source, const struct slice *target,
                                    const struct cancellation *cancellation, struct tensor *tensor);
