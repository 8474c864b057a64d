/* A file inside the storage roots that takes its name only when it is whole and stored. Until then
 * it has a temporary name or, in a bucket, is an unfinished upload. One thread at a time may use
 * it. */
#pragma once

#include "storage/file.h"

#define DRAFT_NAME_PREFIX "tempstate-"

/* A counted object. Unless it was published, what was written goes with it, which may wait. */
struct draft;

/* Makes the missing folders. A link at `path` is replaced, unless `options` has PLACE_FOLLOW. */
MUST_USE struct status *draft_new(const struct storage *storage, struct span path, unsigned options,
                                  struct draft **draft);

/* Unless `checksum` is NULL, extends it with the bytes as they reach the file, which matters if
 * another thread is changing them. */
MUST_USE struct status *draft_write(struct draft *draft, const void *data, size_t size,
                                    uint32_t *checksum);

/* The same for bytes that `fetch` copies, a portion at a time and in order, to where it is told. */
typedef struct status *draft_fetch_fn(void *context, void *to, size_t size);
MUST_USE struct status *draft_write_from(struct draft *draft, draft_fetch_fn *fetch, void *context,
                                         size_t size, uint32_t *checksum);

/* Adds the whole of another file. */
MUST_USE struct status *draft_write_file(struct draft *draft, const struct file *file);

size_t draft_size(const struct draft *draft);
const struct place *draft_place(const struct draft *draft);

/* Ends writing, and returns once the contents are stored. */
MUST_USE struct status *draft_finish(struct draft *draft);

/* Gives finished drafts their names, in order and in quick succession, and for good. */
MUST_USE struct status *drafts_publish(struct draft *const *drafts, size_t count);

/* Finishes one and publishes it. */
MUST_USE struct status *draft_commit(struct draft *draft);

struct move {
    struct span from, to;
};

/* The same for files that exist, and then for the finished draft `last`, which lies where they go.
 * All are checked, and in S3 copied, before the first name changes. */
MUST_USE struct status *drafts_move(const struct move *moves, size_t count, struct draft *last);
