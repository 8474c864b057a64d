/* The inside of resource.h. For this folder. */
#pragma once

#include "base/map.h"
#include "resource/resource.h"

/* Every slot, apart from `struct resources` so that an anonymous slot can outlive that. */
struct registry {
    struct object object;
    pthread_mutex_t lock;
    struct map slots; /* holds a reference to each named slot, and none to an anonymous one */
    char default_container[];
};

struct slot {
    struct object object;
    struct registry *registry;
    struct map_entry entry;
    bool anonymous;
    _Atomic uint64_t holder;
    pthread_mutex_t lock; /* taken after the registry's */
    struct string *label;
    struct resource *resource;
    size_t key_size;
    char key[]; /* the container, NUL, the name, NUL */
};

struct resources {
    struct object object;
    struct registry *registry;
    size_t next_sweep; /* under the registry's lock */
};

static inline const char *slot_name(const struct slot *slot)
{
    return slot->key + strlen(slot->key) + 1;
}

/* A reference to the slot of this name, which is added if it is missing. */
MUST_USE struct status *slot_find(struct resources *resources, const char *container,
                                  const char *name, bool anonymous, struct slot **slot);

/* Visits slots with the registry unlocked, since a resource that goes may take handles with it. */
void slots_each(struct registry *registry, void (*visit)(struct slot *, void *), void *context);
