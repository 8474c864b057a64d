#include "resource/image_internal.h"
#include "tensor/codec.h"

struct written {
    struct map_entry entry;
    const void *object;
    uint64_t number;
};

const struct image_scope *image_writer_scope(const struct image_writer *writer)
{
    return &writer->scope;
}

bool image_writer_shares_memory(const struct image_writer *writer)
{
    return writer->sink->shares_memory;
}

bool image_check(struct image_writer *writer, struct status *status)
{
    if (writer->failure)
        object_unref(status);
    else
        writer->failure = status;
    return !status;
}

void image_note_gap(struct image_writer *writer, struct status *reason)
{
    struct status **gap = &writer->scope.summary->gap;

    if (*gap && ((*gap)->code != STATUS_UNAVAILABLE || reason->code == STATUS_UNAVAILABLE)) {
        object_unref(reason);
        return;
    }
    object_unref(*gap);
    *gap = reason;
}

/* Values */

void image_put_number(struct image_writer *writer, uint64_t number)
{
    wire_write_varint_field(writer->values, IMAGE_NUMBER, number);
}

void image_attach_bytes(struct image_writer *writer, struct span bytes, const void *owner)
{
    wire_write_header(writer->values, IMAGE_BYTES, bytes.size);
    wire_attach(writer->values, bytes, owner);
}

void image_put_bytes(struct image_writer *writer, struct span bytes)
{
    wire_write_bytes_field(writer->values, IMAGE_BYTES, bytes);
}

void image_put_encoded(struct image_writer *writer, struct wire_writer *bytes)
{
    wire_write_nested(writer->values, IMAGE_BYTES, bytes);
}

void image_put_string(struct image_writer *writer, const char *string)
{
    image_put_bytes(writer, span_of(string));
}

void image_put_shape(struct image_writer *writer, const struct shape *shape)
{
    shape_encode(writer->values, IMAGE_BYTES, shape);
}

void image_put_message(struct image_writer *writer, const void *message)
{
    message_encode_field(writer->values, IMAGE_BYTES, message);
}

void image_put_status(struct image_writer *writer, const struct status *status)
{
    image_put_number(writer, status_code(status));
    image_put_string(writer, status ? status->message : "");
}

/* Lists */

/* Appends to `outer` a field with `kind`, if there is one, and the values that `save` puts. */
static void put_nested(struct image_writer *writer, struct wire_writer *outer, uint32_t field,
                       const char *kind, image_save_fn *save, const void *object)
{
    struct wire_writer values = {0}, *interrupted = writer->values;

    if (writer->failure)
        return;
    writer->values = &values;
    if (kind)
        image_put_string(writer, kind);
    save(writer, (void *)object);
    writer->values = interrupted;
    wire_write_nested(outer, field, &values);
    image_check(writer, wire_writer_status(outer));
}

void image_put_item(struct image_writer *writer, image_save_fn *save, const void *item)
{
    put_nested(writer, writer->values, IMAGE_ITEM, NULL, save, item);
}

void image_end_list(struct image_writer *writer)
{
    wire_write_varint_field(writer->values, IMAGE_LIST_END, 0);
}

void image_put_catalog(struct image_writer *writer, struct catalog *catalog, image_save_fn *save)
{
    struct catalog_entry *entries;
    size_t count = 0;

    image_check(writer, catalog_list_entries(catalog, writer->scope.arena, &entries, &count));
    for (size_t i = 0; i < count; i++)
        image_put_item(writer, save, &entries[i]);
    image_end_list(writer);
}

/* Records */

/* The object is held, so that no other can get its address. */
static struct status *remember(struct image_writer *writer, const void *object)
{
    struct written *written;

    ARENA_TRY(writer->scope.arena, written, 1);
    TRY(arena_adopt(writer->scope.arena, object_ref(object)));
    *written = (struct written){.object = object, .number = ++writer->record_count};
    return map_insert(&writer->written, &written->entry, &written->object, sizeof object);
}

static uint64_t number_of(struct image_writer *writer, const struct image_type *type,
                          const void *object)
{
    const struct written *written =
        MAP_FIND(&writer->written, &object, sizeof object, struct written, entry);

    if (written)
        return written->number;
    put_nested(writer, writer->image, IMAGE_RECORD, type->kind, type->save, object);
    image_check(writer, remember(writer, object));
    return writer->record_count;
}

void image_put_object(struct image_writer *writer, const struct image_type *type,
                      const void *object)
{
    uint64_t number = object && !writer->failure ? number_of(writer, type, object) : 0;

    wire_write_varint_field(writer->values, IMAGE_OBJECT, number);
}

struct status *image_records_write(struct image_scope scope, struct image_sink *sink,
                                   image_save_fn *save, struct wire_writer *image)
{
    struct image_writer writer = {scope, sink, image};

    TRY(arena_new(&writer.scope.arena));
    put_nested(&writer, image, IMAGE_RECORD, "task", save, scope.task);
    map_clear(&writer.written);
    object_unref(writer.scope.arena);
    return writer.failure;
}
