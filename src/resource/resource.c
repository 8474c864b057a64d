#include "resource/resource.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/memory.h"
#include "resource/slot.h"
#include "resource/variable.h"

#define NAME_MAX_SIZE (16 * KIB)
#define FIRST_SWEEP 1024

static void registry_destroy(void *self)
{
    struct registry *registry = self;

    pthread_mutex_destroy(&registry->lock);
    mem_free(registry);
}

static void slot_destroy(void *self)
{
    struct slot *slot = self;

    if (slot->anonymous) {
        pthread_mutex_lock(&slot->registry->lock);
        map_remove(&slot->registry->slots, &slot->entry);
        pthread_mutex_unlock(&slot->registry->lock);
    }
    object_unref(slot->resource);
    object_unref(slot->label);
    object_unref(slot->registry);
    pthread_mutex_destroy(&slot->lock);
    bulk_free(slot, sizeof *slot + slot->key_size);
}

/* Fails for an anonymous slot whose last handle has just gone. */
static bool slot_try_ref(struct slot *slot)
{
    return counter_try_increment(&slot->object.references);
}

/* The caller releases the result, with no lock held. */
static struct resource *slot_empty(struct slot *slot)
{
    pthread_mutex_lock(&slot->lock);
    struct resource *resource = slot->resource;
    slot->resource = NULL;
    pthread_mutex_unlock(&slot->lock);
    return resource;
}

void slots_each(struct registry *registry, void (*visit)(struct slot *, void *), void *context)
{
    struct slot *slot = NULL, *next;

    do {
        pthread_mutex_lock(&registry->lock);
        next = slot ? MAP_AFTER(slot, struct slot, entry)
                    : MAP_FIRST(&registry->slots, struct slot, entry);
        while (next && !slot_try_ref(next))
            next = MAP_AFTER(next, struct slot, entry);
        pthread_mutex_unlock(&registry->lock);
        object_unref(slot);
        if ((slot = next))
            visit(slot, context);
    } while (slot);
}

static void clear_slot(struct slot *slot, void *container)
{
    if (!container || (!slot->anonymous && string_equal(slot->key, container)))
        object_unref(slot_empty(slot));
}

void resources_clear(struct resources *resources, const char *container)
{
    if (container && !container[0])
        container = resources->registry->default_container;
    slots_each(resources->registry, clear_slot, (void *)container);
}

/* With the registry locked: drops the named slots that are empty and that no handle is bound to,
 * or all of them. */
static void sweep(struct registry *registry, bool all)
{
    MAP_EACH (slot, &registry->slots, struct slot, entry) {
        if (!slot->anonymous && (all || (object_is_unique(slot) && !slot->resource))) {
            map_remove(&registry->slots, &slot->entry);
            object_unref(slot);
        }
    }
}

static void resources_destroy(void *self)
{
    struct resources *resources = self;

    resources_clear(resources, NULL);
    pthread_mutex_lock(&resources->registry->lock);
    sweep(resources->registry, true);
    pthread_mutex_unlock(&resources->registry->lock);
    object_unref(resources->registry);
    mem_free(resources);
}

struct status *resources_new(const char *default_container, struct resources **resources)
{
    size_t size = strlen(default_container) + 1;
    struct resources *new = mem_alloc(sizeof *new);
    struct registry *registry = mem_zalloc(1, sizeof *registry + size);

    if (!new || !registry) {
        mem_free(new);
        mem_free(registry);
        return status_no_memory();
    }
    object_init(&registry->object, registry_destroy);
    pthread_mutex_init(&registry->lock, NULL);
    object_init(&new->object, resources_destroy);
    new->registry = registry;
    new->next_sweep = FIRST_SWEEP;
    memcpy(registry->default_container, default_container, size);
    *resources = new;
    return NULL;
}

static struct status *slot_new(struct resources *resources, const char *container, const char *name,
                               struct slot **slot)
{
    size_t key_size = strlen(container) + strlen(name) + 2;
    void *block;

    if (key_size > NAME_MAX_SIZE)
        return invalid_argument("a resource's name is longer than %zu bytes", NAME_MAX_SIZE);
    TRY(bulk_alloc(sizeof **slot + key_size, &block));

    struct slot *new = block;
    *new = (struct slot){.registry = object_ref(resources->registry), .key_size = key_size};
    object_init(&new->object, slot_destroy);
    pthread_mutex_init(&new->lock, NULL);
    stpcpy(stpcpy(new->key, container) + 1, name);
    *slot = new;
    return NULL;
}

struct status *slot_find(struct resources *resources, const char *container, const char *name,
                         bool anonymous, struct slot **slot)
{
    struct registry *registry = resources->registry;
    struct status *status = NULL;
    struct slot *new;

    TRY(slot_new(resources, container[0] ? container : resources->registry->default_container, name,
                 &new));
    pthread_mutex_lock(&registry->lock);
    if (map_count(&registry->slots) >= resources->next_sweep) {
        sweep(registry, false);
        resources->next_sweep = MAX(FIRST_SWEEP, 2 * map_count(&registry->slots));
    }

    struct slot *found = MAP_FIND(&registry->slots, new->key, new->key_size, struct slot, entry);
    if (found && !slot_try_ref(found)) {
        status = not_found("Resource %s/%s does not exist.", new->key, name);
    } else if (!found &&
               !(status = map_insert(&registry->slots, &new->entry, new->key, new->key_size))) {
        new->anonymous = anonymous;
        found = object_ref(anonymous ? new : object_ref(new));
    }
    pthread_mutex_unlock(&registry->lock);
    object_unref(new);
    if (!status)
        *slot = found;
    return status;
}

struct status *resources_handle(struct resources *resources, const char *device,
                                const char *container, const char *name,
                                const struct resource_type *type, struct tensor **handle)
{
    char made_up[sizeof "_AnonymousVar" + 16];
    struct handle *element;
    struct slot *slot;

    /* A handle can be sent, and its names are string fields. */
    if (!utf8_is_valid(span_of(container)) || (name && !utf8_is_valid(span_of(name))))
        return invalid_argument("a resource's container or name is not UTF-8");
    if (!name)
        snprintf(made_up, sizeof made_up, "_AnonymousVar%016" PRIx64, random_id());
    TRY(slot_find(resources, container, name ? name : made_up, !name, &slot));
    struct status *status = handle_new(&(struct handle){.device = device,
                                                        .container = slot->key,
                                                        .name = slot_name(slot),
                                                        .type_name = type->name,
                                                        .binding = slot},
                                       &element);
    object_unref(slot);
    TRY(status);
    status = tensor_of(DT_RESOURCE, SHAPE_SCALAR, &element, handle);
    object_unref(element);
    return status;
}

static struct slot *bound_slot(const struct tensor *handle)
{
    const struct handle *element =
        handle->dtype == DT_RESOURCE && handle->count == 1 ? tensor_box(handle, 0) : NULL;

    return element ? element->binding : NULL;
}

struct status *handle_set_label(const struct tensor *handle, const char *label)
{
    struct slot *slot = bound_slot(handle);

    pthread_mutex_lock(&slot->lock);
    struct status *status = string_new(span_of(label), &slot->label);
    pthread_mutex_unlock(&slot->lock);
    return status;
}

void handle_set_holder(const struct tensor *handle, uint64_t holder)
{
    struct slot *slot = bound_slot(handle);

    if (slot)
        slot->holder = holder;
}

struct visitor {
    void (*visit)(const struct listed_resource *listed, void *context);
    void *context;
};

static void visit_slot(struct slot *slot, void *context)
{
    const struct visitor *visitor = context;

    pthread_mutex_lock(&slot->lock);
    struct listed_resource listed = {.container = slot->key,
                                     .name = slot_name(slot),
                                     .label = slot->label ? slot->label->data : slot_name(slot),
                                     .anonymous = slot->anonymous,
                                     .holder = slot->holder,
                                     .resource = object_ref(slot->resource)};
    pthread_mutex_unlock(&slot->lock);
    if (listed.resource)
        visitor->visit(&listed, visitor->context);
    object_unref(listed.resource);
}

void resources_each(struct resources *resources,
                    void (*visit)(const struct listed_resource *listed, void *context),
                    void *context)
{
    slots_each(resources->registry, visit_slot, &(struct visitor){visit, context});
}

struct status *listed_resource_keep(struct arena *arena, struct listed_resource *listed)
{
    const char **strings[] = {&listed->container, &listed->name, &listed->label};

    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        if (!(*strings[i] = arena_string(arena, span_of(*strings[i]))))
            return arena_failure(arena);
    return arena_adopt(arena, object_ref(listed->resource));
}

struct status *resource_given(void *context, struct resource **resource)
{
    *resource = object_ref(context);
    return NULL;
}

struct status *resources_add(struct resources *resources, const char *container, const char *name,
                             struct resource *resource)
{
    struct resource *placed = NULL;
    struct tensor *handle;

    TRY(resources_handle(resources, "", container, name, resource->type, &handle));
    struct status *status =
        resource_open(resources, handle, NULL, resource_given, resource, &placed);
    if (!status && placed != resource)
        status = status_new(STATUS_ALREADY_EXISTS, "%s/%s exists already", container, name);
    object_unref(placed);
    object_unref(handle);
    return status;
}

static struct status *slot_of_strings(struct resources *resources, const struct tensor *strings,
                                      struct slot **slot)
{
    if (strings->dtype != DT_STRING || strings->count != 2)
        return invalid_argument("a resource handle must be two strings, not %s of shape %s",
                                dtype_name(strings->dtype), SHAPE_STRING(&strings->shape));
    return slot_find(resources, tensor_string(strings, 0).data, tensor_string(strings, 1).data,
                     false, slot);
}

/* A reference to the slot that a handle of any form names. */
static struct status *slot_of(struct resources *resources, const struct tensor *handle,
                              struct slot **slot)
{
    if (handle->dtype == DT_REFERENCE) {
        struct tensor *strings;

        TRY(variable_read(tensor_box(handle, 0), &strings));
        struct status *status = slot_of_strings(resources, strings, slot);
        object_unref(strings);
        return status;
    }
    if (handle->dtype != DT_RESOURCE)
        return slot_of_strings(resources, handle, slot);

    const struct handle *element = handle->count ? tensor_box(handle, 0) : NULL;
    if (!element)
        return invalid_argument("Empty resource handle");
    if (!element->binding)
        return slot_find(resources, element->container, element->name, false, slot);
    *slot = object_ref(element->binding);
    return NULL;
}

static struct status *missing(const struct slot *slot, const struct resource_type *type)
{
    return not_found("Resource %s/%s/%s does not exist.", slot->key, slot_name(slot),
                     type ? type->name : "");
}

static struct status *open_locked(struct slot *slot, const struct resource_type *type,
                                  resource_create_fn *create, void *context, void *resource)
{
    if (!slot->resource && !create)
        return missing(slot, type);
    if (!slot->resource)
        TRY(create(context, &slot->resource));
    if (type && slot->resource->type != type)
        return invalid_argument("resource %s/%s is a %s, not a %s", slot->key, slot_name(slot),
                                slot->resource->type->name, type->name);
    object_ref(slot->resource);
    memcpy(resource, &slot->resource, sizeof slot->resource);
    return NULL;
}

struct status *resource_open(struct resources *resources, const struct tensor *handle,
                             const struct resource_type *type, resource_create_fn *create,
                             void *context, void *resource)
{
    struct slot *slot;

    TRY(slot_of(resources, handle, &slot));
    pthread_mutex_lock(&slot->lock);
    struct status *status = open_locked(slot, type, create, context, resource);
    pthread_mutex_unlock(&slot->lock);
    object_unref(slot);
    return status;
}

struct status *resource_delete(struct resources *resources, const struct tensor *handle)
{
    struct slot *slot;

    TRY(slot_of(resources, handle, &slot));
    struct resource *resource = slot_empty(slot);
    struct status *status = resource ? NULL : missing(slot, NULL);
    object_unref(resource);
    object_unref(slot);
    return status;
}
