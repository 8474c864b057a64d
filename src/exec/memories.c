#include "exec/memories.h"

#include "exec/plan.h"

struct status *kernel_remember(const struct kernel_setup *setup, struct memory memory)
{
    struct remembered *new;

    ARENA_TRY(setup->arena, new, 1);
    *new = (struct remembered){*setup->memories, setup->name, memory};
    *setup->memories = new;
    return NULL;
}

static void save_memory(struct image_writer *writer, void *item)
{
    const struct remembered *remembered = item;
    const struct memory *memory = &remembered->memory;

    image_put_string(writer, remembered->node);
    image_put_string(writer, memory->name);
    if (memory->handle)
        image_put_tensor(writer, memory->handle);
    else
        image_put_bytes(writer, (struct span){memory->data, memory->size});
}

void memories_put(struct image_writer *writer, const struct remembered *memories)
{
    for (; memories; memories = memories->next)
        image_put_item(writer, save_memory, memories);
    image_end_list(writer);
}

/* The state's own handle gives way, and its empty slot goes with it. */
static struct status *load_handle(struct image_reader *reader, struct tensor *own)
{
    struct tensor *loaded;

    TRY(image_get_tensor(reader, DT_RESOURCE, &loaded));
    if (!loaded || loaded->count != 1 || !tensor_box(loaded, 0))
        return image_malformed("handle");
    elements_copy(DT_RESOURCE, own->data, loaded->data, 1);
    return NULL;
}

/* They nearly always come in the order of the list, so the search starts after the last. */
struct search {
    struct remembered *first, *next;
};

static struct remembered *find(struct remembered *from, const char *node, const char *name)
{
    while (from && !(string_equal(from->node, node) && string_equal(from->memory.name, name)))
        from = from->next;
    return from;
}

static struct status *load_memory(struct image_reader *reader, void *context)
{
    const char *node = image_get_string(reader), *name = image_get_string(reader);
    struct search *search = context;
    struct remembered *found = find(search->next, node, name);

    if (!found && !(found = find(search->first, node, name)))
        return failed_precondition("the node '%s' has no place for its %s", node, name);
    search->next = found->next;

    const struct memory *memory = &found->memory;
    if (memory->handle)
        return load_handle(reader, memory->handle);
    image_get_exactly(reader, memory->data, memory->size);
    return !memory->accept || memory->accept(memory->context) ? NULL : image_malformed(name);
}

struct status *memories_get(struct image_reader *reader, struct remembered *memories)
{
    return image_get_list(reader, load_memory, &(struct search){memories, memories});
}

/* Shared states. They outlast their graphs, so each is kept with its node. */

static void save_shared(struct image_writer *writer, void *item)
{
    const struct shared_state *shared = item;
    Tensorflow__NodeDef def = TENSORFLOW__NODE_DEF__INIT;

    def.name = (char *)shared->node->name;
    def.op = (char *)shared->node->op;
    def.attr = shared->node->attrs.entries;
    def.n_attr = shared->node->attrs.count;
    image_put_message(writer, &def);
    memories_put(writer, shared->memories);
}

void shared_states_put(struct image_writer *writer, struct device *device)
{
    pthread_mutex_lock(&device->lock);
    MAP_EACH (shared, &device->shared_states, struct shared_state, entry)
        if (shared->memories)
            image_put_item(writer, save_shared, shared);
    pthread_mutex_unlock(&device->lock);
    image_end_list(writer);
}

static struct status *load_shared(struct image_reader *reader, void *device)
{
    struct remembered *memories;
    Tensorflow__NodeDef *def;
    struct arena *home;
    struct node *node;

    TRY(image_new_home(reader, &home));
    TRY(image_get_message(reader, home, &tensorflow__node_def__descriptor, &def));
    ARENA_TRY(home, node, 1);
    TRY(node_from_def(home, def, NULL, (struct attrs){0}, node));
    TRY(plan_share_state(device, node, home, &memories));
    return memories_get(reader, memories);
}

struct status *shared_states_get(struct image_reader *reader, struct device *device)
{
    return image_get_list(reader, load_shared, device);
}
