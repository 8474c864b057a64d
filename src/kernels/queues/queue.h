/* What a queue holds, and the order in which it gives it back. The caller holds the queue's lock,
 * except to read its layout, which never changes. */
#pragma once

#include "kernels/queues/waiting.h"
#include "kernels/random/philox.h"

enum queue_kind {
    QUEUE_FIFO,
    QUEUE_PADDING,
    QUEUE_SHUFFLING,
    QUEUE_PRIORITY, /* the first component is the priority, and the lowest leaves first */
};

struct component {
    enum dtype dtype;
    struct shape shape; /* partial in a padding queue; of unknown rank if none was declared */
};

/* The attributes of the node that made a queue: a counted object. */
struct queue_layout {
    struct object object;
    char name[128]; /* for messages */
    enum queue_kind kind;
    int64_t capacity, min_after_dequeue;
    uint64_t seed, seed2;
    size_t component_count;
    struct component components[];
};

/* One entry of a queue. Nobody else can see its tensors, so they never change. */
struct entry {
    struct list link; /* while an op holds it */
    uint64_t origin;  /* which enqueue brought it */
    size_t count;
    struct tensor *tensors[];
};

struct queue {
    struct waitable waitable;
    const struct queue_layout *layout;
    bool is_closed;
    uint64_t last_origin;
    int64_t size;

    /* Entries that the first dequeue in line has gathered so far, oldest first. They no longer
     * count against the capacity, so that a batch may be larger than that. */
    struct list claimed;
    int64_t claimed_count;

    struct entry **ring; /* always with room for the claimed entries to return */
    int64_t ring_size, first;
    struct word_stream random;
};

extern const struct resource_type queue_type;
extern const struct image_type queue_image;

/* The place of an entry, counted from the oldest or from the top of the heap. */
static inline struct entry **queue_at(const struct queue *queue, int64_t index)
{
    return &queue->ring[(queue->first + index) & (queue->ring_size - 1)];
}

/* The caller fills in the rest. */
MUST_USE struct status *queue_layout_new(enum queue_kind kind, size_t component_count,
                                         struct queue_layout **layout);

/* With `count` tensors that are NULL. */
MUST_USE struct status *entry_new(size_t count, struct entry **entry);
void entries_free(struct list *entries);

MUST_USE struct status *queue_new(const struct queue_layout *layout, struct resource **queue);

/* Moves the first `count` of `entries` into the queue, or none. */
MUST_USE struct status *queue_add(struct queue *queue, struct list *entries, int64_t count);

/* Moves the entries of one enqueue that are still in the queue to `entries`. */
void queue_recall(struct queue *queue, uint64_t origin, struct list *entries);

/* Moves the next `count` entries to the claimed ones, and all of those back. */
void queue_claim(struct queue *queue, int64_t count);
void queue_unclaim(struct queue *queue);

/* Moves the claimed entries to `entries`, for good. */
void queue_hand_over(struct queue *queue, struct list *entries);
