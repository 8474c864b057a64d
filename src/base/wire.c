#include "base/wire.h"

/* Below this, a copy is cheaper than another slice and another iovec. */
#define ATTACH_MIN (2 * KIB)

struct wire_reader wire_reader_of_pieces(const struct span *pieces, size_t count)
{
    struct wire_reader reader = {.following = pieces};

    for (size_t i = 0; i < count; i++)
        reader.left += pieces[i].size;
    if (count)
        reader.current = *reader.following++;
    return reader;
}

bool wire_read(struct wire_reader *reader, void *destination, size_t size)
{
    if (size > reader->left)
        return false;
    reader->left -= size;
    for (size_t done = 0, part; done < size; done += part) {
        while (!reader->current.size)
            reader->current = *reader->following++;
        part = MIN(size - done, reader->current.size);
        if (destination)
            memcpy((char *)destination + done, reader->current.data, part);
        reader->current.data += part;
        reader->current.size -= part;
    }
    return true;
}

struct span wire_take_piece(struct wire_reader *reader)
{
    while (reader->left && !reader->current.size)
        reader->current = *reader->following++;

    struct span piece = {reader->current.data, MIN(reader->current.size, reader->left)};
    return wire_read(reader, NULL, piece.size) ? piece : (struct span){0};
}

bool wire_read_varint(struct wire_reader *reader, uint64_t *value)
{
    uint64_t number = 0;

    for (unsigned shift = 0; shift < 64 && reader->left; shift += 7) {
        while (!reader->current.size)
            reader->current = *reader->following++;

        uint8_t byte = (uint8_t)*reader->current.data++;
        reader->current.size--;
        reader->left--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = number;
            return true;
        }
    }
    return false;
}

/* Most tags and many values are one byte. */
static inline bool read_number(struct wire_reader *reader, uint64_t *value)
{
    if (!reader->left || !reader->current.size || (uint8_t)*reader->current.data >= 0x80)
        return wire_read_varint(reader, value);
    *value = (uint8_t)*reader->current.data++;
    reader->current.size--;
    reader->left--;
    return true;
}

bool wire_read_field(struct wire_reader *reader, struct wire_field *field)
{
    uint64_t tag, size;
    bool whole = false;

    if (!read_number(reader, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7, .bytes = *reader};
    switch (field->type) {
    case WIRE_VARINT:
        whole = read_number(reader, &field->value);
        break;
    case WIRE_FIXED64:
        whole = wire_read(reader, &field->value, 8);
        break;
    case WIRE_FIXED32:
        whole = wire_read(reader, &field->value, 4);
        break;
    case WIRE_BYTES:
        whole = read_number(reader, &size);
        field->bytes = *reader;
        whole = whole && wire_read(reader, NULL, size);
        break;
    }
    field->bytes.left -= reader->left;
    return whole;
}

struct wire_field wire_last_field(struct wire_reader message, uint32_t number)
{
    struct wire_field field, last = {0};

    while (wire_read_field(&message, &field))
        if (field.number == number)
            last = field;
    return last;
}

void wire_write(struct wire_writer *writer, const void *data, size_t size)
{
    buffer_append(&writer->own, data, size);
}

static char *put_varint(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at = (char)value;
    return at + 1;
}

void wire_write_varint(struct wire_writer *writer, uint64_t value)
{
    char *at = buffer_extend(&writer->own, wire_varint_size(value));

    if (at)
        put_varint(at, value);
}

static void write_tagged(struct wire_writer *writer, uint64_t tag, uint64_t value)
{
    char *at = buffer_extend(&writer->own, wire_varint_size(tag) + wire_varint_size(value));

    if (at)
        put_varint(put_varint(at, tag), value);
}

void wire_write_varint_field(struct wire_writer *writer, uint32_t number, uint64_t value)
{
    write_tagged(writer, (uint64_t)number << 3 | WIRE_VARINT, value);
}

void wire_write_header(struct wire_writer *writer, uint32_t number, size_t size)
{
    write_tagged(writer, (uint64_t)number << 3 | WIRE_BYTES, size);
}

void wire_write_bytes_field(struct wire_writer *writer, uint32_t number, struct span bytes)
{
    wire_write_header(writer, number, bytes.size);
    wire_write(writer, bytes.data, bytes.size);
}

void wire_attach(struct wire_writer *writer, struct span bytes, const void *owner)
{
    if (bytes.size < ATTACH_MIN || !owner) {
        wire_write(writer, bytes.data, bytes.size);
        return;
    }

    void *room = buffer_extend(&writer->attachments, sizeof(struct wire_attachment));
    if (!room)
        return;
    *(struct wire_attachment *)room = (struct wire_attachment){
        .offset = writer->own.size, .bytes = bytes, .owner = object_ref(owner)};
    writer->attached_size += bytes.size;
}

static const struct wire_attachment *attachments(const struct wire_writer *writer, size_t *count)
{
    *count = writer->attachments.size / sizeof(struct wire_attachment);
    return (const void *)writer->attachments.data;
}

void wire_writer_each(const struct wire_writer *writer,
                      void (*visit)(void *context, struct span bytes, const void *owner),
                      void *context)
{
    size_t count, done = 0;
    const struct wire_attachment *attached = attachments(writer, &count);

    for (size_t i = 0; i <= count; i++) {
        size_t end = i < count ? attached[i].offset : writer->own.size;

        if (end > done)
            visit(context, (struct span){writer->own.data + done, end - done}, NULL);
        if (i < count)
            visit(context, attached[i].bytes, attached[i].owner);
        done = end;
    }
}

static void attach_piece(void *writer, struct span bytes, const void *owner)
{
    wire_attach(writer, bytes, owner);
}

void wire_write_all(struct wire_writer *writer, const struct wire_writer *inner)
{
    wire_writer_fail(writer, wire_writer_status(inner));
    wire_writer_each(inner, attach_piece, writer);
}

void wire_write_nested(struct wire_writer *writer, uint32_t number, struct wire_writer *inner)
{
    wire_write_header(writer, number, wire_writer_size(inner));
    wire_write_all(writer, inner);
    wire_writer_done(inner);
}

static void copy_piece(void *flat, struct span bytes, UNUSED const void *owner)
{
    buffer_append(flat, bytes.data, bytes.size);
}

void wire_writer_flatten(const struct wire_writer *writer, struct buffer *flat)
{
    if (!flat->failure)
        flat->failure = wire_writer_status(writer);
    wire_writer_each(writer, copy_piece, flat);
}

void wire_writer_fail(struct wire_writer *writer, struct status *failure)
{
    if (writer->own.failure)
        object_unref(failure);
    else
        writer->own.failure = failure;
}

size_t wire_writer_size(const struct wire_writer *writer)
{
    return writer->own.size + writer->attached_size;
}

struct status *wire_writer_status(const struct wire_writer *writer)
{
    TRY(buffer_status(&writer->own));
    return buffer_status(&writer->attachments);
}

void wire_writer_done(struct wire_writer *writer)
{
    size_t count;
    const struct wire_attachment *attached = attachments(writer, &count);

    for (size_t i = 0; i < count; i++)
        object_unref(attached[i].owner);
    buffer_done(&writer->own);
    buffer_done(&writer->attachments);
    writer->attached_size = 0;
}

struct status *status_from_peer(uint64_t code, struct wire_reader message)
{
    bool is_known = code > STATUS_OK && code < STATUS_CODE_COUNT;
    char text[STATUS_MESSAGE_MAX];
    size_t size = MIN(message.left, sizeof text);

    return status_new(is_known ? (enum status_code)code : STATUS_UNKNOWN, "%.*s",
                      wire_read(&message, text, size) ? (int)size : 0, text);
}
