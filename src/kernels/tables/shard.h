/* A table as TFRA keeps it in files: its keys in PATH-keys and its rows in PATH-values, each a bare
 * array. These wait for the disk, so they are for slow threads. */
#pragma once

#include "base/cancel.h"
#include "storage/file.h"
#include "tensor/tensor.h"

#define SHARD_KEYS_SUFFIX "-keys"
#define SHARD_VALUES_SUFFIX "-values"

/* What the files do not say about themselves. The dtypes are numbers, bool or string. */
struct shard_layout {
    enum dtype key_dtype, value_dtype;
    int64_t width; /* elements in a row */
};

/* A pair of files, open for reading. */
struct shard {
    struct file keys, values;
    int64_t count; /* of rows */
};

/* Checks that the files' sizes fit the layout and each other. Only after success does the shard
 * need shard_done. */
MUST_USE struct status *shard_open(const struct storage *storage, const char *path,
                                   const struct shard_layout *layout, struct shard *shard);
void shard_done(struct shard *shard);

/* Fills a new tensor from one of a shard's files, starting at its element `first`. */
MUST_USE struct status *shard_read(const struct file *file, int64_t first, struct tensor *tensor);

struct shard_contents {
    struct shard_layout layout;
    struct tensor *keys, *values; /* borrowed; they may be deferred, and are then streamed */
    bool appends;                 /* they follow what the files hold already */
};

/* The files that were there stay as they are until both new ones are whole and on disk. */
MUST_USE struct status *shard_write(const struct storage *storage, const char *path,
                                    const struct shard_contents *contents,
                                    const struct cancellation *cancellation);
