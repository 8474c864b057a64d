/* Everything that can be checked or written comes before the first rename, so that a missing part
 * or a full disk changes nothing. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/index.h"
#include "storage/file.h"

struct merge {
    const struct storage *storage;
    struct span prefix;
    unsigned options;
    struct index index;
    struct buffer shards; /* an array of struct span: where each data file is now */
    size_t parts_found;
};

/* A part that a stock task wrote has not been synced. */
static struct status *adopt_shard(struct merge *merge, struct span path)
{
    struct file file;

    TRY(file_open(merge->storage, path, &file));

    struct status *status = fsync(file.fd) < 0 ? place_failure(&file.place, "sync", errno) : NULL;
    file_done(&file);
    TRY(status);
    buffer_append(&merge->shards, &path, sizeof path);
    return buffer_status(&merge->shards);
}

static struct status *add_part(struct merge *merge, struct span prefix, struct index *part)
{
    struct status *status = index_load(part, merge->storage, prefix);
    struct entry entry;
    struct span path;

    if (status_code(status) == STATUS_NOT_FOUND) {
        struct status *missing =
            merge->options & MERGE_SKIP_MISSING
                ? NULL
                : invalid_argument("a part of the checkpoint is missing (do all tasks share the "
                                   "folder?): %s",
                                   status->message);
        object_unref(status);
        return missing;
    }
    TRY(status);
    for (uint64_t shard = 0; shard < part->shard_count; shard++) {
        TRY(index_data_path(part, prefix, shard, &path));
        TRY(adopt_shard(merge, path));
    }
    for (size_t i = 0; i < index_count(part); i++) {
        const struct record *record = &index_records(part)[i];

        TRY(status_prefix(index_entry(part, record, &entry), "%.*s: ", SPAN_ARGS(prefix)));
        entry.shard += merge->index.shard_count;
        TRY(index_add(&merge->index, record->key, &entry));
    }
    merge->index.shard_count += part->shard_count;
    merge->parts_found++;
    return NULL;
}

static struct status *move_shard(const struct merge *merge, uint64_t shard)
{
    const struct span *paths = (const void *)merge->shards.data;
    struct place from, to;
    struct span path;

    TRY(index_data_path(&merge->index, merge->prefix, shard, &path));
    TRY(storage_find(merge->storage, paths[shard], 0, &from));

    struct status *status = storage_find(merge->storage, path, 0, &to);
    if (!status && renameat(from.folder, place_name(&from), to.folder, place_name(&to)) < 0)
        status = place_failure(&from, "move", errno);
    place_done(&from);
    place_done(&to);
    return status;
}

static void remove_empty_folder(const struct storage *storage, const struct place *inner)
{
    struct span path = {inner->path, (size_t)(place_name(inner) - inner->path)};
    struct place folder;
    struct status *status = storage_find(storage, path, 0, &folder);

    if (!status)
        unlinkat(folder.folder, place_name(&folder), AT_REMOVEDIR);
    place_done(&folder);
    object_unref(status);
}

/* The merged checkpoint is whole by now, so failure here costs nothing but tidiness. */
static void remove_part(const struct merge *merge, struct span prefix, const struct place *merged)
{
    struct place place;
    struct span path;
    struct status *status;

    if ((status = index_path(merge->index.arena, prefix, &path)) ||
        (status = storage_find(merge->storage, path, 0, &place))) {
        object_unref(status);
        return;
    }
    if (!string_equal(place.path, merged->path))
        unlinkat(place.folder, place_name(&place), 0);
    if (merge->options & MERGE_REMOVE_FOLDERS)
        remove_empty_folder(merge->storage, &place);
    place_done(&place);
}

static struct status *merge_parts(struct merge *merge, const struct span *parts, size_t count)
{
    struct draft *index;

    for (size_t i = 0; i < count; i++) {
        struct index part = {.arena = merge->index.arena};
        struct status *status = add_part(merge, parts[i], &part);

        index_done(&part);
        TRY(status);
    }
    if (!merge->parts_found)
        return invalid_argument("none of the parts of checkpoint %.*s exists",
                                SPAN_ARGS(merge->prefix));
    TRY(index_store(&merge->index, merge->storage, merge->prefix, &index));

    struct status *status = NULL;
    for (uint64_t shard = 0; shard < merge->index.shard_count && !status; shard++)
        status = move_shard(merge, shard);
    if (!status)
        status = drafts_publish(&index, 1);
    for (size_t i = 0; i < count && !status; i++)
        remove_part(merge, parts[i], draft_place(index));
    object_unref(index);
    return status;
}

struct status *checkpoint_merge(const struct storage *storage, const struct span *parts,
                                size_t count, struct span prefix, unsigned options)
{
    struct merge merge = {.storage = storage, .prefix = prefix, .options = options};

    TRY(arena_new(&merge.index.arena));

    struct status *status = merge_parts(&merge, parts, count);
    buffer_done(&merge.shards);
    index_done(&merge.index);
    object_unref(merge.index.arena);
    return status;
}
