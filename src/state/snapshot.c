#include "state/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/draft.h"
#include "base/log.h"
#include "base/memory.h"
#include "exec/variable.h"
#include "tensor/checkpoint/checkpoint.h"

#define FORMAT_VERSION 1

/* A variable up to this size is copied, so that its updates need not wait for the disk. A larger
 * one makes them wait, since there may be no room for a copy. */
#define COPY_MAX (256 * MIB)

/* The manifest's table has these columns, and a row for each variable. */
enum {
    KEY,
    CONTAINER,
    NAME,
    KIND,
    COLUMNS
};

static const char *const kinds[] = {[false] = "resource", [true] = "reference"};

/* Writing variables */

struct saving {
    struct arena *arena;
    struct checkpoint_writer *writer; /* the arena's */
    struct listed_resource *variables;
    size_t count;
    const char *(*rows)[COLUMNS];
    struct snapshot_summary summary;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct listed_resource *)a)->name,
                  ((const struct listed_resource *)b)->name);
}

static struct status *list_variables(struct saving *saving, struct resources *resources)
{
    const struct resource_type *const types[] = {&resource_variable_type, &reference_variable_type};
    struct listed_resource *lists[2];
    size_t counts[2];

    for (size_t kind = 0; kind < 2; kind++)
        TRY(resources_list(resources, types[kind], saving->arena, &lists[kind], &counts[kind]));
    ARENA_TRY(saving->arena, saving->variables, counts[0] + counts[1]);
    ARENA_TRY(saving->arena, saving->rows, counts[0] + counts[1]);
    for (size_t kind = 0; kind < 2; kind++)
        for (size_t i = 0; i < counts[kind]; i++)
            if (!lists[kind][i].anonymous)
                saving->variables[saving->count++] = lists[kind][i];
    qsort(saving->variables, saving->count, sizeof *saving->variables, compare_names);
    return NULL;
}

/* The variable's name, with its container if the name alone will not do. NULL if out of memory. */
static const char *key_of(const struct saving *saving, size_t index)
{
    const struct listed_resource *listed = &saving->variables[index];

    if (!*listed->name || (index > 0 && compare_names(listed, listed - 1) == 0) ||
        (index + 1 < saving->count && compare_names(listed, listed + 1) == 0))
        return arena_printf(saving->arena, "%s:%s", listed->container, listed->name);
    return listed->name;
}

static struct status *save_value(struct saving *saving, size_t index, const struct tensor *value)
{
    const struct listed_resource *listed = &saving->variables[index];
    const char *key = key_of(saving, index);

    if (!key)
        return arena_failure(saving->arena);
    if (!checkpoint_can_hold(value)) {
        log_warning("the snapshot leaves out variable %s: its %s cannot be saved", key,
                    dtype_name(value->dtype));
        return NULL;
    }
    TRY(checkpoint_write(saving->writer, span_of(key), NULL, value));

    const char **row = saving->rows[saving->summary.variables++];
    row[KEY] = key;
    row[CONTAINER] = listed->container;
    row[NAME] = listed->name;
    row[KIND] = kinds[listed->resource->type == &reference_variable_type];
    saving->summary.bytes += tensor_footprint(value);
    return NULL;
}

/* The limit is looked at here, since the threads that write snapshots are exempt from it. */
static bool may_copy(const struct tensor *value)
{
    struct budget_usage usage = budget_usage();

    return tensor_bytes(value) <= COPY_MAX && usage.used + 2 * tensor_bytes(value) <= usage.limit;
}

static struct status *save_variable(struct saving *saving, size_t index)
{
    struct variable *variable =
        CONTAINER_OF(saving->variables[index].resource, struct variable, resource);
    struct status *status = NULL;
    struct tensor *copy = NULL;

    pthread_rwlock_rdlock(&variable->lock);
    if (variable->value && may_copy(variable->value))
        object_unref(tensor_copy(variable->value, &copy));
    if (variable->value && !copy)
        status = save_value(saving, index, variable->value);
    pthread_rwlock_unlock(&variable->lock);

    if (copy)
        status = save_value(saving, index, copy);
    object_unref(copy);
    return status;
}

static struct status *save_variables(struct saving *saving, struct resources *resources,
                                     const struct storage *storage, const char *prefix,
                                     const struct cancellation *cancellation)
{
    TRY(list_variables(saving, resources));
    TRY(checkpoint_create(storage, span_of(prefix), cancellation, &saving->writer));
    TRY(arena_adopt(saving->arena, saving->writer));
    for (size_t i = 0; i < saving->count; i++)
        TRY(save_variable(saving, i));
    return checkpoint_commit(saving->writer);
}

struct status *snapshot_export(struct resources *resources, const struct storage *storage,
                               const char *prefix, const struct cancellation *cancellation,
                               struct snapshot_summary *summary)
{
    struct saving saving = {0};

    TRY(arena_new(&saving.arena));

    struct status *status = save_variables(&saving, resources, storage, prefix, cancellation);
    if (!status)
        *summary = saving.summary;
    object_unref(saving.arena);
    return status;
}

/* The folder */

struct folder {
    struct arena *arena;
    struct storage *storage; /* the arena's; it reaches everywhere */
    struct place place;
    struct resources *resources;
    struct snapshot_summary summary;
};

/* The folder's path or its last name, and then `suffix`. */
struct folder_name {
    char string[PATH_MAX + 64];
};

static struct folder_name suffixed(const char *name, const char *suffix)
{
    struct folder_name result;

    snprintf(result.string, sizeof result.string, "%s%s", name, suffix);
    return result;
}

#define PATH(folder, suffix) (suffixed((folder)->place.path, suffix).string)
#define LAST_NAME(folder, suffix) (suffixed(place_name(&(folder)->place), suffix).string)

static bool is_our_file(const char *name)
{
    struct span rest = span_of(name);

    if (span_take_prefix(&rest, "variables.") || span_take_prefix(&rest, "manifest."))
        return string_equal(rest.data, "index") || string_equal(rest.data, "data-00000-of-00001");
    return span_take_prefix(&rest, DRAFT_NAME_PREFIX);
}

/* Counts the files of the folder or of a neighbour, and fails if it holds anybody else's. */
static struct status *count_files(const struct folder *folder, const char *suffix, size_t *count)
{
    DIR *listing;
    struct status *status = storage_list(folder->storage, span_of(PATH(folder, suffix)), &listing);

    *count = 0;
    if (status_code(status) == STATUS_NOT_FOUND) {
        object_unref(status);
        return NULL;
    }
    TRY(status);
    for (const char *name; !status && (name = listing_next(listing)); ++*count)
        if (!is_our_file(name))
            status = failed_precondition("%s holds %s, but must be a folder for snapshots alone",
                                         PATH(folder, suffix), name);
    closedir(listing);
    return status;
}

static struct status *empty_neighbour(const struct folder *folder, const char *suffix)
{
    DIR *listing;
    size_t count;

    TRY(count_files(folder, suffix, &count));
    if (!count)
        return NULL;
    TRY(storage_list(folder->storage, span_of(PATH(folder, suffix)), &listing));
    for (const char *name; (name = listing_next(listing));)
        if (is_our_file(name))
            unlinkat(dirfd(listing), name, 0);
    closedir(listing);
    return NULL;
}

static struct status *move(const struct folder *folder, const char *from, const char *to,
                           unsigned flags)
{
    int parent = folder->place.folder;

    if (renameat2(parent, LAST_NAME(folder, from), parent, LAST_NAME(folder, to), flags) < 0)
        return status_from_errno(errno, "cannot rename %s to %s", PATH(folder, from),
                                 PATH(folder, to));
    return place_sync_folder(&folder->place);
}

static struct status *save_manifest(const struct folder *folder, const struct saving *saving)
{
    struct checkpoint_writer *writer;
    struct tensor *version, *table;

    TRY(tensor_of(DT_INT64, SHAPE_SCALAR, &(int64_t){FORMAT_VERSION}, &version));
    TRY(arena_adopt(folder->arena, version));
    TRY(tensor_new(DT_STRING, SHAPE_OF((int64_t)saving->summary.variables, COLUMNS), &table));
    TRY(arena_adopt(folder->arena, table));
    for (int64_t i = 0; i < table->count; i++)
        TRY(tensor_set_string(table, i, span_of(saving->rows[i / COLUMNS][i % COLUMNS])));

    TRY(checkpoint_create(folder->storage, span_of(PATH(folder, ".new/manifest")), NULL, &writer));
    TRY(arena_adopt(folder->arena, writer));
    TRY(checkpoint_write(writer, span_of("version"), NULL, version));
    TRY(checkpoint_write(writer, span_of("variables"), NULL, table));
    return checkpoint_commit(writer);
}

static struct status *store(struct folder *folder)
{
    struct saving saving = {.arena = folder->arena};
    char aside[64];
    size_t in_the_way;

    TRY(empty_neighbour(folder, ".new"));
    TRY(save_variables(&saving, folder->resources, folder->storage, PATH(folder, ".new/variables"),
                       NULL));
    TRY(save_manifest(folder, &saving));
    folder->summary = saving.summary;

    TRY(status_suffix(count_files(folder, "", &in_the_way), "; the snapshot is in %s",
                      PATH(folder, ".new")));
    if (!in_the_way)
        return move(folder, ".new", "", 0);

    /* Nobody loaded that one, so it may be all that is left of some training. */
    snprintf(aside, sizeof aside, ".replaced-%" PRId64, clock_wall());
    TRY(move(folder, ".new", aside, 0));
    TRY(move(folder, aside, "", RENAME_EXCHANGE));
    log_warning("a snapshot that was never loaded is now in %s", PATH(folder, aside));
    return NULL;
}

static struct status *open_kept(const struct folder *folder, const char *suffix,
                                struct checkpoint_reader **reader)
{
    TRY(checkpoint_open(folder->storage, span_of(PATH(folder, suffix)), NULL, reader));
    return arena_adopt(folder->arena, *reader);
}

static struct status *read_kept(const struct folder *folder, struct checkpoint_reader *reader,
                                struct span name, enum dtype dtype, struct tensor **tensor)
{
    TRY(checkpoint_read(reader, name, NULL, dtype, tensor));
    return arena_adopt(folder->arena, *tensor);
}

static struct status *load_manifest(const struct folder *folder, struct tensor **table)
{
    struct checkpoint_reader *reader;
    struct tensor *version;

    TRY(open_kept(folder, "/manifest", &reader));
    TRY(read_kept(folder, reader, span_of("version"), DT_INT64, &version));
    if (version->count != 1 || tensor_integer(version, 0) != FORMAT_VERSION)
        return failed_precondition("it is from a later release: this one reads version %d",
                                   FORMAT_VERSION);
    TRY(read_kept(folder, reader, span_of("variables"), DT_STRING, table));
    if (!shape_is_compatible(&(*table)->shape, SHAPE_OF(SHAPE_UNKNOWN, COLUMNS)))
        return status_new(STATUS_DATA_LOSS, "its manifest is malformed");
    return NULL;
}

static struct status *load_variable(struct folder *folder, struct checkpoint_reader *reader,
                                    struct string *const row[COLUMNS])
{
    bool is_reference = span_equal(string_span(row[KIND]), span_of(kinds[true]));
    struct variable *variable;
    struct tensor *value, *handle;

    if (!is_reference && !span_equal(string_span(row[KIND]), span_of(kinds[false])))
        return status_new(STATUS_DATA_LOSS, "its manifest has an unknown kind of variable");
    TRY(read_kept(folder, reader, string_span(row[KEY]), DT_INVALID, &value));
    TRY(resources_handle(
        folder->resources, "", string_span(row[CONTAINER]).data, string_span(row[NAME]).data,
        is_reference ? &reference_variable_type : &resource_variable_type, &handle));
    TRY(arena_adopt(folder->arena, handle));
    TRY(variable_open(folder->resources, handle, value->dtype, is_reference, &variable));

    pthread_rwlock_wrlock(&variable->lock);
    object_unref(variable->value);
    variable->value = object_ref(value);
    pthread_rwlock_unlock(&variable->lock);
    object_unref(variable);
    folder->summary.variables++;
    folder->summary.bytes += tensor_footprint(value);
    return NULL;
}

static struct status *load(struct folder *folder)
{
    struct checkpoint_reader *reader;
    struct tensor *table;
    size_t files;

    TRY(count_files(folder, "", &files));
    if (!files)
        return NULL;
    TRY(load_manifest(folder, &table));
    TRY(open_kept(folder, "/variables", &reader));
    for (int64_t i = 0; i < table->count; i += COLUMNS)
        TRY(load_variable(folder, reader, tensor_element(table, i)));
    return NULL;
}

static struct status *retire(struct folder *folder)
{
    size_t files;

    TRY(count_files(folder, "", &files));
    if (!files)
        return NULL;
    TRY(empty_neighbour(folder, ".loaded"));
    return move(folder, "", ".loaded", 0);
}

static struct status *find_folder(struct folder *folder, const char *path)
{
    TRY(arena_new(&folder->arena));
    TRY(storage_new((const char *[]){"/"}, 1, "this task", &folder->storage));
    TRY(arena_adopt(folder->arena, folder->storage));
    return storage_find(folder->storage, span_of(path), PLACE_FOLLOW | PLACE_MAKE_FOLDERS,
                        &folder->place);
}

static struct status *with_folder(struct status *(*work)(struct folder *folder), const char *path,
                                  struct resources *resources, struct snapshot_summary *summary)
{
    struct folder folder = {.resources = resources, .place.folder = -1};
    struct status *status = find_folder(&folder, path);

    if (!status)
        status = work(&folder);
    if (!status && summary)
        *summary = folder.summary;
    place_done(&folder.place);
    object_unref(folder.arena);
    return status;
}

struct status *snapshot_store(struct resources *resources, const char *folder,
                              struct snapshot_summary *summary)
{
    return status_prefix(with_folder(store, folder, resources, summary),
                         "cannot write the snapshot %s: ", folder);
}

struct status *snapshot_load(struct resources *resources, const char *folder,
                             struct snapshot_summary *summary)
{
    return status_prefix(with_folder(load, folder, resources, summary),
                         "cannot load the snapshot %s; to start without it, move "
                         "it away: ",
                         folder);
}

struct status *snapshot_retire(const char *folder)
{
    return status_prefix(with_folder(retire, folder, NULL, NULL),
                         "cannot retire the snapshot %s: ", folder);
}
