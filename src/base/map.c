#include "base/hash.h"
#include "base/memory.h"

#define uthash_malloc(size) mem_alloc(size)
#define uthash_free(block, size) mem_free(block)
#include "base/map.h"

/* uthash itself grows only when a chain reaches ten entries, and in a large map each link is a
 * cache miss. */
static struct status *keep_chains_short(UT_hash_table *table)
{
    bool failed = false;

    if (table->num_items >= table->num_buckets)
        HASH_EXPAND_BUCKETS(hh, table, failed);
    return failed ? status_no_memory() : NULL;
}

unsigned map_hash(const void *key, size_t size)
{
    return (unsigned)hash_bytes(key, size, hash_secret());
}

struct status *map_insert_hashed(struct map *map, struct map_entry *entry, const void *key,
                                 size_t size, unsigned hash)
{
    if (map->first)
        TRY(keep_chains_short(map->first->hh.tbl));
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->first, key, size, hash, entry);
    return entry->hh.tbl ? NULL : status_no_memory();
}

struct map_entry *map_find_hashed(const struct map *map, const void *key, size_t size,
                                  unsigned hash)
{
    struct map_entry *entry;

    HASH_FIND_BYHASHVALUE(hh, map->first, key, size, hash, entry);
    return entry;
}

struct status *map_insert(struct map *map, struct map_entry *entry, const void *key, size_t size)
{
    return map_insert_hashed(map, entry, key, size, map_hash(key, size));
}

struct map_entry *map_find(const struct map *map, const void *key, size_t size)
{
    return map->first ? map_find_hashed(map, key, size, map_hash(key, size)) : NULL;
}

void map_remove(struct map *map, struct map_entry *entry)
{
    HASH_DELETE(hh, map->first, entry);
}

size_t map_count(const struct map *map)
{
    return HASH_COUNT(map->first);
}

void map_clear(struct map *map)
{
    HASH_CLEAR(hh, map->first);
}
