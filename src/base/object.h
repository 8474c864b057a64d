/* Reference counting. A counted struct starts with a `struct object`, so the functions here take
 * a pointer to either. Any thread may take or drop a reference. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

struct object {
    atomic_size_t references;
    void (*destroy)(void *self); /* NULL for a static object, which is not counted */
};

/* The caller holds the first reference. */
static inline void object_init(struct object *object, void (*destroy)(void *self))
{
    atomic_init(&object->references, 1);
    object->destroy = destroy;
}

/* Returns its argument, which may be NULL. */
static inline void *object_ref(const void *counted)
{
    struct object *object = (struct object *)counted;

    if (object && object->destroy)
        atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
    return object;
}

void object_drop(const void *counted);

/* Accepts NULL, as most calls pass it. */
static inline void object_unref(const void *counted)
{
    if (counted)
        object_drop(counted);
}

/* Whether the caller's reference is the only one. */
static inline bool object_is_unique(const void *counted)
{
    const struct object *object = counted;

    return object->destroy && atomic_load_explicit(&object->references, memory_order_acquire) == 1;
}

/* Unless it has fallen to zero, where it stays. */
static inline bool counter_try_increment(atomic_size_t *counter)
{
    size_t count = *counter;

    while (count && !atomic_compare_exchange_weak(counter, &count, count + 1))
        continue;
    return count;
}
