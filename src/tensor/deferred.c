#include "tensor/deferred.h"

#include "base/memory.h"

static struct deferred *deferred_of(const struct tensor *tensor)
{
    return CONTAINER_OF(tensor, struct deferred, tensor);
}

static void deferred_destroy(void *self)
{
    struct deferred *deferred = self;

    if (deferred->stand_in)
        object_unref(deferred->stand_in);
    else
        deferred->source->release(deferred);
    pthread_mutex_destroy(&deferred->lock);
    bulk_free(deferred, deferred->size);
}

struct status *deferred_new(const struct deferred_source *source, enum dtype dtype,
                            const struct shape *shape, size_t size, void *deferred)
{
    int64_t count;
    void *block;

    TRY(shape_count(shape, &count));
    TRY(bulk_alloc(size, &block));

    struct deferred *new = memset(block, 0, size);
    object_init(&new->tensor.object, deferred_destroy);
    new->tensor.dtype = dtype;
    new->tensor.count = count;
    new->tensor.shape = *shape;
    new->source = source;
    new->size = size;
    new->footprint = tensor_bytes(&new->tensor);
    pthread_mutex_init(&new->lock, NULL);
    memcpy(deferred, &block, sizeof block);
    return NULL;
}

struct status *deferred_wrap(struct tensor **tensor)
{
    struct deferred *new;

    if (tensor_bytes(*tensor) < DEFERRED_MIN_BYTES || (*tensor)->dtype == DT_VARIANT)
        return NULL;
    TRY(deferred_new(NULL, (*tensor)->dtype, &(*tensor)->shape, sizeof *new, &new));
    new->stand_in = *tensor;
    *tensor = &new->tensor;
    return NULL;
}

void deferred_replace(struct tensor *tensor, const struct tensor *stand_in)
{
    struct deferred *deferred = deferred_of(tensor);

    pthread_mutex_lock(&deferred->lock);
    struct tensor *old = deferred->stand_in;
    bool replaces = !deferred->users && (old || !deferred->source->is_kept);
    if (replaces)
        deferred->stand_in = object_ref(stand_in);
    pthread_mutex_unlock(&deferred->lock);

    if (replaces && old)
        object_unref(old);
    else if (replaces)
        deferred->source->release(deferred);
}

/* A reference to whatever has the value now: a plain tensor, or a deferred one whose source can be
 * used until close_value. */
static struct tensor *open_value(struct tensor *tensor)
{
    object_ref(tensor);
    while (tensor_is_deferred(tensor)) {
        struct deferred *deferred = deferred_of(tensor);

        pthread_mutex_lock(&deferred->lock);
        struct tensor *stand_in = object_ref(deferred->stand_in);
        deferred->users += !stand_in;
        pthread_mutex_unlock(&deferred->lock);
        if (!stand_in)
            break;
        object_unref(tensor);
        tensor = stand_in;
    }
    return tensor;
}

static void close_value(struct tensor *value)
{
    if (tensor_is_deferred(value)) {
        pthread_mutex_lock(&deferred_of(value)->lock);
        deferred_of(value)->users--;
        pthread_mutex_unlock(&deferred_of(value)->lock);
    }
    object_unref(value);
}

struct tensor *tensor_follow(struct tensor *tensor)
{
    struct tensor *value = open_value(tensor);

    close_value(object_ref(value));
    return value;
}

struct tensor *tensor_peek(struct tensor *tensor)
{
    struct tensor *value = open_value(tensor);

    if (!tensor_is_deferred(value))
        return value;

    struct deferred *deferred = deferred_of(value);
    struct tensor *plain = deferred->source->peek ? deferred->source->peek(deferred) : NULL;
    close_value(value);
    return plain;
}

struct status *tensor_fill_from(struct tensor *target, struct tensor *tensor)
{
    struct tensor *value = open_value(tensor);
    struct status *status = NULL;

    if (tensor_is_deferred(value))
        status = deferred_of(value)->source->fill(deferred_of(value), target);
    else
        elements_copy(value->dtype, target->data, value->data, value->count);
    close_value(value);
    return status;
}

/* Other holders get the copy too, or each use of a client's handle would make another. */
static struct status *copy_out(struct tensor *tensor, struct tensor **plain)
{
    struct tensor *copy;

    TRY(tensor_new(tensor->dtype, &tensor->shape, &copy));

    struct status *status = tensor_fill_from(copy, tensor);
    if (status) {
        object_unref(copy);
        return status;
    }
    deferred_replace(tensor, copy);
    *plain = copy;
    return NULL;
}

struct status *tensor_resolve(struct tensor **tensor)
{
    struct tensor *plain = tensor_peek(*tensor);

    if (!plain)
        TRY(copy_out(*tensor, &plain));
    object_unref(*tensor);
    *tensor = plain;
    return NULL;
}

bool tensor_was_checked(const struct tensor *tensor)
{
    return tensor_is_deferred(tensor) && deferred_of(tensor)->was_checked;
}

size_t tensor_resolved_footprint(const struct tensor *tensor)
{
    return tensor_is_deferred(tensor) ? deferred_of(tensor)->footprint : tensor_footprint(tensor);
}

struct status *tensor_stream_open(struct tensor_stream *stream, struct tensor *tensor)
{
    *stream = (struct tensor_stream){.is_last = object_is_unique(tensor)};

    struct tensor *value = open_value(tensor);
    if (!tensor_is_deferred(value)) {
        stream->plain = value;
        return NULL;
    }
    if (deferred_of(value)->source->read) {
        stream->source = deferred_of(value);
        stream->is_last &= value == tensor;
        return NULL;
    }
    close_value(value);
    return copy_out(tensor, &stream->plain);
}

struct status *tensor_stream_read(struct tensor_stream *stream, void *to, size_t size)
{
    struct deferred *deferred = stream->source;

    stream->offset += size;
    return deferred->source->read(deferred, stream->offset - size, size, to, stream->is_last);
}

void tensor_stream_close(struct tensor_stream *stream)
{
    close_value(stream->source ? &stream->source->tensor : stream->plain);
}
