/* Counted objects by key: every table of sessions, contexts, handles or peers. Any thread may call
 * these. It holds a reference to each object, and those that it returns are the caller's. Objects
 * are released with no lock held, and the entries count against the memory limit. */
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "base/list.h"
#include "base/map.h"

#define CATALOG_UNBOUNDED SIZE_MAX

/* The bytes of a variable without padding, as a key. */
#define KEY_OF(variable) ((struct span){(const char *)&(variable), sizeof(variable)})

struct catalog {
    pthread_mutex_t lock;
    struct map entries;
    struct list by_use;  /* least recently used first */
    atomic_size_t count; /* so that an empty one is not locked */
    size_t capacity;
    const char *what;
    bool is_closed;
};

/* A cache: beyond `capacity` entries, the least recently used one is dropped. */
void catalog_init(struct catalog *catalog, size_t capacity);

/* Beyond `limit` entries, adding is RESOURCE_EXHAUSTED: "LIMIT `what`, which is the limit". */
void catalog_init_limited(struct catalog *catalog, size_t limit, const char *what);
void catalog_done(struct catalog *catalog);

/* Drops everything, and keeps nothing that is added later. */
void catalog_close(struct catalog *catalog);

/* These copy the key. If it is there already, the first replaces its object, and the second does
 * nothing. */
MUST_USE struct status *catalog_put(struct catalog *catalog, struct span key, const void *counted);
MUST_USE struct status *catalog_add(struct catalog *catalog, struct span key, const void *counted);

/* NULL if there is nothing under the key. The second removes it. */
void *catalog_get(struct catalog *catalog, struct span key);
void *catalog_take(struct catalog *catalog, struct span key);

/* False if there was nothing under the key. */
bool catalog_remove(struct catalog *catalog, struct span key);

size_t catalog_count(struct catalog *catalog);

/* Visits each object with the lock held, and returns the sum of what the visits return. */
size_t catalog_visit(struct catalog *catalog, size_t (*visit)(void *counted, void *context),
                     void *context);

/* Stores at `array` the address of an array of the objects, oldest first, which `arena` keeps. */
MUST_USE struct status *catalog_list(struct catalog *catalog, struct arena *arena, void *array,
                                     size_t *count);

struct catalog_entry {
    struct span key;
    void *object;
};

/* The same with their keys, and the least recently used first. */
MUST_USE struct status *catalog_list_entries(struct catalog *catalog, struct arena *arena,
                                             struct catalog_entry **entries, size_t *count);

/* Moves to `swept` the entries that `is_due` picks, or all if that is NULL. It is called with the
 * lock held, so an object that is unique then stays so. */
void catalog_sweep(struct catalog *catalog, bool (*is_due)(void *counted, void *context),
                   void *context, struct list *swept);

/* The next object of those, or NULL. The caller must take them all. */
void *catalog_next_swept(struct list *swept);

/* Sweeps, and releases what was swept. */
void catalog_drop(struct catalog *catalog, bool (*is_due)(void *counted, void *context),
                  void *context);
