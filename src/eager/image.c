/* Contexts in an image. A function is compiled again when it is next called, unless its kernels
 * remember something. */
#include "task/image.h"
#include "coordination/coordination.h"
#include "eager/contexts.h"
#include "eager/operation.h"
#include "eager/partitioned_function.h"
#include "exec/memories.h"

/* Handles */

static void put_id(struct image_writer *writer, struct handle_id id)
{
    image_put_number(writer, id.operation);
    image_put_number(writer, id.output);
}

static struct handle_id get_id(struct image_reader *reader)
{
    int64_t operation = (int64_t)image_get_number(reader);

    return (struct handle_id){operation, (int64_t)image_get_number(reader)};
}

static void save_id(struct image_writer *writer, void *entry)
{
    struct handle_id id;

    memcpy(&id, ((struct catalog_entry *)entry)->key.data, sizeof id);
    put_id(writer, id);
}

static struct status *load_foreign(struct image_reader *reader, void *table)
{
    return handles_add_foreign(table, get_id(reader));
}

static void save_handle(struct image_writer *writer, void *entry)
{
    save_id(writer, entry);
    image_put_tensor(writer, ((struct catalog_entry *)entry)->object);
}

static struct status *load_handle(struct image_reader *reader, void *table)
{
    struct handle_id id = get_id(reader);
    struct tensor *tensor;

    TRY(image_get_any_tensor(reader, &tensor));
    return tensor ? handles_add(table, id, tensor) : image_malformed("handle");
}

/* Packs */

static void save_operand(struct image_writer *writer, void *item)
{
    const struct operand *operand = item;

    put_id(writer, operand->handle);
    image_put_number(writer, operand->dtype);
    image_put_bytes(writer, operand->device);
    image_put_bytes(writer, operand->origin);
    image_put_tensor(writer, operand->tensor);
}

static void save_pack(struct image_writer *writer, void *entry)
{
    const struct pack *pack = ((struct catalog_entry *)entry)->object;

    save_id(writer, entry);
    for (size_t i = 0; i < pack->part_count; i++)
        image_put_item(writer, save_operand, &pack->parts[i]);
    image_end_list(writer);
}

struct pack_parts {
    struct arena *home;
    struct buffer operands;
};

static struct status *get_copy(struct image_reader *reader, struct arena *home, struct span *copy)
{
    struct span bytes = image_get_bytes(reader);

    *copy = (struct span){arena_string(home, bytes), bytes.size};
    return copy->data ? NULL : arena_failure(home);
}

static struct status *load_operand(struct image_reader *reader, void *context)
{
    struct pack_parts *parts = context;
    struct operand operand = {.handle = get_id(reader)};

    operand.dtype = image_get_below(reader, DT_REFERENCE);
    TRY(get_copy(reader, parts->home, &operand.device));
    TRY(get_copy(reader, parts->home, &operand.origin));
    TRY(image_get_any_tensor(reader, &operand.tensor));
    TRY(arena_adopt(parts->home, object_ref(operand.tensor)));
    buffer_append(&parts->operands, &operand, sizeof operand);
    return NULL;
}

static void pack_destroy(void *self)
{
    object_unref(((struct pack *)self)->home);
}

static struct status *load_pack(struct image_reader *reader, void *table)
{
    struct handle_id id = get_id(reader);
    struct pack_parts parts = {0};
    struct pack *pack;

    TRY(image_new_home(reader, &parts.home));
    ARENA_TRY(parts.home, pack, 1);

    struct status *status = image_get_list(reader, load_operand, &parts);
    if (!status)
        status = arena_take_array(parts.home, &parts.operands, sizeof *pack->parts, &pack->parts,
                                  &pack->part_count);
    buffer_done(&parts.operands);
    TRY(status);
    if (!pack->part_count)
        return image_malformed("pack");
    pack->home = object_ref(parts.home);
    object_init(&pack->object, pack_destroy);
    status = catalog_put(&((struct handle_table *)table)->packs, KEY_OF(id), pack);
    object_unref(pack);
    return status;
}

/* Components and single ops */

static void save_component(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;

    image_put_bytes(writer, entry->key);
    functions_put(writer, entry->object);
}

static struct status *load_component(struct image_reader *reader, void *self)
{
    struct span name = image_get_bytes(reader);
    struct context *context = self;
    struct functions *functions;

    TRY(functions_new_empty(context->device, &functions));
    TRY(arena_adopt(image_reader_scope(reader)->arena, functions));
    TRY(functions_get(reader, functions));
    return catalog_put(&context->components, name, functions);
}

static void save_op(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;

    image_put_bytes(writer, entry->key);
    memories_put(writer, ((struct plan *)entry->object)->memories);
}

static void put_ops(struct image_writer *writer, struct context *context)
{
    struct catalog_entry *entries;
    size_t count = 0;

    image_check(writer, catalog_list_entries(&context->op_plans, image_writer_scope(writer)->arena,
                                             &entries, &count));
    for (size_t i = 0; i < count; i++)
        if (((struct plan *)entries[i].object)->memories)
            image_put_item(writer, save_op, &entries[i]);
    image_end_list(writer);
}

static struct status *load_op(struct image_reader *reader, void *context)
{
    struct plan *plan;

    TRY(context_op_plan(context, image_get_bytes(reader), &plan));
    TRY(arena_adopt(image_reader_scope(reader)->arena, plan));
    return memories_get(reader, plan->memories);
}

/* Views */

static void save_device(struct image_writer *writer, void *item)
{
    const struct device_info *device = item;

    image_put_string(writer, device->name);
    image_put_number(writer, device->incarnation);
}

static void put_view(struct image_writer *writer, const struct view *view)
{
    image_put_object(writer, &session_image, view->session);
    image_put_object(writer, &enrolment_image, view->kept);
    image_put_number(writer, view->timeout);
    for (size_t i = 0; i < view->device_count; i++)
        image_put_item(writer, save_device, &view->devices[i]);
    image_end_list(writer);
}

static struct status *load_device(struct image_reader *reader, void *devices)
{
    struct device_info device = {image_get_string(reader)};

    device.incarnation = image_get_number(reader);
    buffer_append(devices, &device, sizeof device);
    return NULL;
}

static struct status *get_view(struct image_reader *reader, struct view_spec *view)
{
    struct buffer devices = {0};

    TRY(image_get_object(reader, &session_image, &view->loaded_session));
    TRY(image_get_optional(reader, &enrolment_image, &view->kept));
    view->timeout = (int64_t)image_get_below(reader, NEVER / 2);

    struct status *status = image_get_list(reader, load_device, &devices);
    if (!status)
        status = arena_take_array(image_reader_scope(reader)->arena, &devices,
                                  sizeof *view->devices, &view->devices, &view->device_count);
    buffer_done(&devices);
    return status;
}

/* Contexts */

static void save_context(struct image_writer *writer, void *entry)
{
    struct context *context = ((struct catalog_entry *)entry)->object;
    struct view *view = context_view(context);

    image_put_number(writer, context->id);
    image_put_number(writer, context->view_id);
    image_put_number(writer, context->keep_alive);
    image_put_string(writer, context->client_name);
    put_view(writer, view);
    client_state_put(writer, context->task->clients, &context->client);
    image_put_catalog(writer, &context->handles.tensors, save_handle);
    image_put_catalog(writer, &context->handles.packs, save_pack);
    image_put_catalog(writer, &context->handles.foreign, save_id);
    functions_put(writer, context->functions);
    image_put_catalog(writer, &context->components, save_component);
    put_ops(writer, context);
    partitions_put(writer, context, view);
    object_unref(view);
    image_writer_scope(writer)->summary->sessions++;
}

void contexts_save(void *self, struct image_writer *writer)
{
    image_put_catalog(writer, &((struct contexts *)self)->table, save_context);
}

static struct status *fill_context(struct image_reader *reader, struct context *context)
{
    client_state_get(reader, context->task->clients, &context->client);
    TRY(image_get_list(reader, load_handle, &context->handles));
    TRY(image_get_list(reader, load_pack, &context->handles));
    TRY(image_get_list(reader, load_foreign, &context->handles));
    TRY(functions_get(reader, context->functions));
    TRY(image_get_list(reader, load_component, context));
    TRY(image_get_list(reader, load_op, context));
    return partitions_get(reader, context);
}

static struct status *load_context(struct image_reader *reader, void *contexts)
{
    struct context_spec spec = {image_get_number(reader)};
    struct context *context;

    spec.view_id = image_get_number(reader);
    spec.keep_alive = (int64_t)image_get_below(reader, NEVER / 2);
    spec.client_name = image_get_string(reader);
    TRY(get_view(reader, &spec.view));
    TRY(contexts_create(contexts, &spec));
    TRY(contexts_enter(contexts, spec.id, &context));

    struct status *status = fill_context(reader, context);
    context_leave(context);
    image_reader_scope(reader)->summary->sessions++;
    return status;
}

struct status *contexts_load(void *self, struct image_reader *reader)
{
    return image_get_list(reader, load_context, self);
}
