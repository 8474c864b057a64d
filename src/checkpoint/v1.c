#include "checkpoint/v1.h"

#include <stdlib.h>

#include "checkpoint/records.h"
#include "storage/draft.h"
#include "tensor/codec.h"

/* Every record is a SavedTensorSlices. That under the empty key has the list. */
enum {
    RECORD_LIST = 1,
    RECORD_SLICE = 2,

    LIST_TENSOR = 1,
    LIST_VERSIONS = 2,
    VERSION_PRODUCER = 1,

    TENSOR_NAME = 1,
    TENSOR_SHAPE = 2,
    TENSOR_DTYPE = 3,
    TENSOR_SLICE = 4,

    SLICE_NAME = 1,
    SLICE_EXTENT = 2,
    SLICE_ELEMENTS = 3, /* a TensorProto that has neither a dtype nor a shape */

    ELEMENTS_DTYPE = 1,
    ELEMENTS_SHAPE = 2
};

/* A tensor in the list of one file. */
struct listed {
    struct span name, encoded;
    const char *path;
};

struct v1_checkpoint {
    const struct storage *storage;
    struct listed *listed;
    size_t count;
};

/* The last field of this number in a message that is all in one piece; empty if there is none. */
static struct wire_field field_in(struct span message, uint32_t number, enum wire_type type)
{
    struct wire_field field, found = {.bytes = wire_reader_of(span_of(""))};

    for (struct wire_reader rest = wire_reader_of(message); wire_read_field(&rest, &field);)
        if (wire_field_is(&field, number, type))
            found = field;
    return found;
}

static struct span bytes_in(struct span message, uint32_t number)
{
    return wire_span(field_in(message, number, WIRE_BYTES).bytes);
}

/* Reading */

static struct status *find_record(const struct storage *storage, const char *path, struct span key,
                                  struct arena *arena, struct span *record)
{
    struct file file;

    TRY(file_open(storage, span_of(path), &file));
    struct status *status = place_blame(&file.place, records_find(&file, key, arena, record));
    file_done(&file);
    return status;
}

static struct status *read_list(struct arena *arena, const struct storage *storage,
                                const char *path, struct buffer *listed)
{
    struct wire_field field;
    struct span record;

    TRY(find_record(storage, path, span_of(""), arena, &record));
    for (struct wire_reader rest = wire_reader_of(bytes_in(record, RECORD_LIST)); rest.left;) {
        if (!wire_read_field(&rest, &field))
            return data_loss("the list of tensors in %s is malformed", path);

        struct span encoded = wire_span(field.bytes);
        if (wire_field_is(&field, LIST_TENSOR, WIRE_BYTES))
            buffer_append(listed, &(struct listed){bytes_in(encoded, TENSOR_NAME), encoded, path},
                          sizeof(struct listed));
    }
    return NULL;
}

struct status *v1_open(struct arena *arena, const struct storage *storage, const char *const *paths,
                       size_t count, struct v1_checkpoint **checkpoint)
{
    struct buffer listed = {0};
    struct status *status = NULL;

    ARENA_TRY(arena, *checkpoint, 1);
    (*checkpoint)->storage = storage;
    for (size_t i = 0; i < count && !status; i++)
        status = read_list(arena, storage, paths[i], &listed);
    if (!status)
        return arena_take_array(arena, &listed, sizeof(struct listed), &(*checkpoint)->listed,
                                &(*checkpoint)->count);
    buffer_done(&listed);
    return status;
}

struct reading {
    const struct v1_checkpoint *checkpoint;
    struct span name;
    enum dtype dtype;
    struct slice wanted;
    uint64_t weight;       /* of what the slices so far cover */
    struct tensor *tensor; /* NULL while the cover is only being checked */
};

static struct status *decode_slice(const struct reading *reading, struct span record,
                                   const struct slice *slice, struct tensor **elements)
{
    struct wire_writer header = {0};

    wire_write_varint_field(&header, ELEMENTS_DTYPE, reading->dtype);
    shape_encode(&header, ELEMENTS_SHAPE, &slice->shape);

    const struct span pieces[] = {bytes_in(bytes_in(record, RECORD_SLICE), SLICE_ELEMENTS),
                                  buffer_span(&header.own)};
    struct status *status = wire_writer_status(&header);
    if (!status && pieces[0].size < (size_t)shape_product(&slice->shape, 0, slice->shape.rank))
        status = data_loss("a slice of it has too few elements");
    if (!status)
        status = tensor_decode(wire_reader_of_pieces(pieces, ARRAY_SIZE(pieces)), elements);
    wire_writer_done(&header);
    return status;
}

static struct status *read_slice(const struct reading *reading, const char *path,
                                 const struct slice *stored, struct tensor **elements)
{
    struct buffer key = {0};
    struct arena *scratch;
    struct span record;
    struct status *status;

    TRY(arena_new(&scratch));
    slice_key(&key, reading->name, stored);
    if (!(status = buffer_status(&key)) &&
        !(status =
              find_record(reading->checkpoint->storage, path, buffer_span(&key), scratch, &record)))
        status = decode_slice(reading, record, stored, elements);
    buffer_done(&key);
    object_unref(scratch);
    return status;
}

static struct status *take_slice(struct reading *reading, const char *path,
                                 const struct slice *stored)
{
    struct tensor *elements;
    struct slice common;

    if (!slice_intersect(stored, &reading->wanted, &common))
        return NULL;
    reading->weight += slice_weight(&common);
    if (!reading->tensor)
        return NULL;
    TRY(read_slice(reading, path, stored, &elements));

    bool fits = shape_equal(&elements->shape, &stored->shape);
    for (struct slice_walk walk = slice_walk_start(stored, &reading->wanted, &common);
         fits && slice_walk_next(&walk);)
        elements_copy(reading->dtype, tensor_element(reading->tensor, walk.to),
                      tensor_element(elements, walk.from), walk.length);
    object_unref(elements);
    return fits ? NULL : data_loss("a slice of it contradicts the list");
}

static struct status *describe(const struct listed *listed, enum dtype *dtype, struct shape *shape)
{
    int64_t number = (int64_t)field_in(listed->encoded, TENSOR_DTYPE, WIRE_VARINT).value, count;

    if (!dtype_is_valid(number) || number == DT_RESOURCE || number == DT_VARIANT)
        return data_loss("it has no valid dtype");
    *dtype = (enum dtype)number;
    TRY(shape_decode(wire_reader_of(bytes_in(listed->encoded, TENSOR_SHAPE)), shape));
    return shape->rank < 0 ? data_loss("it has no shape") : shape_count(shape, &count);
}

static struct status *take_slices(struct reading *reading, const struct listed *listed)
{
    struct wire_field field;
    struct shape shape;
    struct slice stored;
    enum dtype dtype;

    TRY(describe(listed, &dtype, &shape));
    if (dtype != reading->dtype)
        return invalid_argument("Expected to restore a tensor of type %s, got a tensor of type %s",
                                dtype_name(reading->dtype), dtype_name(dtype));
    if (!shape_equal(&shape, &reading->wanted.whole))
        return invalid_argument(
            "Shape in shape_and_slice spec does not match the shape in the save file: %s, "
            "save file shape: %s",
            SHAPE_STRING(&reading->wanted.whole), SHAPE_STRING(&shape));
    for (struct wire_reader rest = wire_reader_of(listed->encoded);
         wire_read_field(&rest, &field);) {
        if (!wire_field_is(&field, TENSOR_SLICE, WIRE_BYTES))
            continue;
        if (!slice_decode(field.bytes, &shape, &stored))
            return data_loss("a slice of it is out of bounds");
        TRY(take_slice(reading, listed->path, &stored));
    }
    return NULL;
}

static struct status *take_all(struct reading *reading)
{
    for (size_t i = 0; i < reading->checkpoint->count; i++)
        if (span_equal(reading->checkpoint->listed[i].name, reading->name))
            TRY(take_slices(reading, &reading->checkpoint->listed[i]));
    return NULL;
}

static struct status *read_tensor(struct reading *reading, const struct listed *first,
                                  const struct slice *slice)
{
    struct shape whole;
    enum dtype dtype;

    TRY(describe(first, &dtype, &whole));
    slice_of_whole(&whole, &reading->wanted);
    if (slice)
        reading->wanted = *slice;
    if (reading->dtype == DT_INVALID)
        reading->dtype = dtype;
    TRY(take_all(reading));
    if (reading->weight != slice_weight(&reading->wanted))
        return invalid_argument(
            "the checkpoint does not have sufficient slices of it, or has some that overlap");
    TRY(tensor_new(reading->dtype, &reading->wanted.shape, &reading->tensor));
    return take_all(reading);
}

struct status *v1_read(const struct v1_checkpoint *checkpoint, struct span name,
                       const struct slice *slice, enum dtype dtype, struct tensor **tensor)
{
    struct reading reading = {checkpoint, name, dtype};

    for (const struct listed *listed = checkpoint->listed;
         listed < checkpoint->listed + checkpoint->count; listed++) {
        if (!span_equal(listed->name, name))
            continue;

        struct status *status = read_tensor(&reading, listed, slice);
        if (status)
            object_unref(reading.tensor);
        else
            *tensor = reading.tensor;
        return status_prefix(status, "cannot restore %.*s from %s: ", SPAN_ARGS(name),
                             listed->path);
    }
    return not_found("Tensor name \"%.*s\" not found in checkpoint files", SPAN_ARGS(name));
}

/* Writing */

static int compare_items(const void *a, const void *b)
{
    return span_compare(((const struct v1_item *)a)->name, ((const struct v1_item *)b)->name);
}

static int compare_records(const void *a, const void *b)
{
    return span_compare(((const struct record *)a)->key, ((const struct record *)b)->key);
}

/* Empties both. */
static struct status *keep_record(struct arena *arena, struct buffer *key,
                                  struct wire_writer *value, struct record *record)
{
    struct buffer flat = {0};
    struct status *status = wire_writer_status(value);

    wire_writer_flatten(value, &flat);
    wire_writer_done(value);
    if (!status &&
        !(status = arena_take_array(arena, key, 1, &record->key.data, &record->key.size)))
        status = arena_take_array(arena, &flat, 1, &record->value.data, &record->value.size);
    buffer_done(key);
    buffer_done(&flat);
    return status;
}

static struct status *encode_list(struct arena *arena, const struct v1_item *items, size_t count,
                                  struct record *record)
{
    struct wire_writer value = {0}, list = {0}, inner = {0};

    for (const struct v1_item *item = items, *first = items; item < items + count; item++) {
        if (item == first) {
            wire_write_bytes_field(&inner, TENSOR_NAME, item->name);
            shape_encode(&inner, TENSOR_SHAPE, &item->slice.whole);
            wire_write_varint_field(&inner, TENSOR_DTYPE, item->tensor->dtype);
        } else if (item->tensor->dtype != first->tensor->dtype ||
                   !shape_equal(&item->slice.whole, &first->slice.whole)) {
            wire_writer_fail(
                &list, invalid_argument("the slices of tensor %.*s disagree on its dtype or shape",
                                        SPAN_ARGS(item->name)));
        }
        slice_encode(&inner, TENSOR_SLICE, &item->slice);
        if (item + 1 == items + count || !span_equal(item[1].name, item->name)) {
            wire_write_nested(&list, LIST_TENSOR, &inner);
            first = item + 1;
        }
    }
    wire_write_varint_field(&inner, VERSION_PRODUCER, 1);
    wire_write_nested(&list, LIST_VERSIONS, &inner);
    wire_write_nested(&value, RECORD_LIST, &list);
    return keep_record(arena, &(struct buffer){0}, &value, record);
}

/* The format knows only these dtypes, and has them in a TensorProto's typed fields. */
static void encode_elements(struct wire_writer *slice, const struct tensor *tensor)
{
    static const uint8_t fields[DT_COUNT] = {
        [DT_FLOAT] = 5,  [DT_DOUBLE] = 6, [DT_INT32] = 7,       [DT_INT16] = 7,
        [DT_INT8] = 7,   [DT_UINT8] = 7,  [DT_UINT16] = 7,      [DT_QINT8] = 7,
        [DT_QUINT8] = 7, [DT_QINT32] = 7, [DT_STRING] = 8,      [DT_COMPLEX64] = 9,
        [DT_INT64] = 10, [DT_BOOL] = 11,  [DT_COMPLEX128] = 12, [DT_HALF] = 13};
    static const enum dtype twins[DT_COUNT] = {[DT_QINT8] = DT_INT8,
                                               [DT_QUINT8] = DT_UINT8,
                                               [DT_QINT32] = DT_INT32,
                                               [DT_HALF] = DT_UINT16};
    struct wire_writer elements = {0}, packed = {0};
    enum dtype dtype = tensor->dtype;

    if (!fields[dtype]) {
        wire_writer_fail(slice,
                         unimplemented("Saving data type %s not yet supported", dtype_name(dtype)));
    } else if (dtype == DT_STRING) {
        for (int64_t i = 0; i < tensor->count; i++)
            wire_write_bytes_field(&elements, fields[dtype], tensor_string(tensor, i));
    } else if (dtype_in(dtype, DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE) | DTYPES_COMPLEX)) {
        wire_write_bytes_field(&elements, fields[dtype],
                               (struct span){tensor->data, tensor_bytes(tensor)});
    } else {
        const struct tensor integers = {.dtype = twins[dtype] ? twins[dtype] : dtype,
                                        .count = tensor->count,
                                        .data = tensor->data};

        for (int64_t i = 0; i < tensor->count; i++)
            wire_write_varint(&packed, (uint64_t)tensor_integer(&integers, i));
        wire_write_nested(&elements, fields[dtype], &packed);
    }
    wire_write_nested(slice, SLICE_ELEMENTS, &elements);
}

static struct status *encode_item(struct arena *arena, const struct v1_item *item,
                                  struct record *record)
{
    struct wire_writer value = {0}, slice = {0};
    struct buffer key = {0};

    if (!shape_equal(&item->tensor->shape, &item->slice.shape))
        return invalid_argument(
            "Slice in shape_and_slice specification does not match the shape of "
            "the tensor to save: %s",
            SHAPE_STRING(&item->tensor->shape));
    slice_key(&key, item->name, &item->slice);
    wire_write_bytes_field(&slice, SLICE_NAME, item->name);
    slice_encode(&slice, SLICE_EXTENT, &item->slice);
    encode_elements(&slice, item->tensor);
    wire_write_nested(&value, RECORD_SLICE, &slice);
    return keep_record(arena, &key, &value, record);
}

static struct status *encode_file(struct arena *arena, struct v1_item *items, size_t count,
                                  struct wire_writer *file)
{
    struct record *records;

    ARENA_TRY(arena, records, count + 1);
    qsort(items, count, sizeof *items, compare_items);
    TRY(encode_list(arena, items, count, records));
    for (size_t i = 0; i < count; i++)
        TRY(encode_item(arena, &items[i], &records[i + 1]));
    qsort(records + 1, count, sizeof *records, compare_records);
    for (size_t i = 1; i < count; i++)
        if (span_equal(records[i].key, records[i + 1].key))
            return invalid_argument("duplicate key: a tensor is saved twice");
    records_encode(records, count + 1, file);
    return wire_writer_status(file);
}

struct status *v1_write(const struct storage *storage, struct span path, struct v1_item *items,
                        size_t count)
{
    struct wire_writer file = {0};
    struct draft *draft = NULL;
    struct arena *arena;
    struct status *status;

    TRY(arena_new(&arena));
    if (!(status = encode_file(arena, items, count, &file)) &&
        !(status = draft_new(storage, path, 0, &draft)) &&
        !(status = draft_write(draft, file.own.data, file.own.size, NULL)))
        status = draft_commit(draft);
    object_unref(draft);
    wire_writer_done(&file);
    object_unref(arena);
    return status;
}
