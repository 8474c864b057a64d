/* Writing: the named resources, the image, and the manifest that lists both. */
#include <stdlib.h>

#include "task/snapshot_format.h"
#include "tensor/deferred.h"

/* A smaller tensor takes less room in the image than its name in an index. */
#define TICKET_MIN_BYTES 128

/* A variable is one tensor, under its own name. */
static enum list_name list_of(const struct resource_type *type)
{
    return *type->suffixes[0] ? OTHERS : VARIABLES;
}

/* A part that is in `variables`, where the image can point to it. */
struct exported {
    struct map_entry entry;
    struct image_part part;
    struct span name;
    size_t bytes;
};

struct saving {
    struct image_sink sink;
    struct arena *arena;
    struct checkpoint_writer *writer; /* of the checkpoint that is being written */
    struct map exported;
    size_t tensor_count;             /* in `tensors` */
    struct buffer named[LIST_COUNT]; /* arrays of struct listed_resource, by name */
    struct buffer rows[LIST_COUNT];  /* arrays of strings */
    struct status *failure;          /* to list them */
    struct snapshot_summary summary;
};

static struct listed_resource *named(const struct saving *saving, enum list_name list,
                                     size_t *count)
{
    *count = saving->named[list].size / sizeof(struct listed_resource);
    return (void *)buffer_string(&saving->named[list]);
}

static bool may_keep(const struct listed_resource *listed)
{
    return !listed->anonymous && listed->resource->type->save;
}

static void leave_out(struct saving *saving, struct resource *resource)
{
    size_t bytes = resource->type->bytes(resource);

    saving->summary.left_out += bytes > 0;
    saving->summary.left_out_bytes += bytes;
}

static void list_resource(const struct listed_resource *listed, void *context)
{
    struct listed_resource kept = *listed;
    struct saving *saving = context;

    if (!may_keep(listed))
        leave_out(saving, listed->resource);
    else if (!saving->failure && !(saving->failure = listed_resource_keep(saving->arena, &kept)))
        buffer_append(&saving->named[list_of(kept.resource->type)], &kept, sizeof kept);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct listed_resource *)a)->name,
                  ((const struct listed_resource *)b)->name);
}

static bool is_named(const struct saving *saving, enum list_name list, const char *name)
{
    size_t count;
    const struct listed_resource *all = named(saving, list, &count);

    return bsearch(&(struct listed_resource){.name = name}, all, count, sizeof *all, compare_names);
}

/* Whether a part under `key` would have the name of a variable. */
static bool shadows_variable(const struct saving *saving, const struct resource_type *type,
                             const char *key)
{
    for (size_t i = 0; i < RESOURCE_MAX_PARTS && type->suffixes[i]; i++) {
        const char *name = arena_printf(saving->arena, "%s%s", key, type->suffixes[i]);

        if (name && is_named(saving, VARIABLES, name))
            return true;
    }
    return false;
}

/* The name, with its container if the name alone will not do. NULL if out of memory. */
static const char *key_of(const struct saving *saving, enum list_name list, size_t index)
{
    size_t count;
    const struct listed_resource *listed = &named(saving, list, &count)[index];

    if (!*listed->name || (index > 0 && compare_names(listed, listed - 1) == 0) ||
        (index + 1 < count && compare_names(listed, listed + 1) == 0) ||
        (list == OTHERS && shadows_variable(saving, listed->resource->type, listed->name)))
        return arena_printf(saving->arena, "%s:%s", listed->container, listed->name);
    return listed->name;
}

static struct status *take_parts(struct resource *resource, struct tensor **parts)
{
    latch_wait_for(&resource->latch, LATCH_EXCLUSIVE);
    struct status *status = resource->type->save(resource, parts);
    latch_release(&resource->latch);

    for (size_t i = 0; i < RESOURCE_MAX_PARTS && !status; i++)
        if (parts[i] && !checkpoint_can_hold(parts[i]))
            status = unimplemented("its %s cannot be saved", dtype_name(parts[i]->dtype));
    return status;
}

static struct status *write_part(struct saving *saving, struct image_part part, const char *key,
                                 struct tensor *tensor)
{
    struct exported *exported;

    ARENA_TRY(saving->arena, exported, 1);
    *exported = (struct exported){.part = part, .bytes = tensor_bytes(tensor)};
    saving->summary.bytes += tensor_resolved_footprint(tensor);
    TRY(snapshot_name(saving->arena, key, part.resource->type->suffixes[part.index],
                      &exported->name));
    TRY(checkpoint_write(saving->writer, exported->name, NULL, tensor));
    return map_insert(&saving->exported, &exported->entry, &exported->part, sizeof part);
}

static struct status *write_parts(struct saving *saving, const struct listed_resource *listed,
                                  const char *key, struct tensor **parts)
{
    const struct resource_type *type = listed->resource->type;
    const char *const row[COLUMNS] = {key, listed->container, listed->name, type->kind};

    if (!key)
        return arena_failure(saving->arena);
    for (size_t i = 0; i < RESOURCE_MAX_PARTS; i++) {
        if (!parts[i])
            continue;
        TRY(write_part(saving, (struct image_part){listed->resource, i}, key, parts[i]));
        tensors_release(&parts[i], 1);
    }
    ++*(list_of(type) == VARIABLES ? &saving->summary.variables : &saving->summary.tables);
    buffer_append(&saving->rows[list_of(type)], row, sizeof row);
    return buffer_status(&saving->rows[list_of(type)]);
}

static struct status *save_resource(struct saving *saving, const struct listed_resource *listed,
                                    const char *key)
{
    struct tensor *parts[RESOURCE_MAX_PARTS] = {0};
    struct status *status = take_parts(listed->resource, parts);

    if (status_code(status) == STATUS_UNIMPLEMENTED) {
        leave_out(saving, listed->resource);
        object_unref(status);
        status = NULL;
    } else if (!status && parts[0]) {
        status = write_parts(saving, listed, key, parts);
    }
    tensors_release(parts, RESOURCE_MAX_PARTS);
    return status;
}

static struct status *save_resources(struct saving *saving, struct resources *resources,
                                     const struct storage *storage, struct span prefix,
                                     const struct cancellation *cancellation)
{
    resources_each(resources, list_resource, saving);
    TRY(saving->failure);
    TRY(checkpoint_create(storage, prefix, cancellation, &saving->writer));
    for (enum list_name list = 0; list < LIST_COUNT; list++) {
        size_t count;
        struct listed_resource *all = named(saving, list, &count);

        TRY(buffer_status(&saving->named[list]));
        qsort(all, count, sizeof *all, compare_names);
        for (size_t i = 0; i < count; i++)
            TRY(save_resource(saving, &all[i], key_of(saving, list, i)));
    }
    return checkpoint_commit(saving->writer);
}

/* The image */

static struct status *put_tensor(struct image_sink *sink, const struct image_part *part,
                                 struct tensor *tensor, struct buffer *ticket)
{
    struct saving *saving = CONTAINER_OF(sink, struct saving, sink);
    const struct exported *exported =
        part ? MAP_FIND(&saving->exported, part, sizeof *part, struct exported, entry) : NULL;

    /* A kernel of a step that was cut may have assigned it since. */
    if (exported && exported->bytes == tensor_bytes(tensor)) {
        buffer_printf(ticket, TICKET_OF_VARIABLES "%s", exported->name.data);
        return NULL;
    }
    if (tensor_resolved_footprint(tensor) < TICKET_MIN_BYTES)
        return NULL;
    buffer_printf(ticket, "%zu", saving->tensor_count++);
    TRY(buffer_status(ticket));
    return checkpoint_write(saving->writer, buffer_span(ticket), NULL, tensor);
}

static struct status *begin_checkpoint(struct saving *saving, const struct storage *storage,
                                       const char *folder, const char *name)
{
    struct span prefix;

    object_unref(saving->writer);
    saving->writer = NULL;
    TRY(snapshot_name(saving->arena, folder, name, &prefix));
    return checkpoint_create(storage, prefix, NULL, &saving->writer);
}

static void copy_piece(void *room, struct span bytes, UNUSED const void *owner)
{
    *(char **)room = mempcpy(*(char **)room, bytes.data, bytes.size);
}

/* Lends the image as a vector of bytes, unless it has a gap. */
static struct status *keep_image(struct saving *saving, const struct wire_writer *image,
                                 const struct image_summary *summary, struct tensor **bytes)
{
    /* The callers of what was still under way get errors, as those of the steps that were cut. */
    if (summary->gap && summary->gap->code != STATUS_UNAVAILABLE) {
        saving->summary.not_whole = object_ref(summary->gap);
        return NULL;
    }
    snapshot_count_image(&saving->summary, summary);
    TRY(tensor_new(DT_UINT8, SHAPE_OF((int64_t)wire_writer_size(image)), bytes));
    wire_writer_each(image, copy_piece, &(char *){(*bytes)->data});
    TRY(arena_adopt(saving->arena, *bytes));
    return saving->tensor_count ? checkpoint_commit(saving->writer) : NULL;
}

static struct status *save_image(struct saving *saving, struct task *task, struct tensor **bytes)
{
    struct image_summary summary = {0};
    struct wire_writer image = {0};
    struct status *status = image_write(task, &saving->sink, &image, &summary);

    if (!status)
        status = keep_image(saving, &image, &summary, bytes);
    wire_writer_done(&image);
    object_unref(summary.gap);
    return status;
}

/* The manifest */

static struct status *save_strings(const struct saving *saving, const char *name,
                                   const struct shape *shape, const char *const *strings)
{
    struct tensor *tensor;

    TRY(tensor_new(DT_STRING, shape, &tensor));
    TRY(arena_adopt(saving->arena, tensor));
    for (int64_t i = 0; i < tensor->count; i++)
        TRY(tensor_set_string(tensor, i, span_of(strings[i])));
    return checkpoint_write(saving->writer, span_of(name), NULL, tensor);
}

static struct status *save_list(const struct saving *saving, enum list_name list)
{
    const struct buffer *rows = &saving->rows[list];
    int64_t count = (int64_t)(rows->size / sizeof(char *) / COLUMNS);

    return save_strings(saving, list_name(list), SHAPE_OF(count, COLUMNS),
                        (const void *)rows->data);
}

static struct status *save_number(const struct saving *saving, const char *name, uint64_t number)
{
    struct tensor *tensor;

    TRY(tensor_of(DT_INT64, SHAPE_SCALAR, &number, &tensor));
    TRY(arena_adopt(saving->arena, tensor));
    return checkpoint_write(saving->writer, span_of(name), NULL, tensor);
}

static struct status *save_manifest(const struct saving *saving, const struct task *task,
                                    struct tensor *image)
{
    TRY(save_number(saving, "version", SNAPSHOT_VERSION));
    TRY(save_strings(saving, "task", SHAPE_SCALAR, &task->name));
    TRY(save_number(saving, "incarnation", task->incarnation));
    TRY(save_number(saving, "generation", task->generation));
    TRY(save_list(saving, VARIABLES));
    if (saving->rows[OTHERS].size)
        TRY(save_list(saving, OTHERS));
    if (image)
        TRY(checkpoint_write(saving->writer, span_of("image"), NULL, image));
    return checkpoint_commit(saving->writer);
}

static struct status *save_folder(struct saving *saving, struct task *task,
                                  const struct storage *storage, const char *folder)
{
    struct tensor *image = NULL;
    struct span prefix;

    TRY(snapshot_name(saving->arena, folder, "/variables", &prefix));
    TRY(save_resources(saving, task->resources, storage, prefix, NULL));
    TRY(begin_checkpoint(saving, storage, folder, "/tensors"));
    TRY(save_image(saving, task, &image));
    TRY(begin_checkpoint(saving, storage, folder, "/manifest"));
    return save_manifest(saving, task, image);
}

/* Passes `status` on. */
static struct status *end_saving(struct saving *saving, struct status *status,
                                 struct snapshot_summary *summary)
{
    if (status)
        object_unref(saving->summary.not_whole);
    else
        *summary = saving->summary;
    object_unref(saving->writer);
    map_clear(&saving->exported);
    for (enum list_name list = 0; list < LIST_COUNT; list++) {
        buffer_done(&saving->named[list]);
        buffer_done(&saving->rows[list]);
    }
    object_unref(saving->arena);
    return status;
}

struct status *snapshot_export(struct resources *resources, const struct storage *storage,
                               const char *prefix, const struct cancellation *cancellation,
                               struct snapshot_summary *summary)
{
    struct saving saving = {0};

    TRY(arena_new(&saving.arena));
    return end_saving(&saving,
                      save_resources(&saving, resources, storage, span_of(prefix), cancellation),
                      summary);
}

struct status *snapshot_write(struct task *task, const struct storage *storage, const char *folder,
                              struct snapshot_summary *summary)
{
    struct saving saving = {.sink.put = put_tensor};

    TRY(arena_new(&saving.arena));
    return end_saving(&saving, save_folder(&saving, task, storage, folder), summary);
}

static struct status *pass_over(UNUSED struct image_sink *sink,
                                UNUSED const struct image_part *part, UNUSED struct tensor *tensor,
                                struct buffer *ticket)
{
    buffer_append(ticket, "0", 1);
    return NULL;
}

size_t snapshot_size(struct task *task)
{
    struct image_summary summary = {0};
    struct wire_writer image = {0};
    struct status *status = image_write(task, &(struct image_sink){pass_over}, &image, &summary);
    size_t size = status ? SIZE_MAX : summary.bytes + wire_writer_size(&image);

    wire_writer_done(&image);
    object_unref(summary.gap);
    object_unref(status);
    return size;
}
