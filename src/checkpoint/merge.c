#include "checkpoint/checkpoint.h"
#include "checkpoint/index.h"

struct merge {
    const struct storage *storage;
    struct span prefix;
    unsigned options;
    struct index index;
    struct buffer moves; /* an array of struct move, for the data files */
    size_t parts_found;
};

static struct status *add_part(struct merge *merge, struct span prefix, struct index *part)
{
    struct status *status = index_load(part, merge->storage, prefix);
    struct entry entry;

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
        struct move move = {0};

        TRY(index_data_path(part, prefix, shard, &move.from));
        buffer_append(&merge->moves, &move, sizeof move);
        TRY(buffer_status(&merge->moves));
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

static struct status *move_shards(const struct merge *merge, struct draft *index)
{
    struct move *moves = (void *)merge->moves.data;

    for (uint64_t shard = 0; shard < merge->index.shard_count; shard++)
        TRY(index_data_path(&merge->index, merge->prefix, shard, &moves[shard].to));
    return drafts_move(moves, merge->index.shard_count, index);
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
        file_remove(&place, merge->options & MERGE_REMOVE_FOLDERS);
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

    struct status *status = move_shards(merge, index);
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
    buffer_done(&merge.moves);
    index_done(&merge.index);
    object_unref(merge.index.arena);
    return status;
}
