/* Deferred tensors, whose elements are not in memory in one piece: a tensor in a checkpoint that
 * has yet to be read, a moment of a variable, or a gradient as it arrived. They are how a save and
 * a restore do without a second copy. Such a tensor has its dtype and shape, but no `data`, and its
 * value never changes.
 *
 * Few kernels meet one: the executor resolves it for all that do not say otherwise. Any thread may
 * call these, but only tensor_peek is quick. */
#pragma once

#include <pthread.h>

#include "tensor/tensor.h"

/* A smaller tensor is not worth deferring. */
#define DEFERRED_MIN_BYTES (4 * KIB)

struct deferred;

/* Where the elements come from. Several threads may be in the first three at once. */
struct deferred_source {
    /* Writes the elements to the start of `target`. */
    struct status *(*fill)(struct deferred *deferred, struct tensor *target);

    /* Optional: a reference to a plain tensor with this value, if there is one already. */
    struct tensor *(*peek)(struct deferred *deferred);

    /* Optional: copies a range of the bytes. With `is_last`, nobody will ask for it again, nor for
     * what precedes it. */
    struct status *(*read)(struct deferred *deferred, size_t offset, size_t size, void *to,
                           bool is_last);

    /* Called once, when the source is no longer needed. */
    void (*release)(struct deferred *deferred);

    bool is_kept; /* nothing ever replaces it */
};

/* The start of every deferred tensor. */
struct deferred {
    struct tensor tensor;
    const struct deferred_source *source;
    size_t size;      /* of the block that this starts */
    size_t footprint; /* about what the elements would take in memory */
    bool was_checked; /* it has been read once, so it may be read over the only copy of something */

    pthread_mutex_t lock;
    struct tensor *stand_in; /* has the same value, and has replaced the source */
    size_t users;            /* of the source */
};

static inline bool tensor_is_deferred(const struct tensor *tensor)
{
    return !tensor->data;
}

/* Stores at `deferred` a zeroed struct of `size` bytes that starts with a deferred tensor. */
MUST_USE struct status *deferred_new(const struct deferred_source *source, enum dtype dtype,
                                     const struct shape *shape, size_t size, void *deferred);

/* Replaces a reference to a plain tensor with one to a deferred tensor of the same value, which can
 * later let go of the memory. A small one is left as it is. */
MUST_USE struct status *deferred_wrap(struct tensor **tensor);

/* From now on the value is that of `stand_in`, an equal tensor, and the source is released. It does
 * nothing while the source is being read. */
void deferred_replace(struct tensor *tensor, const struct tensor *stand_in);

/* The rest accept plain tensors too. */

/* A reference to a plain tensor with the same value, if that takes no work; or NULL. */
struct tensor *tensor_peek(struct tensor *tensor);

/* A reference to what has the value now: the tensor itself, or its last stand-in. */
struct tensor *tensor_follow(struct tensor *tensor);

/* Replaces the reference with one to a plain tensor. */
MUST_USE struct status *tensor_resolve(struct tensor **tensor);

/* Writes the elements to the start of `target`, which has the same dtype and room for them. */
MUST_USE struct status *tensor_fill_from(struct tensor *target, struct tensor *tensor);

/* Whether it is deferred, and tensor_fill_from is all but sure to succeed. */
bool tensor_was_checked(const struct tensor *tensor);

/* What the elements take in memory, or would. */
size_t tensor_resolved_footprint(const struct tensor *tensor);

/* Reads a tensor from its first byte to its last, with no copy of it where the source allows. */
struct tensor_stream {
    struct tensor *plain;    /* either a reference to the elements in one piece, */
    struct deferred *source; /* or what tensor_stream_read gets them from */
    size_t offset;
    bool is_last;
};

/* Borrows `tensor` until the stream is closed. If the caller's reference is the only one, it must
 * not read the tensor again. */
MUST_USE struct status *tensor_stream_open(struct tensor_stream *stream, struct tensor *tensor);
MUST_USE struct status *tensor_stream_read(struct tensor_stream *stream, void *to, size_t size);
void tensor_stream_close(struct tensor_stream *stream);
