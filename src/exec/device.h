/* What plans are compiled for and run in: one device of one session. A counted object whose
 * public fields but one do not change; any thread may use it. */
#pragma once

#include "base/map.h"
#include "exec/kernel.h"

/* It lives in its own arena, with the state. */
struct shared_state {
    struct map_entry entry;
    struct arena *arena;
    const struct node *node;
    void *state;
    struct remembered *memories;
};

struct device {
    struct object object;
    const char *name;
    struct resources *resources;
    struct storage *storage;
    struct pool *pool, *slow_pool;
    struct stalls *stalls;
    const struct kernel *(*find_kernel)(const char *op);
    atomic_bool has_lenders; /* tasks to borrow from; it follows an eager context's cluster */

    /* Its own. */
    pthread_mutex_t lock;
    struct map shared_states;
};

/* Copies the public fields of `fields`, with references to the resources and the storage. */
MUST_USE struct status *device_new(const struct device *fields, struct device **device);

/* Sets setup->state for a KERNEL_SHARED kernel: the state that an equal node was given before, or a
 * new one. It lasts as long as the device, which may keep `home`, the node's arena. */
MUST_USE struct status *device_share_state(struct device *device, struct kernel_setup *setup,
                                           struct arena *home);

/* Makes setup->state in setup->arena. */
MUST_USE struct status *kernel_prepare(struct kernel_setup *setup);
