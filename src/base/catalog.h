/* Counted objects by key. Any thread may call these. Objects are released with no lock held, and
 * the entries count against the memory limit. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"

#define CATALOG_UNBOUNDED SIZE_MAX

/* The bytes of a variable without padding, as a key. */
#define KEY_OF(variable) ((struct span){(const char *)&(variable), sizeof(variable)})

struct catalog {
    pthread_mutex_t lock;
    struct map entries;
    struct list by_use; /* least recently used first */
    size_t capacity;
};

/* Beyond `capacity` entries, the least recently used one is dropped. */
void catalog_init(struct catalog *catalog, size_t capacity);
void catalog_done(struct catalog *catalog);

/* Copies the key, takes a reference of its own, and replaces what was there. */
MUST_USE struct status *catalog_put(struct catalog *catalog, struct span key, const void *counted);

/* A new reference, or NULL. */
void *catalog_get(struct catalog *catalog, struct span key);

/* False if there was nothing under the key. */
bool catalog_remove(struct catalog *catalog, struct span key);

/* Removes the least recently used entry and returns its reference; NULL if there is none. */
void *catalog_pop(struct catalog *catalog);

size_t catalog_count(struct catalog *catalog);

/* The sum of `measure` over the objects. It is called with the lock held. */
size_t catalog_sum(struct catalog *catalog, size_t (*measure)(const void *counted));
