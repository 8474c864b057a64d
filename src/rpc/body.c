#include "rpc/body.h"

#include <grpc/slice_buffer.h>
#include <zlib.h>

#include "base/memory.h"

#define LEND_MIN (16 * KIB)
#define INFLATE_STEP (64 * KIB)
#define ZLIB_OR_GZIP (MAX_WBITS + 32)

size_t body_size(const struct body *body)
{
    return body->buffer ? body->buffer->data.raw.slice_buffer.length : 0;
}

static struct status *too_large(size_t max_size)
{
    return status_new(STATUS_RESOURCE_EXHAUSTED, "a message is larger than the limit of %zu bytes",
                      max_size);
}

static struct status *inflate_pieces(z_stream *stream, const struct span *pieces, size_t count,
                                     size_t max_size, struct buffer *inflated)
{
    uint8_t block[INFLATE_STEP];
    int result = Z_OK;

    while (result == Z_OK) {
        for (; !stream->avail_in && count; pieces++, count--) {
            stream->next_in = (Bytef *)pieces->data;
            stream->avail_in = (uInt)pieces->size;
        }
        stream->next_out = block;
        stream->avail_out = sizeof block;
        result = inflate(stream, Z_NO_FLUSH);
        if (stream->total_out > max_size)
            return too_large(max_size);
        buffer_append(inflated, block, sizeof block - stream->avail_out);
        TRY(buffer_status(inflated));
    }
    return result == Z_STREAM_END ? NULL : invalid_argument("a compressed message is damaged");
}

/* gRPC would inflate without any limit. */
static struct status *inflate_body(struct body *body, size_t count, size_t max_size)
{
    z_stream stream = {0};

    if (inflateInit2(&stream, ZLIB_OR_GZIP) != Z_OK)
        return status_no_memory();
    struct status *status = inflate_pieces(&stream, body->pieces, count, max_size, &body->inflated);
    inflateEnd(&stream);
    body->reader = wire_reader_of(buffer_span(&body->inflated));
    return status;
}

struct status *body_open(struct body *body, size_t max_size)
{
    grpc_slice_buffer *slices = &body->buffer->data.raw.slice_buffer;

    if (slices->length > max_size)
        return too_large(max_size);
    body->pieces = slices->count <= ARRAY_SIZE(body->few_pieces)
                       ? body->few_pieces
                       : mem_resize(NULL, slices->count, sizeof *body->pieces);
    if (!body->pieces)
        return status_no_memory();
    for (size_t i = 0; i < slices->count; i++)
        body->pieces[i] = (struct span){(const char *)GRPC_SLICE_START_PTR(slices->slices[i]),
                                        GRPC_SLICE_LENGTH(slices->slices[i])};
    if (body->buffer->data.raw.compression != GRPC_COMPRESS_NONE)
        return inflate_body(body, slices->count, max_size);
    body->reader = wire_reader_of_pieces(body->pieces, slices->count);
    return NULL;
}

struct shared_body {
    struct object object;
    grpc_byte_buffer *buffer;
};

static void shared_body_destroy(void *self)
{
    grpc_byte_buffer_destroy(((struct shared_body *)self)->buffer);
    mem_free(self);
}

const void *body_share(struct body *body)
{
    if (body->inflated.data || !(body->shared = mem_alloc(sizeof *body->shared)))
        return NULL;
    object_init(&body->shared->object, shared_body_destroy);
    body->shared->buffer = body->buffer;
    return body->shared;
}

void body_done(struct body *body)
{
    if (body->shared)
        object_unref(body->shared);
    else if (body->buffer)
        grpc_byte_buffer_destroy(body->buffer);
    if (body->pieces != body->few_pieces)
        mem_free(body->pieces);
    buffer_done(&body->inflated);
    *body = (struct body){0};
}

grpc_byte_buffer *body_copy(const struct body *body)
{
    if (body->buffer->data.raw.compression == GRPC_COMPRESS_NONE)
        return grpc_byte_buffer_copy(body->buffer);

    grpc_slice slice = grpc_slice_from_copied_buffer(body->inflated.data, body->inflated.size);
    grpc_byte_buffer *copy = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return copy;
}

static void release_owner(void *owner)
{
    object_unref(owner);
}

/* A writer's own bytes, when there are enough for gRPC to be lent them instead of a copy. */
struct lent_buffer {
    struct object object;
    struct buffer text;
};

struct slicer {
    grpc_slice_buffer *slices;
    struct lent_buffer *lent; /* optional */
};

static void lent_buffer_destroy(void *self)
{
    struct lent_buffer *lent = self;

    buffer_done(&lent->text);
    mem_free(lent);
}

static void add_slice(void *context, struct span bytes, const void *owner)
{
    const struct slicer *slicer = context;

    owner = owner ? owner : slicer->lent;
    grpc_slice_buffer_add(slicer->slices,
                          owner ? grpc_slice_new_with_user_data((void *)bytes.data, bytes.size,
                                                                release_owner, object_ref(owner))
                                : grpc_slice_from_copied_buffer(bytes.data, bytes.size));
}

static void add_slices(struct wire_writer *writer, grpc_slice_buffer *slices)
{
    struct lent_buffer *lent = writer->own.size >= LEND_MIN ? mem_alloc(sizeof *lent) : NULL;

    if (lent) {
        object_init(&lent->object, lent_buffer_destroy);
        lent->text = writer->own;
    }
    wire_writer_each(writer, add_slice, &(struct slicer){slices, lent});
    if (lent)
        writer->own = (struct buffer){0};
    object_unref(lent);
}

struct status *body_from_writer(struct wire_writer *writer, grpc_byte_buffer **buffer)
{
    struct wire_writer empty = {0};

    writer = writer ? writer : &empty;
    struct status *status = wire_writer_status(writer);
    if (!status && wire_writer_size(writer) > WIRE_MESSAGE_MAX)
        status = invalid_argument("a message of %zu bytes is over the limit of 2 GiB",
                                  wire_writer_size(writer));
    if (!status) {
        *buffer = grpc_raw_byte_buffer_create(NULL, 0);
        add_slices(writer, &(*buffer)->data.raw.slice_buffer);
    }
    wire_writer_done(writer);
    return status;
}
