/* Deferred tensors in an image. TensorFlow 2 holds on to the export of every table that it has
 * saved or restored, until Python collects it, so these must not cost a copy of the model. */
#include <stdio.h>

#include "base/memory.h"
#include "checkpoint/whereabouts.h"
#include "resource/image_internal.h"
#include "tensor/moment.h"

/* A smaller tensor is copied, and so does not depend on its checkpoint. */
#define STORED_MIN_BYTES MIB

/* Writing */

/* Why a deferred tensor can no longer be read, as a moment that was given up cannot; or NULL. */
static struct status *find_loss(struct image_writer *writer, struct tensor *tensor)
{
    struct tensor_stream stream;
    char first;

    if (!tensor->count || !((struct deferred *)tensor)->source->read ||
        !image_check(writer, tensor_stream_open(&stream, tensor)))
        return NULL;
    stream.is_last = false;

    struct status *loss = stream.plain ? NULL : tensor_stream_read(&stream, &first, 1);
    tensor_stream_close(&stream);
    return loss;
}

static void put_kept(void *writer, size_t offset, struct span bytes)
{
    image_put_number(writer, offset + 1);
    image_put_bytes(writer, bytes);
}

static bool put_changed(struct image_writer *writer, const struct tensor *tensor)
{
    if (!writer->sink->shares_memory || !moment_live(tensor))
        return false;
    image_put_number(writer, FORM_CHANGED);
    image_put_tensor(writer, moment_live(tensor));
    moment_each_kept(tensor, put_kept, writer);
    image_put_number(writer, 0);
    return true;
}

/* Consumes `loss`, and is false if that is NULL. */
static bool put_lost(struct image_writer *writer, struct status *loss)
{
    if (!loss)
        return false;
    image_put_number(writer, FORM_LOST);
    image_put_status(writer, loss);
    object_unref(loss);
    return true;
}

static bool put_stored(struct image_writer *writer, const struct tensor *tensor)
{
    static struct status deleted = STATUS_CONSTANT(
        STATUS_RESOURCE_EXHAUSTED, "the value was in a checkpoint that has been deleted, and "
                                   "server.memory_limit left no room to carry it over a restart");
    struct whereabouts where;

    if (tensor_bytes(tensor) < STORED_MIN_BYTES || !whereabouts_of(tensor, &where))
        return false;
    if (!*where.path)
        return tensor_bytes(tensor) > budget_spare() / 4 && put_lost(writer, &deleted);
    image_put_number(writer, FORM_STORED);
    image_put_bytes(writer, span_of(where.path));
    image_put_number(writer, where.offset);
    image_put_number(writer, where.checksum);
    image_put_number(writer, where.was_checked);
    return true;
}

static bool put_unchanged(struct image_writer *writer, struct tensor *tensor)
{
    struct tensor *plain = tensor_peek(tensor);

    if (!plain)
        return false;
    image_put_number(writer, FORM_MOMENT);
    image_put_tensor(writer, plain);
    object_unref(plain);
    return true;
}

bool image_put_deferred(struct image_writer *writer, struct tensor *tensor, bool is_part)
{
    struct tensor *value = tensor_follow(tensor);
    bool is_put = put_unchanged(writer, value) ||
                  (!is_part && (put_changed(writer, value) || put_stored(writer, value) ||
                                put_lost(writer, find_loss(writer, value))));

    object_unref(value);
    return is_put;
}

/* Reading */

struct lost_tensor {
    struct deferred deferred;
    struct status *loss;
};

static struct status *fill_lost(struct deferred *deferred, UNUSED struct tensor *target)
{
    return object_ref(((struct lost_tensor *)deferred)->loss);
}

static struct status *read_lost(struct deferred *deferred, UNUSED size_t offset, UNUSED size_t size,
                                UNUSED void *to, UNUSED bool is_last)
{
    return fill_lost(deferred, NULL);
}

static void release_lost(struct deferred *deferred)
{
    object_unref(((struct lost_tensor *)deferred)->loss);
}

/* Consumes `loss`. */
static struct status *make_lost(struct status *loss, enum dtype dtype, const struct shape *shape,
                                struct tensor **tensor)
{
    static const struct deferred_source source = {fill_lost, NULL, read_lost, release_lost};
    struct status *status =
        loss ? deferred_new(&source, dtype, shape, sizeof(struct lost_tensor), tensor)
             : image_malformed("tensor");

    if (status)
        object_unref(loss);
    else
        ((struct lost_tensor *)*tensor)->loss = loss;
    return status;
}

/* A plain reference would make the next update copy the whole variable. */
static struct status *load_moment(struct image_reader *reader, enum dtype dtype,
                                  struct tensor **tensor)
{
    struct tensor *plain;

    TRY(image_get_tensor(reader, dtype, &plain));
    if (!plain)
        return image_malformed("moment");

    struct tensor *whole = plain->owner && plain->owner->data == plain->data ? plain->owner : plain;
    if (moment_is_possible(whole, &plain->shape))
        return moment_take(whole, &plain->shape, true, tensor);
    *tensor = object_ref(plain);
    return NULL;
}

static struct status *load_changed(struct image_reader *reader, enum dtype dtype,
                                   const struct shape *shape, struct tensor **tensor)
{
    struct tensor *live;

    TRY(image_get_tensor(reader, dtype, &live));
    if (!reader->source->shares_memory || !live || !moment_is_possible(live, shape) ||
        shape_product(shape, 0, shape->rank) > live->count)
        return image_malformed("moment");
    TRY(moment_take(live, shape, false, tensor));
    for (uint64_t number; (number = image_get_number(reader));)
        TRY(moment_restore(*tensor, number - 1, image_get_bytes(reader)));
    return NULL;
}

/* On another host the checkpoint may be missing, which matters only if the tensor is used. */
static struct status *load_stored(struct image_reader *reader, enum dtype dtype,
                                  const struct shape *shape, struct tensor **tensor)
{
    struct span path = image_get_bytes(reader);
    struct whereabouts where;

    snprintf(where.path, sizeof where.path, "%.*s", (int)MIN(path.size, PATH_MAX), path.data);
    where.offset = image_get_below(reader, INT64_MAX / 2);
    where.checksum = (uint32_t)image_get_number(reader);
    where.was_checked = image_get_number(reader) && reader->source->shares_memory;

    struct status *loss = whereabouts_open(&where, reader->scope.storage, dtype, shape, tensor);
    return loss ? make_lost(loss, dtype, shape, tensor) : NULL;
}

struct status *image_get_deferred(struct image_reader *reader, enum form form, enum dtype dtype,
                                  const struct shape *shape, struct tensor **tensor)
{
    if (form == FORM_MOMENT)
        return load_moment(reader, dtype, tensor);
    if (dtype_is_boxed(dtype))
        return image_malformed("tensor");
    if (form == FORM_CHANGED)
        return load_changed(reader, dtype, shape, tensor);
    if (form == FORM_STORED)
        return load_stored(reader, dtype, shape, tensor);
    return make_lost(object_ref(image_get_status(reader)), dtype, shape, tensor);
}
