#include "exec/device.h"

#include "base/memory.h"
#include "graph/graph.h"

static void device_destroy(void *self)
{
    struct device *device = self;

    MAP_EACH (shared, &device->shared_states, struct shared_state, entry) {
        map_remove(&device->shared_states, &shared->entry);
        object_unref(shared->arena);
    }
    object_unref(device->resources);
    object_unref(device->storage);
    pthread_mutex_destroy(&device->lock);
    mem_free(device);
}

struct status *device_new(const struct device *fields, struct device **device)
{
    size_t name_size = strlen(fields->name) + 1;
    struct device *new = mem_alloc(sizeof *new + name_size);

    if (!new)
        return status_no_memory();
    *new = (struct device){.name = memcpy(new + 1, fields->name, name_size),
                           .resources = object_ref(fields->resources),
                           .storage = object_ref(fields->storage),
                           .pool = fields->pool,
                           .slow_pool = fields->slow_pool,
                           .stalls = fields->stalls,
                           .find_kernel = fields->find_kernel};
    object_init(&new->object, device_destroy);
    pthread_mutex_init(&new->lock, NULL);
    *device = new;
    return NULL;
}

static struct status *add_state(struct device *device, struct span key, struct kernel_setup *setup,
                                struct arena *home)
{
    struct arena *arena = setup->arena;
    struct shared_state *shared;
    char *kept_key = arena_string(arena, key);

    if (!kept_key)
        return arena_failure(arena);
    ARENA_TRY(arena, shared, 1);
    TRY(arena_adopt(arena, object_ref(home)));
    *shared = (struct shared_state){.arena = arena, .node = setup->node};
    setup->memories = &shared->memories;
    TRY(kernel_prepare(setup));
    shared->state = setup->state;
    return map_insert(&device->shared_states, &shared->entry, kept_key, key.size);
}

static struct status *find_or_add_state(struct device *device, struct span key,
                                        struct kernel_setup *setup, struct arena *home)
{
    struct shared_state *shared =
        MAP_FIND(&device->shared_states, key.data, key.size, struct shared_state, entry);

    if (shared) {
        setup->state = shared->state;
        setup->memories = &shared->memories;
        return NULL;
    }
    TRY(arena_new(&setup->arena));
    struct status *status = add_state(device, key, setup, home);
    if (status)
        object_unref(setup->arena);
    return status;
}

struct status *device_share_state(struct device *device, struct kernel_setup *setup,
                                  struct arena *home)
{
    const struct node *node = setup->node;
    struct wire_writer key = {0};

    wire_write(&key, node->name, strlen(node->name) + 1);
    wire_write(&key, node->op, strlen(node->op) + 1);
    attrs_fingerprint(node->attrs, node->signature, &key);

    struct status *status = wire_writer_status(&key);
    if (!status) {
        pthread_mutex_lock(&device->lock);
        status = find_or_add_state(device, buffer_span(&key.own), setup, home);
        pthread_mutex_unlock(&device->lock);
    }
    wire_writer_done(&key);
    return status;
}
