/* Protobuf's wire format by hand, for the messages that carry tensors: their bytes are read
 * straight from gRPC's buffers, and written by pointing at them. Nothing here takes locks. */
#pragma once

#include "base/buffer.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

/* The largest message that protobuf and gRPC can carry. */
#define WIRE_MESSAGE_MAX ((size_t)INT32_MAX)

/* A position in borrowed bytes that may lie in several pieces. Copy it to read twice. */
struct wire_reader {
    struct span current;
    const struct span *following;
    size_t left;
};

struct wire_field {
    uint32_t number;
    enum wire_type type;
    uint64_t value;           /* of the numeric types */
    struct wire_reader bytes; /* of WIRE_BYTES; otherwise the encoded value */
};

static inline struct wire_reader wire_reader_of(struct span bytes)
{
    return (struct wire_reader){.current = bytes, .left = bytes.size};
}

/* What is left of a reader whose bytes lie in one piece. */
static inline struct span wire_span(struct wire_reader reader)
{
    return (struct span){reader.current.data, reader.left};
}

/* `pieces` must outlive the reader. */
struct wire_reader wire_reader_of_pieces(const struct span *pieces, size_t count);

/* These return false if the bytes run out or are malformed. A NULL destination skips. */
MUST_USE bool wire_read(struct wire_reader *reader, void *destination, size_t size);
MUST_USE bool wire_read_varint(struct wire_reader *reader, uint64_t *value);
MUST_USE bool wire_read_field(struct wire_reader *reader, struct wire_field *field);

/* Takes the next bytes that lie together. They are empty only at the end. */
struct span wire_take_piece(struct wire_reader *reader);

/* The last occurrence of a field, as far as the message can be read; all zero if there is none. */
struct wire_field wire_last_field(struct wire_reader message, uint32_t number);

/* The failure that another task has described. A code that is no failure's becomes UNKNOWN. */
NEVER_NULL MUST_USE struct status *status_from_peer(uint64_t code, struct wire_reader message);

static inline bool wire_field_is(const struct wire_field *field, uint32_t number,
                                 enum wire_type type)
{
    return field->number == number && field->type == type;
}

/* Bytes that a message includes without holding a copy. */
struct wire_attachment {
    size_t offset; /* where among the writer's own bytes they belong */
    struct span bytes;
    const void *owner; /* a reference to the counted object that keeps them alive */
};

/* A message being built. Starts zeroed. As with `struct buffer`, a failure is kept for the end. */
struct wire_writer {
    struct buffer own;
    struct buffer attachments; /* an array of struct wire_attachment */
    size_t attached_size;
};

void wire_write(struct wire_writer *writer, const void *data, size_t size);
void wire_write_varint(struct wire_writer *writer, uint64_t value);
void wire_write_varint_field(struct wire_writer *writer, uint32_t number, uint64_t value);
void wire_write_bytes_field(struct wire_writer *writer, uint32_t number, struct span bytes);

/* Starts a WIRE_BYTES field. The caller goes on to write exactly `size` bytes. */
void wire_write_header(struct wire_writer *writer, uint32_t number, size_t size);

/* Adds `bytes` by reference, and keeps `owner` alive for as long. A few bytes are just copied. */
void wire_attach(struct wire_writer *writer, struct span bytes, const void *owner);

/* Adds all of `inner` to `writer`, attachments by reference. */
void wire_write_all(struct wire_writer *writer, const struct wire_writer *inner);

/* Adds all of `inner` as a field, and empties it. */
void wire_write_nested(struct wire_writer *writer, uint32_t number, struct wire_writer *inner);

/* Makes the writer fail with `failure`, which is consumed and may be NULL. */
void wire_writer_fail(struct wire_writer *writer, struct status *failure);

/* Calls `visit` on each piece in order. `owner` is NULL for the writer's own bytes. */
void wire_writer_each(const struct wire_writer *writer,
                      void (*visit)(void *context, struct span bytes, const void *owner),
                      void *context);

/* Appends a copy of the whole message to `flat`. */
void wire_writer_flatten(const struct wire_writer *writer, struct buffer *flat);

size_t wire_writer_size(const struct wire_writer *writer);
MUST_USE struct status *wire_writer_status(const struct wire_writer *writer);
void wire_writer_done(struct wire_writer *writer);

static inline size_t wire_varint_size(uint64_t value)
{
    return value < 0x80 ? 1 : (size_t)(63 - __builtin_clzll(value)) / 7 + 1;
}

/* The size of a whole WIRE_BYTES field with `size` bytes of payload. */
static inline size_t wire_field_size(uint32_t number, size_t size)
{
    return wire_varint_size((uint64_t)number << 3) + wire_varint_size(size) + size;
}
