#include "task/snapshot.h"

#include <stdlib.h>

#include "checkpoint/checkpoint.h"
#include "tensor/deferred.h"

#define FORMAT_VERSION 1

/* The manifest has two lists with these columns, and a row for each resource. */
enum {
    KEY,
    CONTAINER,
    NAME,
    KIND,
    COLUMNS
};

enum list_name {
    VARIABLES,
    OTHERS, /* optional */
    LIST_COUNT
};

static const char *const list_names[] = {"variables", "resources"};

/* A variable is one tensor, under its own name. */
static enum list_name list_of(const struct resource_type *type)
{
    return *type->suffixes[0] ? OTHERS : VARIABLES;
}

static void count_kept(struct snapshot_summary *summary, const struct resource_type *type)
{
    ++*(list_of(type) == VARIABLES ? &summary->variables : &summary->tables);
}

static struct status *suffixed(struct arena *arena, const char *stem, const char *suffix,
                               struct span *name)
{
    const char *joined = arena_printf(arena, "%s%s", stem, suffix);

    if (!joined)
        return arena_failure(arena);
    *name = span_of(joined);
    return NULL;
}

/* Writing */

struct saving {
    struct arena *arena;
    struct checkpoint_writer *writer; /* the arena's */
    struct buffer named[LIST_COUNT];  /* arrays of struct listed_resource, by name */
    struct buffer rows[LIST_COUNT];   /* arrays of strings */
    struct status *failure;           /* to list them */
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

static struct status *write_parts(struct saving *saving, const struct listed_resource *listed,
                                  const char *key, struct tensor **parts)
{
    const struct resource_type *type = listed->resource->type;
    const char *const row[COLUMNS] = {key, listed->container, listed->name, type->kind};
    struct span name;

    if (!key)
        return arena_failure(saving->arena);
    for (size_t i = 0; i < RESOURCE_MAX_PARTS; i++) {
        if (!parts[i])
            continue;
        saving->summary.bytes += tensor_resolved_footprint(parts[i]);
        TRY(suffixed(saving->arena, key, type->suffixes[i], &name));
        TRY(checkpoint_write(saving->writer, name, NULL, parts[i]));
        tensors_release(&parts[i], 1);
    }
    count_kept(&saving->summary, type);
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
    TRY(arena_adopt(saving->arena, saving->writer));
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

static struct status *save_list(const struct saving *saving, struct checkpoint_writer *writer,
                                enum list_name list)
{
    const char *const *cells = (const void *)saving->rows[list].data;
    int64_t count = (int64_t)(saving->rows[list].size / sizeof *cells);
    struct tensor *matrix;

    TRY(tensor_new(DT_STRING, SHAPE_OF(count / COLUMNS, COLUMNS), &matrix));
    TRY(arena_adopt(saving->arena, matrix));
    for (int64_t i = 0; i < count; i++)
        TRY(tensor_set_string(matrix, i, span_of(cells[i])));
    return checkpoint_write(writer, span_of(list_names[list]), NULL, matrix);
}

static struct status *save_folder(struct saving *saving, struct resources *resources,
                                  const struct storage *storage, const char *folder)
{
    struct checkpoint_writer *writer;
    struct tensor *version;
    struct span prefix;

    TRY(suffixed(saving->arena, folder, "/variables", &prefix));
    TRY(save_resources(saving, resources, storage, prefix, NULL));

    TRY(suffixed(saving->arena, folder, "/manifest", &prefix));
    TRY(checkpoint_create(storage, prefix, NULL, &writer));
    TRY(arena_adopt(saving->arena, writer));
    TRY(tensor_of(DT_INT64, SHAPE_SCALAR, &(int64_t){FORMAT_VERSION}, &version));
    TRY(arena_adopt(saving->arena, version));
    TRY(checkpoint_write(writer, span_of("version"), NULL, version));
    TRY(save_list(saving, writer, VARIABLES));
    if (saving->rows[OTHERS].size)
        TRY(save_list(saving, writer, OTHERS));
    return checkpoint_commit(writer);
}

/* Passes `status` on. */
static struct status *end_saving(struct saving *saving, struct status *status,
                                 struct snapshot_summary *summary)
{
    if (!status)
        *summary = saving->summary;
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

struct status *snapshot_write(struct resources *resources, const struct storage *storage,
                              const char *folder, struct snapshot_summary *summary)
{
    struct saving saving = {0};

    TRY(arena_new(&saving.arena));
    return end_saving(&saving, save_folder(&saving, resources, storage, folder), summary);
}

static void add_size(const struct listed_resource *listed, void *size)
{
    if (may_keep(listed))
        *(size_t *)size += listed->resource->type->bytes(listed->resource);
}

size_t snapshot_size(struct resources *resources)
{
    size_t size = 0;

    resources_each(resources, add_size, &size);
    return size;
}

/* Reading */

struct loading {
    struct arena *arena;
    struct resources *resources;
    const struct resource_type *const *types;
    struct checkpoint_reader *manifest, *variables; /* the arena's */
    struct snapshot_summary summary;
};

static struct status *read_parts(struct loading *loading, const struct resource_type *type,
                                 const char *key, struct tensor **parts)
{
    struct span name;

    for (size_t i = 0; i < RESOURCE_MAX_PARTS && type->suffixes[i]; i++) {
        TRY(suffixed(loading->arena, key, type->suffixes[i], &name));
        if (i > 0 && !checkpoint_has(loading->variables, name))
            continue;
        TRY(checkpoint_read(loading->variables, name, NULL, DT_INVALID, &parts[i]));
        loading->summary.bytes += tensor_footprint(parts[i]);
    }
    return NULL;
}

static struct status *load_resource(struct loading *loading, struct string *const row[COLUMNS])
{
    const struct resource_type *const *type = loading->types;
    const char *name = string_span(row[NAME]).data;
    struct tensor *parts[RESOURCE_MAX_PARTS] = {0};
    struct resource *resource = NULL;

    while (*type && !span_equal(string_span(row[KIND]), span_of((*type)->kind)))
        type++;
    if (!*type)
        return status_new(STATUS_DATA_LOSS, "its manifest has an unknown kind of resource");

    struct status *status = read_parts(loading, *type, string_span(row[KEY]).data, parts);
    if (!status)
        status = status_prefix((*type)->load(name, parts, &resource), "%s: ", name);
    if (!status)
        status =
            resources_add(loading->resources, string_span(row[CONTAINER]).data, name, resource);
    count_kept(&loading->summary, *type);
    tensors_release(parts, RESOURCE_MAX_PARTS);
    object_unref(resource);
    return status;
}

static struct status *read_manifest(const struct loading *loading, const char *name,
                                    enum dtype dtype, struct tensor **tensor)
{
    TRY(checkpoint_read(loading->manifest, span_of(name), NULL, dtype, tensor));
    return arena_adopt(loading->arena, *tensor);
}

static struct status *load_list(struct loading *loading, enum list_name list)
{
    struct tensor *matrix;

    if (list == OTHERS && !checkpoint_has(loading->manifest, span_of(list_names[list])))
        return NULL;
    TRY(read_manifest(loading, list_names[list], DT_STRING, &matrix));
    if (!shape_is_compatible(&matrix->shape, SHAPE_OF(SHAPE_UNKNOWN, COLUMNS)))
        return status_new(STATUS_DATA_LOSS, "its manifest is malformed");
    for (int64_t i = 0; i < matrix->count; i += COLUMNS)
        TRY(load_resource(loading, tensor_element(matrix, i)));
    return NULL;
}

static struct status *open_in(struct arena *arena, const struct storage *storage,
                              const char *folder, const char *name,
                              struct checkpoint_reader **reader)
{
    struct span prefix;

    TRY(suffixed(arena, folder, name, &prefix));
    TRY(checkpoint_open(storage, prefix, NULL, reader));
    return arena_adopt(arena, *reader);
}

static struct status *load(struct loading *loading, const struct storage *storage,
                           const char *folder)
{
    struct tensor *version;

    TRY(open_in(loading->arena, storage, folder, "/manifest", &loading->manifest));
    TRY(read_manifest(loading, "version", DT_INT64, &version));
    if (version->count != 1 || tensor_integer(version, 0) != FORMAT_VERSION)
        return failed_precondition("it is from a later release: this one reads version %d",
                                   FORMAT_VERSION);
    TRY(open_in(loading->arena, storage, folder, "/variables", &loading->variables));
    TRY(load_list(loading, VARIABLES));
    return load_list(loading, OTHERS);
}

struct status *snapshot_read(struct resources *resources, const struct resource_type *const *types,
                             const struct storage *storage, const char *folder,
                             struct snapshot_summary *summary)
{
    struct loading loading = {.resources = resources, .types = types};

    TRY(arena_new(&loading.arena));

    struct status *status = load(&loading, storage, folder);
    if (!status)
        *summary = loading.summary;
    object_unref(loading.arena);
    return status;
}
