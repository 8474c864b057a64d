/* A checkpoint's index, in memory. One thread at a time may use it. */
#pragma once

#include "checkpoint/records.h"
#include "checkpoint/slice.h"
#include "storage/draft.h"
#include "tensor/dtype.h"

/* Either says where some elements are, or lists the slices of a partitioned tensor, each of which
 * then has an entry under its slice_key. */
struct entry {
    enum dtype dtype;
    struct shape shape;
    uint64_t shard, offset, size;
    uint32_t checksum; /* masked */
    bool is_partitioned;
    struct span encoded; /* of one that was decoded */
};

/* Starts zeroed but for the arena, which it borrows. */
struct index {
    struct arena *arena;
    struct buffer records; /* an array of struct record */
    uint64_t shard_count;
};

void index_done(struct index *index);

static inline size_t index_count(const struct index *index)
{
    return index->records.size / sizeof(struct record);
}

static inline struct record *index_records(const struct index *index)
{
    return (struct record *)(void *)index->records.data;
}

/* The names of a checkpoint's files. They are put in `arena`. */
MUST_USE struct status *index_path(struct arena *arena, struct span prefix, struct span *path);
MUST_USE struct status *index_data_path(const struct index *index, struct span prefix,
                                        uint64_t shard, struct span *path);

/* Reading. The records are in order of key. */

MUST_USE struct status *index_load(struct index *index, const struct storage *storage,
                                   struct span prefix);
const struct record *index_find(const struct index *index, struct span key);
MUST_USE struct status *index_entry(const struct index *index, const struct record *record,
                                    struct entry *entry);

/* Takes the next slice from `rest`, which starts as entry->encoded. */
bool entry_next_slice(const struct entry *entry, struct wire_reader *rest, struct slice *slice);

/* Writing. Entries may come in any order, and the slices of one tensor in any number of calls. */

MUST_USE struct status *index_add(struct index *index, struct span key, const struct entry *entry);
MUST_USE struct status *index_add_slice(struct index *index, struct span name, enum dtype dtype,
                                        const struct slice *slice);

/* Gives a finished draft, for the caller to publish. A key added twice is INVALID_ARGUMENT. */
MUST_USE struct status *index_store(struct index *index, const struct storage *storage,
                                    struct span prefix, struct draft **draft);
