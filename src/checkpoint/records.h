/* The container of an index file, and of a V1 checkpoint: keys and values in order, in LevelDB's
 * table format. Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "base/wire.h"
#include "storage/file.h"

struct record {
    struct span key, value;
};

/* `records` must be in strictly rising order of key, and `file` empty. */
void records_encode(const struct record *records, size_t count, struct wire_writer *file);

/* Appends a `struct record` for each to `records`. Keys are put in `arena`, and values point into
 * `file` or `arena`. Every checksum is verified. */
MUST_USE struct status *records_decode(struct span file, struct arena *arena,
                                       struct buffer *records);

/* Reads only the blocks that lead to `key`, into `arena`. Its absence is DATA_LOSS. */
MUST_USE struct status *records_find(const struct file *file, struct span key, struct arena *arena,
                                     struct span *value);

#define data_loss(...) status_new(STATUS_DATA_LOSS, __VA_ARGS__)
