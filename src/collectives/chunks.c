#include "collectives/chunks.h"

#include <assert.h>
#include <inttypes.h>

#include "base/clock.h"
#include "graph/names.h"

#define PIECES_TYPE "type.googleapis.com/tensorflow.RecvBufRespExtra"

enum {
    REPLY_TRANSPORT_OPTIONS = 4,
    REPLY_SEND_START = 5,
    REPLY_REQUIRE_ACK = 6,
    ANY_TYPE = 1,
    ANY_VALUE = 2,
    PIECES_CONTENT = 1
};

struct status *chunk_key(struct arena *arena, const char *sender, uint64_t incarnation,
                         const char *receiver, const char *name, struct span *key)
{
    const char *text = arena_printf(arena, "%s;%016" PRIx64 ";%s;collective %s;0:0", sender,
                                    incarnation, receiver, name);

    if (!text)
        return arena_failure(arena);
    if (strlen(text) > RENDEZVOUS_KEY_MAX)
        return invalid_argument("a buffer's key is longer than %zu bytes", RENDEZVOUS_KEY_MAX);
    *key = span_of(text);
    return NULL;
}

void chunk_reply_encode(struct wire_writer *writer, const struct tensor *buffer, size_t max_chunk,
                        bool require_ack)
{
    size_t size = tensor_bytes(buffer), whole = size / max_chunk, rest = size % max_chunk;
    size_t pieces_size = (whole ? whole * wire_field_size(PIECES_CONTENT, max_chunk) : 0) +
                         (rest ? wire_field_size(PIECES_CONTENT, rest) : 0);

    wire_write_varint_field(writer, REPLY_SEND_START, (uint64_t)(clock_wall() / MICROSECOND));
    if (require_ack)
        wire_write_varint_field(writer, REPLY_REQUIRE_ACK, true);
    wire_write_header(writer, REPLY_TRANSPORT_OPTIONS,
                      wire_field_size(ANY_TYPE, strlen(PIECES_TYPE)) +
                          wire_field_size(ANY_VALUE, pieces_size));
    wire_write_bytes_field(writer, ANY_TYPE, span_of(PIECES_TYPE));
    wire_write_header(writer, ANY_VALUE, pieces_size);
    for (size_t done = 0; done < size;) {
        struct span piece = {(const char *)buffer->data + done, MIN(max_chunk, size - done)};

        wire_write_header(writer, PIECES_CONTENT, piece.size);
        wire_attach(writer, piece, buffer);
        done += piece.size;
    }
}

static struct status malformed =
    STATUS_CONSTANT(STATUS_INVALID_ARGUMENT, "a peer sent a malformed RecvBufResponse");

struct status *chunk_reader_open(struct wire_reader reply, struct chunk_reader *reader)
{
    struct chunk_reader new = {0};
    struct wire_reader any = {0};
    struct wire_field field;

    while (reply.left) {
        if (!wire_read_field(&reply, &field))
            return &malformed;
        if (wire_field_is(&field, REPLY_TRANSPORT_OPTIONS, WIRE_BYTES))
            any = field.bytes;
        else if (wire_field_is(&field, REPLY_REQUIRE_ACK, WIRE_VARINT))
            new.require_ack = field.value;
    }
    while (any.left) {
        if (!wire_read_field(&any, &field))
            return &malformed;
        if (wire_field_is(&field, ANY_VALUE, WIRE_BYTES))
            new.following = field.bytes;
    }
    for (struct wire_reader pieces = new.following; pieces.left; new.size += field.bytes.left)
        if (!wire_read_field(&pieces, &field) || !wire_field_is(&field, PIECES_CONTENT, WIRE_BYTES))
            return &malformed;
    *reader = new;
    return NULL;
}

void chunk_read(struct chunk_reader *reader, void *destination, size_t size)
{
    for (char *to = destination, *end = to + size; to < end;) {
        size_t part = MIN((size_t)(end - to), reader->piece.left);
        struct wire_field next;
        UNUSED bool was_there =
            part ? wire_read(&reader->piece, to, part) : wire_read_field(&reader->following, &next);

        assert(was_there);
        if (!part)
            reader->piece = next.bytes;
        to += part;
    }
}
