/* Compiled programs by key and by uid. The least recently used go when the limit is passed, and
 * whoever holds a reference to one can still read it. Any thread may call these; those that change
 * the cache wait for the disk if it has a folder, but never make a look-up wait. */
#pragma once

#include "base/counters.h"
#include "program_cache/entry.h"

struct program_cache;

MUST_USE struct status *program_cache_new(size_t max_size, struct program_cache **cache);
void program_cache_free(struct program_cache *cache);

/* Loads the folder and keeps it up to date from now on. Call it once, before serving. */
MUST_USE struct status *program_cache_use_folder(struct program_cache *cache, const char *path,
                                                 const char *task);

void program_cache_resize(struct program_cache *cache, size_t max_size);

/* A reference to the entry that knows the answer, or NULL. Peeking does not count as a use. */
struct program_entry *program_cache_find(struct program_cache *cache,
                                         const struct program_query *query);
struct program_entry *program_cache_peek(struct program_cache *cache,
                                         const struct program_query *query);

/* Gives a reference to the entry, which is the earlier one if the same bytes were put before.
 * What cannot fit is refused before any of it is read. */
MUST_USE struct status *program_cache_put(struct program_cache *cache,
                                          const struct program_upload *upload,
                                          struct program_entry **entry);

/* Borrows an entry that an upstream has supplied. */
MUST_USE struct status *program_cache_keep(struct program_cache *cache,
                                           struct program_entry *entry);

/* Borrows an entry of an image, before the cache has a folder. */
MUST_USE struct status *program_cache_admit(struct program_cache *cache,
                                            struct program_entry *entry);

/* Drops all that is held under a key, pinned or not, and counts it in `dropped`. What was fetched
 * by uid has no key, and goes by the uid in decimal. */
MUST_USE struct status *program_cache_evict(struct program_cache *cache, const char *key,
                                            struct cache_stats *dropped);

struct listed_program {
    const struct program_entry *entry;
    bool is_pinned;
    uint64_t hits;
};

/* Oldest first. The list, and a reference to each entry, belong to `arena`. */
MUST_USE struct status *program_cache_list(struct program_cache *cache, struct arena *arena,
                                           struct listed_program **list, size_t *count);

struct program_cache_stats {
    struct cache_stats common;
    uint64_t pinned_bytes, damaged_files;
};

struct program_cache_stats program_cache_stats(struct program_cache *cache);
