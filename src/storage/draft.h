/* A file inside the storage roots that is written under a temporary name, and takes its own only
 * when it is whole and on disk. One thread at a time may use it. */
#pragma once

#include "storage/file.h"

#define DRAFT_NAME_PREFIX "tempstate-"

struct draft; /* a counted object; unless it was published, its file goes with it */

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

size_t draft_size(const struct draft *draft);
const struct place *draft_place(const struct draft *draft);

/* Ends writing, and returns once the contents are on disk. */
MUST_USE struct status *draft_finish(struct draft *draft);

/* Opens a finished draft for reading, before it is published. */
MUST_USE struct status *draft_open(const struct draft *draft, struct file *file);

/* Renames finished drafts, in order and in quick succession, and then syncs their folders. */
MUST_USE struct status *drafts_publish(struct draft *const *drafts, size_t count);
