#include "base/checksum.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/stored.h"

/* How much is written between two looks at the cancellation. */
#define STRIDE (16 * MIB)

/* A deferred tensor that has been written, and that somebody else holds. */
struct held {
    struct held *next;
    struct tensor *tensor;
    struct entry entry;
};

struct checkpoint_writer {
    struct object object;
    const struct storage *storage;
    const struct cancellation *cancellation;
    struct string *prefix;
    struct index index;
    struct draft *data;
    struct held *held; /* in the index's arena */
    uint32_t checksum; /* of the tensor being written */
};

bool checkpoint_can_hold(const struct tensor *tensor)
{
    for (int64_t i = 0; tensor->dtype == DT_VARIANT && i < tensor->count; i++) {
        const struct variant *variant = tensor_box(tensor, i);

        if (variant && !variant->type->encode)
            return false;
    }
    return tensor->dtype != DT_RESOURCE && tensor->dtype != DT_REFERENCE;
}

static void writer_destroy(void *self)
{
    struct checkpoint_writer *writer = self;

    object_unref(writer->data);
    index_done(&writer->index);
    object_unref(writer->index.arena);
    object_unref(writer->prefix);
    mem_free(writer);
    budget_end_loan();
}

static struct status *start_writing(struct checkpoint_writer *writer, struct span prefix)
{
    struct span path;

    TRY(string_new(prefix, &writer->prefix));
    TRY(arena_new(&writer->index.arena));
    TRY(index_data_path(&writer->index, prefix, 0, &path));
    return draft_new(writer->storage, path, 0, &writer->data);
}

struct status *checkpoint_create(const struct storage *storage, struct span prefix,
                                 const struct cancellation *cancellation,
                                 struct checkpoint_writer **writer)
{
    struct checkpoint_writer *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct checkpoint_writer){
        .storage = storage, .cancellation = cancellation, .index.shard_count = 1};
    object_init(&new->object, writer_destroy);
    budget_begin_loan();

    struct status *status = start_writing(new, prefix);
    if (status)
        object_unref(new);
    else
        *writer = new;
    return status;
}

static struct status *check_cancellation(const struct checkpoint_writer *writer)
{
    return writer->cancellation ? object_ref(cancellation_reason(writer->cancellation)) : NULL;
}

static struct status *put_bytes(struct checkpoint_writer *writer, struct span bytes)
{
    for (size_t done = 0; done < bytes.size; done += STRIDE) {
        TRY(check_cancellation(writer));
        TRY(draft_write(writer->data, bytes.data + done, MIN(bytes.size - done, STRIDE),
                        &writer->checksum));
    }
    return NULL;
}

/* A length is stored as a varint, but checksummed as an integer of `width` bytes. */
static struct status *put_length(struct checkpoint_writer *writer, uint64_t length, size_t width)
{
    unsigned char varint[10];
    size_t size = wire_varint_size(length);

    for (size_t i = 0; i < size; i++)
        varint[i] = (length >> 7 * i & 0x7f) | (i + 1 < size ? 0x80 : 0);
    writer->checksum = checksum_extend(writer->checksum, &length, width);
    return draft_write(writer->data, varint, size, NULL);
}

static struct status *put_checksum_so_far(struct checkpoint_writer *writer)
{
    uint32_t masked = checksum_mask(writer->checksum);

    return draft_write(writer->data, &masked, sizeof masked, &writer->checksum);
}

static struct status *put_strings(struct checkpoint_writer *writer, const struct tensor *tensor)
{
    for (int64_t i = 0; i < tensor->count; i++) {
        size_t length = tensor_string(tensor, i).size;

        TRY(put_length(writer, length, length <= UINT32_MAX ? 4 : 8));
    }
    TRY(put_checksum_so_far(writer));
    for (int64_t i = 0; i < tensor->count; i++)
        TRY(put_bytes(writer, tensor_string(tensor, i)));
    return NULL;
}

struct piece_writer {
    struct checkpoint_writer *writer;
    struct status *status;
};

static void put_piece(void *context, struct span bytes, UNUSED const void *owner)
{
    struct piece_writer *pieces = context;

    if (!pieces->status)
        pieces->status = put_bytes(pieces->writer, bytes);
}

static struct status *put_variant(struct checkpoint_writer *writer, const struct variant *variant)
{
    struct wire_writer message = {0};

    if (variant)
        variant->type->encode(variant, &message);

    struct piece_writer pieces = {writer, wire_writer_status(&message)};
    if (!pieces.status)
        pieces.status = put_length(writer, wire_writer_size(&message), 8);
    wire_writer_each(&message, put_piece, &pieces);
    wire_writer_done(&message);
    return pieces.status ? pieces.status : put_checksum_so_far(writer);
}

static struct status *put_elements(struct checkpoint_writer *writer, const struct tensor *tensor)
{
    if (tensor->dtype == DT_STRING)
        return put_strings(writer, tensor);
    if (tensor->dtype != DT_VARIANT)
        return put_bytes(writer, (struct span){tensor->data, tensor_bytes(tensor)});
    for (int64_t i = 0; i < tensor->count; i++)
        TRY(put_variant(writer, tensor_box(tensor, i)));
    return NULL;
}

static struct status *fetch_from_stream(void *stream, void *to, size_t size)
{
    return tensor_stream_read(stream, to, size);
}

static struct status *put_stream(struct checkpoint_writer *writer, struct tensor_stream *stream,
                                 size_t size)
{
    if (stream->plain)
        return put_elements(writer, stream->plain);
    for (size_t done = 0; done < size; done += STRIDE) {
        TRY(check_cancellation(writer));
        TRY(draft_write_from(writer->data, fetch_from_stream, stream, MIN(size - done, STRIDE),
                             &writer->checksum));
    }
    return NULL;
}

static struct status *note_held(struct checkpoint_writer *writer, struct tensor *tensor,
                                const struct entry *entry)
{
    struct held *held;

    ARENA_TRY(writer->index.arena, held, 1);
    TRY(arena_adopt(writer->index.arena, object_ref(tensor)));
    *held = (struct held){writer->held, tensor, *entry};
    writer->held = held;
    return NULL;
}

static struct status *put_tensor(struct checkpoint_writer *writer, struct span key,
                                 struct tensor *tensor)
{
    struct entry entry = {
        .dtype = tensor->dtype, .shape = tensor->shape, .offset = draft_size(writer->data)};
    struct tensor_stream stream;

    writer->checksum = 0;
    TRY(tensor_stream_open(&stream, tensor));
    struct status *status = put_stream(writer, &stream, tensor_bytes(tensor));
    tensor_stream_close(&stream);
    TRY(status);

    entry.size = draft_size(writer->data) - entry.offset;
    entry.checksum = checksum_mask(writer->checksum);
    if (tensor_is_deferred(tensor) && !object_is_unique(tensor))
        TRY(note_held(writer, tensor, &entry));
    return index_add(&writer->index, key, &entry);
}

struct status *checkpoint_write(struct checkpoint_writer *writer, struct span name,
                                const struct slice *slice, struct tensor *tensor)
{
    struct buffer key = {0};

    if (!name.size)
        return invalid_argument("a tensor in a checkpoint needs a name");
    if (!checkpoint_can_hold(tensor))
        return unimplemented("the %s in tensor %.*s cannot be saved", dtype_name(tensor->dtype),
                             SPAN_ARGS(name));
    if (slice && !shape_equal(&slice->shape, &tensor->shape))
        return invalid_argument("tensor %.*s has shape %s, which does not match its slice's, %s",
                                SPAN_ARGS(name), SHAPE_STRING(&tensor->shape),
                                SHAPE_STRING(&slice->shape));
    if (!slice || shape_equal(&slice->shape, &slice->whole))
        return put_tensor(writer, name, tensor);

    TRY(index_add_slice(&writer->index, name, tensor->dtype, slice));
    slice_key(&key, name, slice);

    struct status *status =
        key.failure ? buffer_status(&key) : put_tensor(writer, buffer_span(&key), tensor);
    buffer_done(&key);
    return status;
}

/* TensorFlow 2 holds a table's exports until its garbage collector runs, often for several saves.
 * Each would go on collecting old rows. */
static struct status *point_held_at_file(const struct checkpoint_writer *writer)
{
    struct status *status = NULL;
    struct shard *shard;
    struct file file;

    TRY(file_open(writer->storage, span_of(draft_place(writer->data)->path), &file));
    TRY(shard_new(&file, &shard));
    for (const struct held *held = writer->held; held && !status; held = held->next) {
        struct tensor *stored;

        if ((status = stored_new(held->entry.dtype, &held->entry.shape, NULL, 1, &stored)))
            continue;
        stored_add_piece(stored, shard, &held->entry, NULL);
        deferred_replace(held->tensor, stored);
        object_unref(stored);
    }
    object_unref(shard);
    return status;
}

struct status *checkpoint_commit(struct checkpoint_writer *writer)
{
    struct draft *index;

    TRY(draft_finish(writer->data));
    TRY(index_store(&writer->index, writer->storage, string_span(writer->prefix), &index));

    struct status *status = drafts_publish((struct draft *[]){writer->data, index}, 2);
    object_unref(index);
    if (!status && writer->held)
        object_unref(point_held_at_file(writer)); /* they are right without it, too */
    return status;
}
