#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/stored.h"

/* A checkpoint may have thousands of data files. So many may stay open for deferred tensors. */
#define SHARDS_KEPT 64

struct checkpoint_reader {
    struct object object;
    const struct storage *storage;
    const struct cancellation *cancellation;
    struct string *prefix;
    struct index index;

    /* The place after the kept ones is used over and over. */
    struct {
        uint64_t number;
        struct shard *shard;
    } open[SHARDS_KEPT + 1];
};

static void reader_destroy(void *self)
{
    struct checkpoint_reader *reader = self;

    for (size_t i = 0; i < ARRAY_SIZE(reader->open); i++)
        object_unref(reader->open[i].shard);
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
    *new = (struct checkpoint_reader){.storage = storage, .cancellation = cancellation};
    object_init(&new->object, reader_destroy);
    if ((status = string_new(prefix, &new->prefix)) || (status = arena_new(&new->index.arena)) ||
        (status = index_load(&new->index, storage, prefix)))
        object_unref(new);
    else
        *reader = new;
    return status;
}

/* Lends the data file that holds the entry's elements. */
static struct status *reach(struct checkpoint_reader *reader, const struct entry *entry,
                            const struct shard **shard)
{
    size_t at = 0;

    while (at < SHARDS_KEPT && reader->open[at].shard && reader->open[at].number != entry->shard)
        at++;
    if (!reader->open[at].shard || reader->open[at].number != entry->shard) {
        struct shard *opened;
        struct span path;
        struct file file;

        TRY(index_data_path(&reader->index, string_span(reader->prefix), entry->shard, &path));
        TRY(file_open(reader->storage, path, &file));
        TRY(shard_new(&file, &opened));
        object_unref(reader->open[at].shard);
        reader->open[at].number = entry->shard;
        reader->open[at].shard = opened;
    }
    *shard = reader->open[at].shard;
    return stream_check(&(*shard)->file, entry);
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
    struct buffer key = {0};

    slice_key(&key, name, slice);

    const struct record *record = index_find(index, buffer_span(&key));
    struct status *status = buffer_status(&key);
    buffer_done(&key);
    TRY(status);
    return record ? index_entry(index, record, entry) : data_loss("the index lacks a slice of it");
}

/* What is wanted of one name. */
struct reading {
    struct checkpoint_reader *reader;
    struct span name;
    struct entry entry;
    struct slice whole;
    const struct slice *wanted;
    size_t piece_count, stored_bytes;
    bool may_defer;
    struct tensor *tensor;
};

typedef struct status *piece_fn(struct reading *reading, const struct shard *shard,
                                const struct entry *entry, const struct slice *source);

/* Visits the entries that hold some of what is wanted. */
static struct status *each_piece(struct reading *reading, piece_fn *visit)
{
    const struct entry *entry = &reading->entry;
    struct wire_reader rest = wire_reader_of(entry->encoded);
    const struct shard *shard;
    struct entry part = {0};

    if (!entry->is_partitioned) {
        TRY(reach(reading->reader, entry, &shard));
        return visit(reading, shard, entry, &reading->whole);
    }
    for (struct slice stored, common; entry_next_slice(entry, &rest, &stored);) {
        if (!slice_intersect(&stored, reading->wanted, &common))
            continue;
        TRY(find_slice(&reading->reader->index, reading->name, &stored, &part));
        if (part.is_partitioned || part.dtype != entry->dtype ||
            !shape_equal(&part.shape, &stored.shape))
            return data_loss("the index contradicts itself about a slice of it");
        TRY(reach(reading->reader, &part, &shard));
        TRY(visit(reading, shard, &part, &stored));
    }
    return NULL;
}

static struct status *count_piece(struct reading *reading, const struct shard *shard,
                                  const struct entry *entry, UNUSED const struct slice *source)
{
    reading->piece_count++;
    reading->stored_bytes += entry->size;
    reading->may_defer &= shard != reading->reader->open[SHARDS_KEPT].shard;
    return NULL;
}

static struct status *read_piece(struct reading *reading, const struct shard *shard,
                                 const struct entry *entry, const struct slice *source)
{
    return stream_read(&shard->file, entry, source, reading->wanted, reading->reader->cancellation,
                       reading->tensor);
}

static struct status *note_piece(struct reading *reading, const struct shard *shard,
                                 const struct entry *entry, const struct slice *source)
{
    stored_add_piece(reading->tensor, shard, entry, source);
    return NULL;
}

static struct status *defer(struct reading *reading)
{
    bool is_sliced = reading->entry.is_partitioned || reading->wanted != &reading->whole;

    TRY(stored_new(reading->entry.dtype, &reading->wanted->shape,
                   is_sliced ? reading->wanted : NULL, reading->piece_count, &reading->tensor));
    TRY(each_piece(reading, note_piece));
    return stored_check(reading->tensor, reading->reader->cancellation);
}

static struct status *read_record(struct reading *reading, const struct record *record,
                                  enum dtype dtype, size_t *allowance)
{
    const struct entry *entry = &reading->entry;

    TRY(index_entry(&reading->reader->index, record, &reading->entry));
    if (dtype != DT_INVALID && dtype != entry->dtype)
        return invalid_argument("expected dtype %s does not equal original dtype %s",
                                dtype_name(dtype), dtype_name(entry->dtype));
    if (reading->wanted && !shape_equal(&reading->wanted->whole, &entry->shape))
        return invalid_argument("shape %s in shape_and_slice does not match the shape stored in "
                                "checkpoint: %s",
                                SHAPE_STRING(&reading->wanted->whole), SHAPE_STRING(&entry->shape));
    slice_of_whole(&entry->shape, &reading->whole);
    if (!reading->wanted)
        reading->wanted = &reading->whole;
    if (entry->is_partitioned)
        TRY(check_coverage(entry, reading->wanted));

    reading->may_defer = entry->dtype != DT_VARIANT;
    TRY(each_piece(reading, count_piece));
    if (reading->may_defer && reading->stored_bytes >= MAX(*allowance, DEFERRED_MIN_BYTES))
        return defer(reading);
    *allowance -= MIN(reading->stored_bytes, *allowance);
    TRY(tensor_new(entry->dtype, &reading->wanted->shape, &reading->tensor));
    return each_piece(reading, read_piece);
}

bool checkpoint_has(const struct checkpoint_reader *reader, struct span name)
{
    return index_find(&reader->index, name);
}

struct status *checkpoint_read_or_defer(struct checkpoint_reader *reader, struct span name,
                                        const struct slice *slice, enum dtype dtype,
                                        size_t *allowance, struct tensor **tensor)
{
    const struct record *record = index_find(&reader->index, name);
    struct reading reading = {.reader = reader, .name = name, .wanted = slice};
    struct span prefix = string_span(reader->prefix);

    if (!record)
        return not_found("Key %.*s not found in checkpoint %.*s", SPAN_ARGS(name),
                         SPAN_ARGS(prefix));

    struct status *status = read_record(&reading, record, dtype, allowance);
    if (status)
        object_unref(reading.tensor);
    else
        *tensor = reading.tensor;
    return status_prefix(status, "cannot restore %.*s from %.*s: ", SPAN_ARGS(name),
                         SPAN_ARGS(prefix));
}

struct status *checkpoint_read(struct checkpoint_reader *reader, struct span name,
                               const struct slice *slice, enum dtype dtype, struct tensor **tensor)
{
    return checkpoint_read_or_defer(reader, name, slice, dtype, &(size_t){SIZE_MAX}, tensor);
}
