#include "kernels/tables/shard.h"

#include <inttypes.h>
#include <stdio.h>

#include "storage/draft.h"
#include "tensor/deferred.h"

/* How much is written between two looks at the cancellation. */
#define STRIDE (16 * MIB)

#define STRINGS_PER_READ 1024

/* TFRA writes TensorFlow's string objects as they lie in memory. A short one holds its bytes, and
 * any other an address, which means nothing to whoever reads the file. */
struct string_record {
    uint8_t head; /* the length, above two bits that are 0 if the bytes follow */
    char bytes[22];
    char end;
};

#define RECORD_KIND_BITS 2

/* Two files cannot be renamed in one step, so this keeps the halves of two saves from mixing. */
static pthread_mutex_t naming_lock = PTHREAD_MUTEX_INITIALIZER;

/* An append copies the files, and would lose what another added meanwhile. Taken first. */
static pthread_mutex_t append_lock = PTHREAD_MUTEX_INITIALIZER;

/* Longer than any path, so that storage refuses one that was cut. */
struct file_path {
    char text[2 * PATH_MAX];
};

static struct span file_path(struct file_path *room, const char *path, const char *suffix)
{
    snprintf(room->text, sizeof room->text, "%s%s", path, suffix);
    return span_of(room->text);
}

static size_t element_size(enum dtype dtype)
{
    return dtype == DT_STRING ? sizeof(struct string_record) : dtype_size(dtype);
}

/* Reading */

/* TFRA says UNAVAILABLE here, which clients would retry for ever. */
static struct status *count_rows(const struct shard_layout *layout, struct shard *shard)
{
    size_t key_size = element_size(layout->key_dtype), count = shard->keys.size / key_size, size;

    if (shard->keys.size % key_size)
        return place_blame(&shard->keys.place,
                           status_new(STATUS_DATA_LOSS, "%zu bytes are no whole number of %s keys",
                                      shard->keys.size, dtype_name(layout->key_dtype)));
    if (__builtin_mul_overflow(count, layout->width, &size) ||
        __builtin_mul_overflow(size, element_size(layout->value_dtype), &size) ||
        size != shard->values.size)
        return place_blame(
            &shard->values.place,
            status_new(STATUS_DATA_LOSS,
                       "%zu bytes are not %zu rows of %" PRId64
                       " %s, one for each key: a file is cut short, or another table's",
                       shard->values.size, count, layout->width, dtype_name(layout->value_dtype)));
    shard->count = (int64_t)count;
    return NULL;
}

static struct status *open_both(const struct storage *storage, const char *path,
                                struct shard *shard)
{
    struct file_path room;

    TRY(file_open(storage, file_path(&room, path, SHARD_KEYS_SUFFIX), &shard->keys));

    struct status *status =
        file_open(storage, file_path(&room, path, SHARD_VALUES_SUFFIX), &shard->values);
    if (status)
        file_done(&shard->keys);
    return status;
}

struct status *shard_open(const struct storage *storage, const char *path,
                          const struct shard_layout *layout, struct shard *shard)
{
    pthread_mutex_lock(&naming_lock);
    struct status *status = open_both(storage, path, shard);
    pthread_mutex_unlock(&naming_lock);

    if (!status && (status = count_rows(layout, shard)))
        shard_done(shard);
    return status;
}

void shard_done(struct shard *shard)
{
    file_done(&shard->keys);
    file_done(&shard->values);
}

static struct status *decode_string(const struct string_record *record, struct tensor *tensor,
                                    int64_t index)
{
    size_t size = record->head >> RECORD_KIND_BITS;

    if (record->head != size << RECORD_KIND_BITS || size > sizeof record->bytes)
        return status_new(STATUS_DATA_LOSS,
                          "a string is not in the file: of one that is longer than %zu bytes, TFRA "
                          "saves only the address",
                          sizeof record->bytes);
    return tensor_set_string(tensor, index, (struct span){record->bytes, size});
}

struct status *shard_read(const struct file *file, int64_t first, struct tensor *tensor)
{
    struct string_record records[STRINGS_PER_READ];

    if (tensor->dtype != DT_STRING) {
        TRY(file_read(file, (size_t)first * dtype_size(tensor->dtype), tensor->data,
                      tensor_bytes(tensor)));
        for (int64_t i = 0; tensor->dtype == DT_BOOL && i < tensor->count; i++)
            ((uint8_t *)tensor->data)[i] = ((uint8_t *)tensor->data)[i] != 0;
        return NULL;
    }
    for (int64_t done = 0; done < tensor->count; done += STRINGS_PER_READ) {
        int64_t count = MIN(tensor->count - done, STRINGS_PER_READ);

        TRY(file_read(file, (size_t)(first + done) * sizeof *records, records,
                      (size_t)count * sizeof *records));
        for (int64_t i = 0; i < count; i++)
            TRY(place_blame(&file->place, decode_string(&records[i], tensor, done + i)));
    }
    return NULL;
}

/* Writing */

static struct status *fetch_from_stream(void *stream, void *to, size_t size)
{
    return tensor_stream_read(stream, to, size);
}

static struct status *put_stream(struct draft *draft, struct tensor_stream *stream, size_t size,
                                 const struct cancellation *cancellation)
{
    for (size_t done = 0; done < size; done += STRIDE) {
        TRY(object_ref(cancellation_reason(cancellation)));
        TRY(draft_write_from(draft, fetch_from_stream, stream, MIN(size - done, STRIDE), NULL));
    }
    return NULL;
}

static struct status *put_strings(struct draft *draft, const struct tensor *strings)
{
    for (int64_t i = 0; i < strings->count; i++) {
        struct span string = tensor_string(strings, i);
        struct string_record record = {(uint8_t)(string.size << RECORD_KIND_BITS)};

        if (string.size > sizeof record.bytes)
            return unimplemented("TFRA's files hold no string of more than %zu bytes, and the "
                                 "table has one of %zu: save it in a checkpoint instead",
                                 sizeof record.bytes, string.size);
        memcpy(record.bytes, string.data, string.size);
        TRY(draft_write(draft, &record, sizeof record, NULL));
    }
    return NULL;
}

static struct status *put_tensor(struct draft *draft, struct tensor *tensor,
                                 const struct cancellation *cancellation)
{
    struct tensor_stream stream;
    struct status *status;

    TRY(tensor_stream_open(&stream, tensor));
    if (!stream.plain)
        status = put_stream(draft, &stream, tensor_bytes(tensor), cancellation);
    else if (tensor->dtype == DT_STRING)
        status = put_strings(draft, stream.plain);
    else
        status = draft_write(draft, stream.plain->data, tensor_bytes(tensor), NULL);
    tensor_stream_close(&stream);
    return status;
}

struct writing {
    const struct storage *storage;
    const char *path;
    const struct shard_contents *contents;
    const struct cancellation *cancellation;
};

/* The caller releases the draft, even after a failure. `earlier` may be NULL. */
static struct status *write_draft(const struct writing *writing, const char *suffix,
                                  const struct file *earlier, struct tensor *tensor,
                                  struct draft **draft)
{
    struct file_path room;

    TRY(draft_new(writing->storage, file_path(&room, writing->path, suffix), PLACE_FOLLOW, draft));
    if (earlier)
        TRY(draft_write_file(*draft, earlier));
    TRY(put_tensor(*draft, tensor, writing->cancellation));
    return draft_finish(*draft);
}

static struct status *write_after(const struct writing *writing, const struct shard *earlier)
{
    struct draft *drafts[2] = {NULL, NULL};
    struct status *status;

    if (!(status = write_draft(writing, SHARD_KEYS_SUFFIX, earlier ? &earlier->keys : NULL,
                               writing->contents->keys, &drafts[0])) &&
        !(status = write_draft(writing, SHARD_VALUES_SUFFIX, earlier ? &earlier->values : NULL,
                               writing->contents->values, &drafts[1]))) {
        pthread_mutex_lock(&naming_lock);
        status = drafts_publish(drafts, ARRAY_SIZE(drafts));
        pthread_mutex_unlock(&naming_lock);
    }
    object_unref(drafts[0]);
    object_unref(drafts[1]);
    return status;
}

static bool is_missing(const struct writing *writing, const char *suffix)
{
    struct file_path room;
    struct file file;
    struct status *status =
        file_open(writing->storage, file_path(&room, writing->path, suffix), &file);
    bool was_not_found = status_code(status) == STATUS_NOT_FOUND;

    if (!status)
        file_done(&file);
    object_unref(status);
    return was_not_found;
}

static struct status *append(const struct writing *writing)
{
    struct shard earlier;

    if (is_missing(writing, SHARD_KEYS_SUFFIX) && is_missing(writing, SHARD_VALUES_SUFFIX))
        return write_after(writing, NULL);
    TRY(shard_open(writing->storage, writing->path, &writing->contents->layout, &earlier));

    struct status *status = write_after(writing, &earlier);
    shard_done(&earlier);
    return status;
}

struct status *shard_write(const struct storage *storage, const char *path,
                           const struct shard_contents *contents,
                           const struct cancellation *cancellation)
{
    const struct writing writing = {storage, path, contents, cancellation};

    if (!contents->appends)
        return write_after(&writing, NULL);
    pthread_mutex_lock(&append_lock);
    struct status *status = append(&writing);
    pthread_mutex_unlock(&append_lock);
    return status;
}
