/* A record is loaded when it is first referred to, so its type is the one that is expected there.
 */
#include "resource/image_internal.h"
#include "tensor/codec.h"

/* Lists inside lists, which are the deepest, take two records for each of their 32 levels. */
#define DEPTH_MAX 128

struct indexed_record {
    struct span values;
    const struct image_type *type; /* NULL until it is loaded */
    void *object;
};

const struct image_scope *image_reader_scope(const struct image_reader *reader)
{
    return &reader->scope;
}

bool image_reader_shares_memory(const struct image_reader *reader)
{
    return reader->source->shares_memory;
}

struct status *image_new_home(struct image_reader *reader, struct arena **home)
{
    TRY(arena_new(home));
    return arena_adopt(reader->scope.arena, *home);
}

struct status *image_malformed(const char *what)
{
    return status_new(STATUS_DATA_LOSS, "the image has a malformed %s", what);
}

/* Consumes `status`, which may be NULL. */
static void fail(struct image_reader *reader, struct status *status)
{
    if (reader->failure)
        object_unref(status);
    else
        reader->failure = status;
}

/* Values */

/* Zeroed at the end, and after a failure. */
static struct wire_field next_field(struct image_reader *reader)
{
    struct wire_field field = {0};

    if (reader->failure || !reader->values.left || wire_read_field(&reader->values, &field))
        return field;
    fail(reader, image_malformed("value"));
    return (struct wire_field){0};
}

static struct wire_field next_value(struct image_reader *reader, enum image_value expected,
                                    enum wire_type type)
{
    struct wire_field field = next_field(reader);

    if (wire_field_is(&field, expected, type))
        return field;
    if (field.number)
        fail(reader, image_malformed("sequence of values"));
    return (struct wire_field){0};
}

uint64_t image_get_number(struct image_reader *reader)
{
    return next_value(reader, IMAGE_NUMBER, WIRE_VARINT).value;
}

uint64_t image_get_below(struct image_reader *reader, uint64_t limit)
{
    uint64_t number = image_get_number(reader);

    if (number < limit)
        return number;
    fail(reader, image_malformed("number"));
    return 0;
}

enum dtype image_get_dtype(struct image_reader *reader)
{
    int64_t number = (int64_t)image_get_number(reader);

    if (dtype_is_valid(number))
        return (enum dtype)number;
    fail(reader, image_malformed("dtype"));
    return DT_FLOAT;
}

struct span image_get_bytes(struct image_reader *reader)
{
    struct span bytes = wire_span(next_value(reader, IMAGE_BYTES, WIRE_BYTES).bytes);

    return bytes.size ? bytes : span_of("");
}

void image_get_exactly(struct image_reader *reader, void *to, size_t size)
{
    struct span bytes = image_get_bytes(reader);

    if (bytes.size == size)
        memcpy(to, bytes.data, size);
    else
        fail(reader, image_malformed("run of bytes"));
}

const char *image_get_string(struct image_reader *reader)
{
    struct span bytes = image_get_bytes(reader);
    const char *string = NULL;

    if (memchr(bytes.data, 0, bytes.size) || !utf8_is_valid(bytes))
        fail(reader, image_malformed("string"));
    else if (!(string = arena_string(reader->scope.arena, bytes)))
        fail(reader, arena_failure(reader->scope.arena));
    return string ? string : "";
}

struct shape image_get_shape(struct image_reader *reader)
{
    struct shape shape = {0};

    fail(reader, shape_decode(wire_reader_of(image_get_bytes(reader)), &shape));
    return shape;
}

struct status *image_get_status(struct image_reader *reader)
{
    enum status_code code = image_get_below(reader, STATUS_CODE_COUNT);
    const char *message = image_get_string(reader);

    if (code == STATUS_OK)
        return NULL;

    struct status *status = status_new(code, "%s", message);
    fail(reader, arena_adopt(reader->scope.arena, status));
    return reader->failure ? reader->failure : status;
}

struct status *image_get_message(struct image_reader *reader, struct arena *arena,
                                 const ProtobufCMessageDescriptor *descriptor, void *message)
{
    struct span bytes = image_get_bytes(reader);

    TRY(object_ref(reader->failure));
    return message_decode(arena, descriptor, wire_reader_of(bytes), message);
}

/* Lists and records */

/* The reader's own failure comes first, since any other may follow from it. */
static struct status *read_nested(struct image_reader *reader, struct wire_reader values,
                                  image_load_fn *load, void *context)
{
    struct wire_reader interrupted = reader->values;

    if (reader->depth == DEPTH_MAX)
        return image_malformed("nest of records");
    reader->values = values;
    reader->depth++;
    fail(reader, load(reader, context));
    reader->depth--;
    reader->values = interrupted;
    return object_ref(reader->failure);
}

struct status *image_get_list(struct image_reader *reader, image_load_fn *load, void *context)
{
    struct wire_field field = next_field(reader);

    for (; wire_field_is(&field, IMAGE_ITEM, WIRE_BYTES); field = next_field(reader))
        TRY(read_nested(reader, field.bytes, load, context));
    if (field.number && field.number != IMAGE_LIST_END)
        return image_malformed("list");
    return object_ref(reader->failure);
}

static struct status *load_record(struct image_reader *reader, void *context)
{
    struct indexed_record *record = context;

    if (!span_equal(image_get_bytes(reader), span_of(record->type->kind)))
        return image_malformed("reference");

    struct status *status = record->type->load(reader, &record->object);
    if (status) {
        object_unref(record->object);
        return status;
    }
    return arena_adopt(reader->scope.arena, record->object);
}

struct status *image_get_optional(struct image_reader *reader, const struct image_type *type,
                                  void *object)
{
    uint64_t number = next_value(reader, IMAGE_OBJECT, WIRE_VARINT).value;
    size_t referrer = reader->current;
    struct indexed_record none = {.type = type};

    TRY(object_ref(reader->failure));
    if (number >= referrer)
        return image_malformed("reference");

    struct indexed_record *record = number ? &reader->records[number - 1] : &none;
    if (!record->type) {
        record->type = type;
        reader->current = number;
        TRY(read_nested(reader, wire_reader_of(record->values), load_record, record));
        reader->current = referrer;
    }
    if (record->type != type)
        return image_malformed("reference");
    memcpy(object, &record->object, sizeof record->object);
    return NULL;
}

struct status *image_get_object(struct image_reader *reader, const struct image_type *type,
                                void *object)
{
    void *found;

    TRY(image_get_optional(reader, type, &found));
    if (!found)
        return image_malformed("reference");
    memcpy(object, &found, sizeof found);
    return NULL;
}

struct status *image_get_own_tensor(struct image_reader *reader, enum dtype dtype,
                                    struct tensor **tensor)
{
    static const struct image_type taken;
    struct wire_reader values = reader->values;
    struct wire_field reference;

    TRY(image_get_tensor(reader, dtype, tensor));
    if (!*tensor || reader->source->shares_memory) /* where it may have moments */
        return NULL;
    if ((*tensor)->owner || !object_is_unique(*tensor) || !wire_read_field(&values, &reference))
        return image_malformed("reference");
    reader->records[reference.value - 1].type = &taken;
    return NULL;
}

static struct status *index_records(struct image_reader *reader, struct wire_reader image)
{
    struct wire_field field;

    for (struct wire_reader rest = image; rest.left; reader->current++)
        if (!wire_read_field(&rest, &field) || !wire_field_is(&field, IMAGE_RECORD, WIRE_BYTES))
            return image_malformed("record");
    if (!reader->current)
        return image_malformed("end");
    ARENA_TRY(reader->scope.arena, reader->records, reader->current);
    for (size_t i = 0; wire_read_field(&image, &field); i++)
        reader->records[i].values = wire_span(field.bytes);
    return NULL;
}

static struct status *read_records(struct image_reader *reader, struct span image,
                                   image_load_fn *load)
{
    TRY(index_records(reader, wire_reader_of(image)));
    reader->values = wire_reader_of(reader->records[reader->current - 1].values);
    if (!span_equal(image_get_bytes(reader), span_of("task")))
        return image_malformed("end");
    return read_nested(reader, reader->values, load, reader->scope.task);
}

struct status *image_records_read(struct image_scope scope, struct image_source *source,
                                  struct span image, image_load_fn *load)
{
    struct image_reader reader = {scope, source};

    TRY(arena_new(&reader.scope.arena));

    struct status *status = read_records(&reader, image, load);
    object_unref(reader.failure);
    object_unref(reader.scope.arena);
    return status;
}
