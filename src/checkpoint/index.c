#include "checkpoint/index.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "storage/file.h"
#include "tensor/codec.h"

#define FORMAT_VERSION 1

/* The fields of BundleHeaderProto, which has the empty key, of its VersionDef, and of
 * BundleEntryProto. */
enum {
    HEADER_SHARD_COUNT = 1,
    HEADER_BIG_ENDIAN = 2,
    HEADER_VERSION = 3,

    VERSION_PRODUCER = 1,
    VERSION_MIN_CONSUMER = 2,

    ENTRY_DTYPE = 1,
    ENTRY_SHAPE = 2,
    ENTRY_SHARD = 3,
    ENTRY_OFFSET = 4,
    ENTRY_SIZE = 5,
    ENTRY_CHECKSUM = 6,
    ENTRY_SLICE = 7
};

void index_done(struct index *index)
{
    buffer_done(&index->records);
}

static struct status *join(struct arena *arena, struct span a, struct span b, struct span *joined)
{
    char *bytes;

    ARENA_TRY(arena, bytes, a.size + b.size);
    memcpy(bytes, a.data, a.size);
    memcpy(bytes + a.size, b.data, b.size);
    *joined = (struct span){bytes, a.size + b.size};
    return NULL;
}

struct status *index_path(struct arena *arena, struct span prefix, struct span *path)
{
    return join(arena, prefix, span_of(".index"), path);
}

struct status *index_data_path(const struct index *index, struct span prefix, uint64_t shard,
                               struct span *path)
{
    char suffix[64];

    snprintf(suffix, sizeof suffix, ".data-%05" PRIu64 "-of-%05" PRIu64, shard, index->shard_count);
    return join(index->arena, prefix, span_of(suffix), path);
}

static int compare_keys(const void *a, const void *b)
{
    return span_compare(((const struct record *)a)->key, ((const struct record *)b)->key);
}

/* Reading */

static bool needs_newer_reader(struct wire_reader version)
{
    struct wire_field field;

    while (wire_read_field(&version, &field))
        if (wire_field_is(&field, VERSION_MIN_CONSUMER, WIRE_VARINT))
            return (int32_t)field.value > FORMAT_VERSION;
    return false;
}

/* Takes the header out of the records. */
static struct status *take_header(struct index *index)
{
    struct record *records = index_records(index);
    struct wire_field field;

    if (!index_count(index) || records[0].key.size)
        return data_loss("it has no header");
    for (struct wire_reader header = wire_reader_of(records[0].value); header.left;) {
        if (!wire_read_field(&header, &field))
            return data_loss("its header is malformed");
        if (wire_field_is(&field, HEADER_SHARD_COUNT, WIRE_VARINT))
            index->shard_count = field.value;
        if (wire_field_is(&field, HEADER_BIG_ENDIAN, WIRE_VARINT) && field.value)
            return unimplemented("it was written on a big-endian machine");
        if (wire_field_is(&field, HEADER_VERSION, WIRE_BYTES) && needs_newer_reader(field.bytes))
            return invalid_argument("its format is newer than version %d", FORMAT_VERSION);
    }
    if (index->shard_count > INT32_MAX)
        return data_loss("it has too many shards");
    index->records.size -= sizeof *records;
    memmove(records, records + 1, index->records.size);
    return NULL;
}

static struct status *read_index(struct index *index, const struct file *file)
{
    char *bytes = arena_reserve(index->arena, file->size);

    if (!bytes)
        return place_blame(&file->place, arena_failure(index->arena));
    TRY(file_read(file, 0, bytes, file->size));

    struct status *status =
        records_decode((struct span){bytes, file->size}, index->arena, &index->records);
    return place_blame(&file->place, status ? status : take_header(index));
}

struct status *index_load(struct index *index, const struct storage *storage, struct span prefix)
{
    struct span path;
    struct file file;

    TRY(index_path(index->arena, prefix, &path));
    TRY(file_open(storage, path, &file));

    struct status *status = read_index(index, &file);
    file_done(&file);
    return status;
}

const struct record *index_find(const struct index *index, struct span key)
{
    return bsearch(&(struct record){.key = key}, index_records(index), index_count(index),
                   sizeof(struct record), compare_keys);
}

static bool decode_shape(struct wire_reader message, struct shape *shape)
{
    int64_t count;
    struct status *status = shape_decode(message, shape);

    if (!status)
        status = shape_count(shape, &count);

    bool valid = !status;
    object_unref(status);
    return valid;
}

static bool decode_field(const struct wire_field *field, struct entry *entry)
{
    if (wire_field_is(field, ENTRY_DTYPE, WIRE_VARINT))
        entry->dtype = dtype_is_valid((int64_t)field->value) ? field->value : DT_INVALID;
    else if (wire_field_is(field, ENTRY_SHAPE, WIRE_BYTES))
        return decode_shape(field->bytes, &entry->shape);
    else if (wire_field_is(field, ENTRY_SHARD, WIRE_VARINT))
        entry->shard = field->value;
    else if (wire_field_is(field, ENTRY_OFFSET, WIRE_VARINT))
        entry->offset = field->value;
    else if (wire_field_is(field, ENTRY_SIZE, WIRE_VARINT))
        entry->size = field->value;
    else if (wire_field_is(field, ENTRY_CHECKSUM, WIRE_FIXED32))
        entry->checksum = (uint32_t)field->value;
    else if (wire_field_is(field, ENTRY_SLICE, WIRE_BYTES))
        entry->is_partitioned = true;
    return true;
}

static bool slices_are_valid(const struct entry *entry)
{
    struct wire_reader rest = wire_reader_of(entry->encoded);
    struct wire_field field;
    struct slice slice;

    while (wire_read_field(&rest, &field))
        if (wire_field_is(&field, ENTRY_SLICE, WIRE_BYTES) &&
            !slice_decode(field.bytes, &entry->shape, &slice))
            return false;
    return true;
}

struct status *index_entry(const struct index *index, const struct record *record,
                           struct entry *entry)
{
    struct wire_field field;
    bool valid = true;

    *entry = (struct entry){.encoded = record->value};
    for (struct wire_reader rest = wire_reader_of(record->value); valid && rest.left;)
        valid = wire_read_field(&rest, &field) && decode_field(&field, entry);
    if (!valid || entry->dtype == DT_INVALID || entry->dtype == DT_RESOURCE ||
        !(entry->is_partitioned ? slices_are_valid(entry) : entry->shard < index->shard_count))
        return data_loss("an entry of the index is malformed");
    return NULL;
}

bool entry_next_slice(const struct entry *entry, struct wire_reader *rest, struct slice *slice)
{
    struct wire_field field;

    while (wire_read_field(rest, &field))
        if (wire_field_is(&field, ENTRY_SLICE, WIRE_BYTES))
            return slice_decode(field.bytes, &entry->shape, slice);
    return false;
}

/* Writing */

/* Copies both, and empties `value`. */
static struct status *add_record(struct index *index, struct span key, struct wire_writer *value)
{
    struct span both = {0};
    struct status *status = wire_writer_status(value);

    if (!status)
        status = join(index->arena, key, buffer_span(&value->own), &both);
    wire_writer_done(value);
    TRY(status);

    struct record record = {{both.data, key.size}, {both.data + key.size, both.size - key.size}};
    buffer_append(&index->records, &record, sizeof record);
    return buffer_status(&index->records);
}

static void encode_type(struct wire_writer *value, enum dtype dtype, const struct shape *shape)
{
    wire_write_varint_field(value, ENTRY_DTYPE, dtype);
    shape_encode(value, ENTRY_SHAPE, shape);
}

static void encode_slices(struct wire_writer *value, const struct entry *entry)
{
    struct wire_reader rest = wire_reader_of(entry->encoded);

    for (struct slice slice; entry_next_slice(entry, &rest, &slice);)
        slice_encode(value, ENTRY_SLICE, &slice);
}

struct status *index_add(struct index *index, struct span key, const struct entry *entry)
{
    struct wire_writer value = {0};

    encode_type(&value, entry->dtype, &entry->shape);
    if (entry->is_partitioned) {
        encode_slices(&value, entry);
    } else {
        wire_write_varint_field(&value, ENTRY_SHARD, entry->shard);
        wire_write_varint_field(&value, ENTRY_OFFSET, entry->offset);
        wire_write_varint_field(&value, ENTRY_SIZE, entry->size);
        wire_write_varint(&value, ENTRY_CHECKSUM << 3 | WIRE_FIXED32);
        wire_write(&value, &entry->checksum, sizeof entry->checksum);
    }
    return add_record(index, key, &value);
}

struct status *index_add_slice(struct index *index, struct span name, enum dtype dtype,
                               const struct slice *slice)
{
    struct wire_writer value = {0};

    encode_type(&value, dtype, &slice->whole);
    slice_encode(&value, ENTRY_SLICE, slice);
    return add_record(index, name, &value);
}

static struct status *add_header(struct index *index)
{
    struct wire_writer header = {0}, version = {0};

    wire_write_varint_field(&header, HEADER_SHARD_COUNT, index->shard_count);
    wire_write_varint_field(&version, VERSION_PRODUCER, FORMAT_VERSION);
    wire_write_nested(&header, HEADER_VERSION, &version);
    return add_record(index, span_of(""), &header);
}

static struct status *gather_slices(const struct index *index, const struct record *records,
                                    size_t count, struct wire_writer *value)
{
    struct entry first, entry;

    TRY(index_entry(index, records, &first));
    encode_type(value, first.dtype, &first.shape);
    for (size_t i = 0; i < count; i++) {
        struct span key = records[i].key;

        TRY(index_entry(index, &records[i], &entry));
        span_take_until(&key, '\0'); /* the key of a slice has its name after a NUL */
        if (!entry.is_partitioned)
            return invalid_argument("duplicate key: tensor %.*s is saved twice",
                                    SPAN_ARGS(key.size ? key : records[i].key));
        if (entry.dtype != first.dtype || !shape_equal(&entry.shape, &first.shape))
            return invalid_argument("the slices of tensor %.*s disagree on its dtype or shape",
                                    SPAN_ARGS(records[i].key));
        encode_slices(value, &entry);
    }
    return wire_writer_status(value);
}

/* Gives the first of several records with one key the slices of all. */
static struct status *fold(const struct index *index, struct record *records, size_t count)
{
    struct wire_writer value = {0};
    struct status *status = gather_slices(index, records, count, &value);

    if (!status)
        status = join(index->arena, buffer_span(&value.own), span_of(""), &records->value);
    wire_writer_done(&value);
    return status;
}

static struct status *encode_index(struct index *index, struct wire_writer *file)
{
    TRY(add_header(index));

    struct record *records = index_records(index);
    size_t count = index_count(index), distinct = 0;
    qsort(records, count, sizeof *records, compare_keys);
    for (size_t i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && span_equal(records[end].key, records[i].key);)
            end++;
        if (end - i > 1)
            TRY(fold(index, &records[i], end - i));
        records[distinct++] = records[i];
    }
    records_encode(records, distinct, file);
    return wire_writer_status(file);
}

struct status *index_store(struct index *index, const struct storage *storage, struct span prefix,
                           struct draft **draft)
{
    struct wire_writer file = {0};
    struct draft *new = NULL;
    struct span path;
    struct status *status;

    TRY(index_path(index->arena, prefix, &path));
    if ((status = encode_index(index, &file)) || (status = draft_new(storage, path, 0, &new)) ||
        (status = draft_write(new, file.own.data, file.own.size, NULL)) ||
        (status = draft_finish(new)))
        object_unref(new);
    else
        *draft = new;
    wire_writer_done(&file);
    return status;
}
