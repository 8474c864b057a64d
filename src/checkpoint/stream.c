#include "checkpoint/stream.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/memory.h"

struct stream {
    const struct file *file;
    const struct cancellation *cancellation;
    size_t offset, end; /* of what has yet to be fetched */
    size_t stride;
    char *buffer; /* holds one stride */
    struct span buffered;
    uint32_t checksum;
};

static NEVER_NULL struct status *damaged(const struct stream *stream)
{
    struct status *status = data_loss("the data does not match its checksum");

    return place_blame(&stream->file->place, status);
}

static size_t bytes_left(const struct stream *stream)
{
    return stream->buffered.size + (stream->end - stream->offset);
}

/* The next bytes go straight to `to`, unless that is NULL or has too little room. */
static struct status *fetch(struct stream *stream, char *to, size_t room)
{
    size_t size = MIN(stream->end - stream->offset, stream->stride);
    char *destination = to && room >= size ? to : stream->buffer;

    if (stream->cancellation)
        TRY(object_ref(cancellation_reason(stream->cancellation)));
    TRY(file_read(stream->file, stream->offset, destination, size));
    stream->offset += size;
    stream->buffered = (struct span){destination, size};
    return NULL;
}

/* A NULL destination skips. */
static struct status *get_bytes(struct stream *stream, void *destination, size_t size)
{
    if (size > bytes_left(stream))
        return damaged(stream);
    for (size_t done = 0; done < size;) {
        char *to = destination ? (char *)destination + done : NULL;
        struct span *buffered = &stream->buffered;

        if (!buffered->size)
            TRY(fetch(stream, to, size - done));

        size_t taken = MIN(size - done, buffered->size);
        stream->checksum = checksum_extend(stream->checksum, buffered->data, taken);
        if (to && to != buffered->data)
            memcpy(to, buffered->data, taken);
        *buffered = (struct span){buffered->data + taken, buffered->size - taken};
        done += taken;
    }
    return NULL;
}

/* The counterparts of the functions in writer.c. */

static struct status *get_length(struct stream *stream, bool is_wide, uint64_t *length)
{
    uint32_t checksum = stream->checksum;
    unsigned char byte = 0x80;

    *length = 0;
    for (int shift = 0; byte & 0x80; shift += 7) {
        TRY(shift < 64 ? get_bytes(stream, &byte, 1) : damaged(stream));
        *length |= (uint64_t)(byte & 0x7f) << shift;
    }
    stream->checksum = checksum_extend(checksum, length, is_wide || *length > UINT32_MAX ? 8 : 4);
    return NULL;
}

static struct status *get_checksum_so_far(struct stream *stream)
{
    uint32_t expected = checksum_mask(stream->checksum), stored = 0;

    TRY(get_bytes(stream, &stored, sizeof stored));
    return stored == expected ? NULL : damaged(stream);
}

/* NULL strings are skipped. */
static struct status *get_strings(struct stream *stream, struct string **strings, int64_t count)
{
    uint64_t length, total = 0;

    for (int64_t i = 0; i < count; i++) {
        TRY(get_length(stream, false, &length));
        if (length > bytes_left(stream) || (total += length) > bytes_left(stream))
            return damaged(stream);
        if (length && strings)
            TRY(string_new((struct span){NULL, length}, &strings[i]));
    }
    TRY(get_checksum_so_far(stream));
    if (!strings)
        return get_bytes(stream, NULL, total);
    for (int64_t i = 0; i < count; i++)
        if (strings[i])
            TRY(get_bytes(stream, strings[i]->data, strings[i]->size));
    return NULL;
}

static struct status *get_variant(struct stream *stream, struct variant **variant)
{
    struct string *message;
    uint64_t length;

    TRY(get_length(stream, true, &length));
    if (length > bytes_left(stream))
        return damaged(stream);
    TRY(string_new((struct span){NULL, length}, &message));

    struct status *status = get_bytes(stream, message->data, length);
    if (!status && length)
        status = encoded_variant_new(message, variant);
    object_unref(message);
    return status ? status : get_checksum_so_far(stream);
}

static struct status *get_boxes(struct stream *stream, struct tensor *tensor)
{
    if (tensor->dtype == DT_STRING)
        return get_strings(stream, tensor->data, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++)
        TRY(get_variant(stream, tensor_element(tensor, i)));
    return NULL;
}

/* Boxed elements vary in size, so all are read and the wanted ones then shared. */
static struct status *get_boxed_runs(struct stream *stream, struct slice_walk walk,
                                     struct tensor *tensor)
{
    struct tensor *all;

    TRY(tensor_new(tensor->dtype, &walk.source->shape, &all));

    struct status *status = get_boxes(stream, all);
    while (!status && slice_walk_next(&walk))
        elements_copy(tensor->dtype, tensor_element(tensor, walk.to),
                      tensor_element(all, walk.from), walk.length);
    object_unref(all);
    return status;
}

static struct status *get_runs(struct stream *stream, struct slice_walk walk, struct tensor *tensor)
{
    size_t size = dtype_size(tensor->dtype);

    for (int64_t position = 0; slice_walk_next(&walk); position = walk.from + walk.length) {
        TRY(get_bytes(stream, NULL, (size_t)(walk.from - position) * size));
        TRY(get_bytes(stream, tensor_element(tensor, walk.to), (size_t)walk.length * size));
    }
    return get_bytes(stream, NULL, bytes_left(stream));
}

static struct status *get_elements(struct stream *stream, enum dtype dtype, struct slice_walk walk,
                                   struct tensor *tensor)
{
    const struct shape *shape = &walk.source->shape;

    if (tensor)
        return (dtype_is_boxed(dtype) ? get_boxed_runs : get_runs)(stream, walk, tensor);
    if (dtype == DT_STRING)
        return get_strings(stream, NULL, shape_product(shape, 0, shape->rank));
    return get_bytes(stream, NULL, bytes_left(stream));
}

struct status *stream_check(const struct file *file, const struct entry *entry)
{
    uint64_t count = (uint64_t)shape_product(&entry->shape, 0, entry->shape.rank);

    if (dtype_is_boxed(entry->dtype) ? entry->size < count
                                     : entry->size != count * dtype_size(entry->dtype))
        return data_loss("%" PRIu64 " bytes cannot be a %s tensor of shape %s", entry->size,
                         dtype_name(entry->dtype), SHAPE_STRING(&entry->shape));
    if (entry->offset > file->size || entry->size > file->size - entry->offset)
        return place_blame(&file->place,
                           data_loss("the file is cut short at %zu bytes", file->size));
    return NULL;
}

struct status *stream_read(const struct file *file, const struct entry *entry,
                           const struct slice *source, const struct slice *target,
                           const struct cancellation *cancellation, struct tensor *tensor)
{
    size_t stride = file_stride(file), buffer_size = MIN(entry->size, stride);
    struct slice common;
    void *buffer;

    if (!slice_intersect(source, target, &common))
        return NULL;
    TRY(bulk_alloc(buffer_size, &buffer));

    struct stream stream = {.file = file,
                            .cancellation = cancellation,
                            .offset = entry->offset,
                            .end = entry->offset + entry->size,
                            .stride = stride,
                            .buffer = buffer};
    struct status *status =
        get_elements(&stream, entry->dtype, slice_walk_start(source, target, &common), tensor);
    if (!status && (bytes_left(&stream) || checksum_mask(stream.checksum) != entry->checksum))
        status = damaged(&stream);
    bulk_free(buffer, buffer_size);
    return status;
}
