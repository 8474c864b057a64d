/* A slot's record has only its name, and what is in the slots is listed apart. So there is no
 * circle even if a queue holds its own handle. */
#include "resource/image_internal.h"
#include "resource/slot.h"

/* Containers */

/* It is written for the registry, which handles can keep after its session has gone. */
static void save_containers(struct image_writer *writer, void *object)
{
    const struct registry *registry = object;

    image_put_number(writer, registry == writer->scope.resources->registry);
    image_put_string(writer, registry->default_container);
}

static struct status *load_containers(struct image_reader *reader, void **object)
{
    bool is_the_tasks = image_get_number(reader);

    if (!is_the_tasks)
        return resources_new(image_get_string(reader), (struct resources **)object);
    *object = object_ref(reader->scope.resources);
    return NULL;
}

static const struct image_type containers_image = {"containers", save_containers, load_containers};

/* Slots */

static void save_slot(struct image_writer *writer, void *object)
{
    struct slot *slot = object;

    image_put_object(writer, &containers_image, slot->registry);
    image_put_string(writer, slot->key);
    image_put_string(writer, slot_name(slot));
    image_put_number(writer, slot->anonymous);
    image_put_number(writer, slot->holder);
    pthread_mutex_lock(&slot->lock);
    image_put_bytes(writer, string_span(slot->label));
    pthread_mutex_unlock(&slot->lock);
}

static struct status *load_slot(struct image_reader *reader, void **object)
{
    struct resources *resources;

    TRY(image_get_object(reader, &containers_image, &resources));

    const char *container = image_get_string(reader), *name = image_get_string(reader);
    TRY(slot_find(resources, container, name, image_get_number(reader), (struct slot **)object));

    struct slot *slot = *object;
    slot->holder = image_get_number(reader);

    struct span label = image_get_bytes(reader);
    pthread_mutex_lock(&slot->lock);
    struct status *status = label.size && !slot->label ? string_new(label, &slot->label) : NULL;
    pthread_mutex_unlock(&slot->lock);
    return status;
}

const struct image_type slot_image = {"slot", save_slot, load_slot};

/* What is in them */

struct filled_slot {
    struct slot *slot;
    struct resource *resource;
};

static void count_resource(struct image_summary *summary, const struct resource_type *type)
{
    ++*(!type->suffixes[0]   ? &summary->other_resources
        : *type->suffixes[0] ? &summary->tables
                             : &summary->variables);
}

static void save_filled(struct image_writer *writer, void *item)
{
    const struct filled_slot *filled = item;
    const struct resource_type *type = filled->resource->type;

    image_put_object(writer, &slot_image, filled->slot);
    image_put_string(writer, type->kind);
    image_put_object(writer, type->image, filled->resource);
    count_resource(writer->scope.summary, type);
}

static void save_if_filled(struct slot *slot, void *writer)
{
    pthread_mutex_lock(&slot->lock);
    struct filled_slot filled = {slot, object_ref(slot->resource)};
    pthread_mutex_unlock(&slot->lock);

    if (filled.resource)
        image_put_item(writer, save_filled, &filled);
    object_unref(filled.resource);
}

void resources_put(struct image_writer *writer, struct resources *resources)
{
    image_put_object(writer, &containers_image, resources->registry);
}

void resources_put_contents(struct image_writer *writer, struct resources *resources)
{
    slots_each(resources->registry, save_if_filled, writer);
    image_end_list(writer);
}

static struct status *load_filled(struct image_reader *reader, UNUSED void *context)
{
    const struct resource_type *type;
    struct resource *resource = NULL;
    struct slot *slot;

    TRY(image_get_object(reader, &slot_image, &slot));
    TRY(resource_type_find(reader->scope.kinds->resources, image_get_bytes(reader), &type));
    TRY(image_get_object(reader, type->image, &resource));
    if (slot->resource || resource->type != type)
        return image_malformed("list of resources");
    pthread_mutex_lock(&slot->lock);
    slot->resource = object_ref(resource);
    pthread_mutex_unlock(&slot->lock);
    count_resource(reader->scope.summary, type);
    return NULL;
}

struct status *resources_get(struct image_reader *reader, struct resources **resources)
{
    return image_get_object(reader, &containers_image, resources);
}

struct status *resources_get_contents(struct image_reader *reader)
{
    return image_get_list(reader, load_filled, NULL);
}

struct status *resource_type_find(const struct resource_type *const *types, struct span kind,
                                  const struct resource_type **type)
{
    while (*types && !span_equal(kind, span_of((*types)->kind)))
        types++;
    if (!*types)
        return status_new(STATUS_DATA_LOSS, "it has an unknown kind of resource");
    *type = *types;
    return NULL;
}
