/* An intrusive hash map from byte strings, on uthash, that iterates in order of insertion.
 * A zeroed map is empty, and an empty one holds no memory. It takes no locks. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "base/status.h"

struct map_entry {
    UT_hash_handle hh;
};

struct map {
    struct map_entry *first;
};

/* The key must be absent, and its bytes must stay in place while the entry is in the map. */
MUST_USE struct status *map_insert(struct map *map, struct map_entry *entry, const void *key,
                                   size_t size);
struct map_entry *map_find(const struct map *map, const void *key, size_t size);

/* The same for a key that is hashed once, and outside the caller's lock. */
unsigned map_hash(const void *key, size_t size);
MUST_USE struct status *map_insert_hashed(struct map *map, struct map_entry *entry, const void *key,
                                          size_t size, unsigned hash);
struct map_entry *map_find_hashed(const struct map *map, const void *key, size_t size,
                                  unsigned hash);

void map_remove(struct map *map, struct map_entry *entry);
size_t map_count(const struct map *map);

/* Forgets all entries without visiting their owners. */
void map_clear(struct map *map);

static inline void *map_item(void *entry, size_t offset)
{
    return entry ? (char *)entry - offset : NULL;
}

#define MAP_FIND(map, key, size, type, member)                                                     \
    ((type *)map_item(map_find(map, key, size), offsetof(type, member)))

/* The oldest item, or NULL. */
#define MAP_FIRST(map, type, member) ((type *)map_item((map)->first, offsetof(type, member)))

#define MAP_AFTER(item, type, member)                                                              \
    ((item) ? (type *)map_item((item)->member.hh.next, offsetof(type, member)) : NULL)

/* Declares `item` and visits each. The body may remove the item that it visits. */
#define MAP_EACH(item, map, type, member)                                                          \
    for (type *item = MAP_FIRST(map, type, member), *item##_next = MAP_AFTER(item, type, member);  \
         item; item = item##_next, item##_next = MAP_AFTER(item, type, member))
