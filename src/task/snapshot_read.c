/* Reading: either the image, or the named resources that the manifest lists. */
#include "task/snapshot_format.h"

struct loading {
    struct image_source source;
    struct arena *arena;
    struct task *task;
    const struct image_kinds *kinds;
    const struct storage *storage;
    const char *folder;
    struct checkpoint_reader *manifest, *variables, *tensors; /* the arena's */
    struct snapshot_summary summary;
};

static struct status *open_checkpoint(struct loading *loading, const char *name,
                                      struct checkpoint_reader **reader)
{
    struct span prefix;

    TRY(snapshot_name(loading->arena, loading->folder, name, &prefix));
    TRY(checkpoint_open(loading->storage, prefix, NULL, reader));
    return arena_adopt(loading->arena, *reader);
}

/* The manifest */

static struct status *malformed(void)
{
    return status_new(STATUS_DATA_LOSS, "its manifest is malformed");
}

static struct status *read_manifest(const struct loading *loading, const char *name,
                                    enum dtype dtype, const struct shape *shape,
                                    struct tensor **tensor)
{
    TRY(checkpoint_read(loading->manifest, span_of(name), NULL, dtype, tensor));
    TRY(arena_adopt(loading->arena, *tensor));
    return shape_is_compatible(&(*tensor)->shape, shape) ? NULL : malformed();
}

static struct status *read_number(const struct loading *loading, const char *name, int64_t *number)
{
    struct tensor *scalar;

    TRY(read_manifest(loading, name, DT_INT64, SHAPE_SCALAR, &scalar));
    *number = tensor_integer(scalar, 0);
    return NULL;
}

/* Named resources */

static struct status *read_parts(struct loading *loading, const struct resource_type *type,
                                 const char *key, struct tensor **parts)
{
    struct span name;

    for (size_t i = 0; i < RESOURCE_MAX_PARTS && type->suffixes[i]; i++) {
        TRY(snapshot_name(loading->arena, key, type->suffixes[i], &name));
        if (i > 0 && !checkpoint_has(loading->variables, name))
            continue;
        TRY(checkpoint_read(loading->variables, name, NULL, DT_INVALID, &parts[i]));
        loading->summary.bytes += tensor_footprint(parts[i]);
    }
    return NULL;
}

static struct status *load_resource(struct loading *loading, struct string *const row[COLUMNS])
{
    const char *name = string_span(row[NAME]).data;
    struct tensor *parts[RESOURCE_MAX_PARTS] = {0};
    const struct resource_type *type;
    struct resource *resource = NULL;

    TRY(resource_type_find(loading->kinds->resources, string_span(row[KIND]), &type));
    if (!type->load)
        return malformed();

    struct status *status = read_parts(loading, type, string_span(row[KEY]).data, parts);
    if (!status)
        status = status_prefix(type->load(name, parts, &resource), "%s: ", name);
    if (!status)
        status = resources_add(loading->task->resources, string_span(row[CONTAINER]).data, name,
                               resource);
    ++*(*type->suffixes[0] ? &loading->summary.tables : &loading->summary.variables);
    tensors_release(parts, RESOURCE_MAX_PARTS);
    object_unref(resource);
    return status;
}

static struct status *load_list(struct loading *loading, enum list_name list)
{
    struct tensor *matrix;

    if (list == OTHERS && !checkpoint_has(loading->manifest, span_of(list_name(list))))
        return NULL;
    TRY(read_manifest(loading, list_name(list), DT_STRING, SHAPE_OF(SHAPE_UNKNOWN, COLUMNS),
                      &matrix));
    for (int64_t i = 0; i < matrix->count; i += COLUMNS)
        TRY(load_resource(loading, tensor_element(matrix, i)));
    return NULL;
}

/* Consumes the reason why that is all. */
static struct status *load_named(struct loading *loading, struct status *reason)
{
    loading->summary.not_whole = reason;
    TRY(load_list(loading, VARIABLES));
    return load_list(loading, OTHERS);
}

/* The image */

static struct status *get_tensor(struct image_source *source, struct span ticket, enum dtype dtype,
                                 UNUSED const struct shape *shape, struct tensor **tensor)
{
    struct loading *loading = CONTAINER_OF(source, struct loading, source);

    if (span_take_prefix(&ticket, TICKET_OF_VARIABLES))
        return checkpoint_read(loading->variables, ticket, NULL, dtype, tensor);
    if (!loading->tensors)
        TRY(open_checkpoint(loading, "/tensors", &loading->tensors));
    return checkpoint_read(loading->tensors, ticket, NULL, dtype, tensor);
}

static struct status *load_image(struct loading *loading)
{
    struct image_summary summary;
    struct tensor *image;

    TRY(read_manifest(loading, "image", DT_UINT8, SHAPE_OF(SHAPE_UNKNOWN), &image));
    TRY(image_read(loading->task, loading->kinds, &loading->source,
                   (struct span){image->data, tensor_bytes(image)}, &summary));
    snapshot_count_image(&loading->summary, &summary);
    return NULL;
}

static struct status *load(struct loading *loading, const char *objection)
{
    struct tensor *name;
    int64_t version;

    TRY(open_checkpoint(loading, "/manifest", &loading->manifest));
    TRY(read_number(loading, "version", &version));
    if (version < 1 || version > SNAPSHOT_VERSION)
        return failed_precondition("it is from a later release: this one reads up to version %d",
                                   SNAPSHOT_VERSION);
    TRY(open_checkpoint(loading, "/variables", &loading->variables));
    if (version == 1 || !checkpoint_has(loading->manifest, span_of("image")))
        return load_named(loading, failed_precondition("the snapshot has nothing else"));
    TRY(read_manifest(loading, "task", DT_STRING, SHAPE_SCALAR, &name));
    if (!span_equal(tensor_string(name, 0), span_of(loading->task->name)))
        return load_named(loading, failed_precondition("it is a snapshot of %.*s",
                                                       SPAN_ARGS(tensor_string(name, 0))));
    if (objection)
        return load_named(loading, failed_precondition("%s", objection));
    return load_image(loading);
}

struct status *snapshot_read(struct task *task, const struct image_kinds *kinds,
                             const struct storage *storage, const char *folder,
                             const char *objection, struct snapshot_summary *summary)
{
    struct loading loading = {{get_tensor}, NULL, task, kinds, storage, folder};

    TRY(arena_new(&loading.arena));

    struct status *status = load(&loading, objection);
    if (status)
        object_unref(loading.summary.not_whole);
    else
        *summary = loading.summary;
    object_unref(loading.arena);
    return status;
}

/* Comparing */

struct lineage {
    int64_t incarnation, generation;
};

static bool read_lineage(const struct storage *storage, const char *folder, struct lineage *lineage)
{
    struct loading loading = {.storage = storage, .folder = folder};
    struct status *status;

    if (!(status = arena_new(&loading.arena)) &&
        !(status = open_checkpoint(&loading, "/manifest", &loading.manifest)) &&
        !(status = read_number(&loading, "incarnation", &lineage->incarnation)))
        status = read_number(&loading, "generation", &lineage->generation);
    object_unref(loading.arena);
    object_unref(status);
    return !status;
}

bool snapshot_is_overtaken(const struct storage *storage, const char *folder, const char *other)
{
    struct lineage own, others;

    return read_lineage(storage, folder, &own) && read_lineage(storage, other, &others) &&
           own.incarnation == others.incarnation && own.generation <= others.generation;
}
