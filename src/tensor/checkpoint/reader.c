#include "base/memory.h"
#include "tensor/checkpoint/checkpoint.h"
#include "tensor/checkpoint/stream.h"

#define NO_SHARD UINT64_MAX

struct checkpoint_reader {
    struct object object;
    const struct storage *storage;
    const struct cancellation *cancellation;
    struct string *prefix;
    struct index index;
    uint64_t open_shard; /* only one, since a checkpoint may have thousands */
    struct file data;
};

static void close_shard(struct checkpoint_reader *reader)
{
    if (reader->open_shard != NO_SHARD)
        file_done(&reader->data);
    reader->open_shard = NO_SHARD;
}

static void reader_destroy(void *self)
{
    struct checkpoint_reader *reader = self;

    close_shard(reader);
    index_done(&reader->index);
    object_unref(reader->index.arena);
    object_unref(reader->prefix);
    mem_free(reader);
}

struct status *checkpoint_open(const struct storage *storage, struct span prefix,
                               const struct cancellation *cancellation,
                               struct checkpoint_reader **reader)
{
    struct checkpoint_reader *new = mem_alloc(sizeof *new);
    struct status *status;

    if (!new)
        return status_no_memory();
    *new = (struct checkpoint_reader){
        .storage = storage, .cancellation = cancellation, .open_shard = NO_SHARD};
    object_init(&new->object, reader_destroy);
    if ((status = string_new(prefix, &new->prefix)) || (status = arena_new(&new->index.arena)) ||
        (status = index_load(&new->index, storage, prefix)))
        object_unref(new);
    else
        *reader = new;
    return status;
}

/* Opens the data file that holds the entry's elements. */
static struct status *reach(struct checkpoint_reader *reader, const struct entry *entry)
{
    struct span path;

    if (reader->open_shard != entry->shard) {
        close_shard(reader);
        TRY(index_data_path(&reader->index, string_span(reader->prefix), entry->shard, &path));
        TRY(file_open(reader->storage, path, &reader->data));
        reader->open_shard = entry->shard;
    }
    return stream_check(&reader->data, entry);
}

static struct status *check_coverage(const struct entry *entry, const struct slice *wanted)
{
    struct wire_reader rest = wire_reader_of(entry->encoded);
    uint64_t weight = 0;

    for (struct slice stored, common; entry_next_slice(entry, &rest, &stored);)
        if (slice_intersect(&stored, wanted, &common))
            weight += slice_weight(&common);
    if (weight != slice_weight(wanted))
        return invalid_argument("the checkpoint does not have sufficient slices of it, or has some "
                                "that overlap");
    return NULL;
}

static struct status *find_slice(const struct index *index, struct span name,
                                 const struct slice *slice, struct entry *entry)
{
    struct text key = {0};

    slice_key(&key, name, slice);

    const struct record *record = index_find(index, text_span(&key));
    struct status *status = text_status(&key);
    text_done(&key);
    TRY(status);
    return record ? index_entry(index, record, entry) : data_loss("the index lacks a slice of it");
}

static struct status *read_slices(struct checkpoint_reader *reader, struct span name,
                                  const struct entry *entry, const struct slice *wanted,
                                  struct tensor *tensor)
{
    struct wire_reader rest = wire_reader_of(entry->encoded);
    struct entry part = {0};

    for (struct slice stored, common; entry_next_slice(entry, &rest, &stored);) {
        if (!slice_intersect(&stored, wanted, &common))
            continue;
        TRY(find_slice(&reader->index, name, &stored, &part));
        if (part.is_partitioned || part.dtype != entry->dtype ||
            !shape_equal(&part.shape, &stored.shape))
            return data_loss("the index contradicts itself about a slice of it");
        TRY(reach(reader, &part));
        TRY(stream_read(&reader->data, &part, &stored, wanted, reader->cancellation, tensor));
    }
    return NULL;
}

static struct status *read_record(struct checkpoint_reader *reader, const struct record *record,
                                  const struct slice *slice, enum dtype dtype,
                                  struct tensor **tensor)
{
    struct entry entry;
    struct slice whole;
    struct tensor *new;

    TRY(index_entry(&reader->index, record, &entry));
    if (dtype != DT_INVALID && dtype != entry.dtype)
        return invalid_argument("expected dtype %s does not equal original dtype %s",
                                dtype_name(dtype), dtype_name(entry.dtype));
    if (slice && !shape_equal(&slice->whole, &entry.shape))
        return invalid_argument("shape %s in shape_and_slice does not match the shape stored in "
                                "checkpoint: %s",
                                SHAPE_STRING(&slice->whole), SHAPE_STRING(&entry.shape));
    slice_of_whole(&entry.shape, &whole);

    const struct slice *wanted = slice ? slice : &whole;
    TRY(entry.is_partitioned ? check_coverage(&entry, wanted) : reach(reader, &entry));
    TRY(tensor_new(entry.dtype, &wanted->shape, &new));

    struct status *status =
        entry.is_partitioned
            ? read_slices(reader, record->key, &entry, wanted, new)
            : stream_read(&reader->data, &entry, &whole, wanted, reader->cancellation, new);
    if (status)
        object_unref(new);
    else
        *tensor = new;
    return status;
}

struct status *checkpoint_read(struct checkpoint_reader *reader, struct span name,
                               const struct slice *slice, enum dtype dtype, struct tensor **tensor)
{
    const struct record *record = index_find(&reader->index, name);
    struct span prefix = string_span(reader->prefix);

    if (!record)
        return not_found("Key %.*s not found in checkpoint %.*s", SPAN_ARGS(name),
                         SPAN_ARGS(prefix));
    return status_prefix(read_record(reader, record, slice, dtype, tensor),
                         "cannot restore %.*s from %.*s: ", SPAN_ARGS(name), SPAN_ARGS(prefix));
}
