/* protobuf-c, made safe for bytes from outside. Any thread may call these. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/wire.h"

#define MESSAGE_MAX_DEPTH 100

/* Unpacks into `arena` and stores the message's address at `message`. Refuses what protobuf-c
 * would mishandle: nesting that overflows its stack, and strings with NUL or invalid UTF-8.
 * Absent strings are "", absent submessages NULL, and a map may hold a key twice: the last wins. */
MUST_USE struct status *message_decode(struct arena *arena,
                                       const ProtobufCMessageDescriptor *descriptor,
                                       struct wire_reader bytes, void *message);

/* Appends the message's fields. */
void message_encode(struct wire_writer *writer, const void *message);

/* Appends the message as one field of an enclosing message. */
void message_encode_field(struct wire_writer *writer, uint32_t number, const void *message);

/* Stores the address of a deep copy in `arena` at `copy`. */
MUST_USE struct status *message_copy(struct arena *arena, const void *message, void *copy);

/* An initialised, empty message in `arena`, or NULL. */
void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor);

static inline struct span span_of_bytes(ProtobufCBinaryData bytes)
{
    return (struct span){(const char *)bytes.data, bytes.len};
}

static inline ProtobufCBinaryData bytes_of_span(struct span span)
{
    return (ProtobufCBinaryData){.len = span.size, .data = (uint8_t *)span.data};
}
