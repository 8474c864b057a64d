/* A bounded table of counted objects that knows which was used longest ago. Any thread may call
 * these. It holds a reference to each, and what it returns is a reference for the caller. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"

struct shelf {
    pthread_mutex_t lock;
    struct map items;
    struct list by_use;
    size_t limit;
    const char *what; /* the items, in the plural, for errors */
    bool is_closed;
};

void shelf_init(struct shelf *shelf, size_t limit, const char *what);
void shelf_done(struct shelf *shelf);

/* Drops everything, and keeps nothing that is added later. */
void shelf_close(struct shelf *shelf);

/* Copies the key. If it is there already, nothing changes. A full shelf is RESOURCE_EXHAUSTED. */
MUST_USE struct status *shelf_add(struct shelf *shelf, struct span key, void *counted);

/* These return NULL if there is none. */
void *shelf_find(struct shelf *shelf, struct span key);
void *shelf_take(struct shelf *shelf, struct span key);

/* Calls `test` under the lock, least recently used first, and takes the first that passes. With no
 * test, any does. */
void *shelf_take_first(struct shelf *shelf, bool (*test)(void *counted, const void *context),
                       const void *context);

size_t shelf_count(struct shelf *shelf);
