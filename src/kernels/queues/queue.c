#include "kernels/queues/queue.h"

#include "base/memory.h"
#include "kernels/random/source.h"

static size_t layout_size(size_t component_count)
{
    return sizeof(struct queue_layout) + component_count * sizeof(struct component);
}

static void layout_destroy(void *self)
{
    bulk_free(self, layout_size(((struct queue_layout *)self)->component_count));
}

struct status *queue_layout_new(enum queue_kind kind, size_t component_count,
                                struct queue_layout **layout)
{
    void *block;

    TRY(bulk_alloc(layout_size(component_count), &block));
    *layout = block;
    **layout = (struct queue_layout){.kind = kind, .component_count = component_count};
    object_init(&(*layout)->object, layout_destroy);
    return NULL;
}

static size_t entry_size(size_t count)
{
    return sizeof(struct entry) + count * sizeof(struct tensor *);
}

struct status *entry_new(size_t count, struct entry **entry)
{
    void *block;

    TRY(bulk_alloc(entry_size(count), &block));
    *entry = memset(block, 0, entry_size(count));
    (*entry)->count = count;
    return NULL;
}

static void entry_free(struct entry *entry)
{
    tensors_release(entry->tensors, entry->count);
    bulk_free(entry, entry_size(entry->count));
}

void entries_free(struct list *entries)
{
    LIST_EACH (entry, entries, struct entry, link)
        entry_free(entry);
    list_init(entries);
}

static size_t count_bytes(struct resource *resource)
{
    struct queue *queue = (struct queue *)resource;
    size_t bytes = 0;

    pthread_mutex_lock(&queue->waitable.lock);
    for (int64_t i = 0; i < queue->size; i++)
        bytes += tensors_bytes((*queue_at(queue, i))->tensors, (*queue_at(queue, i))->count);
    LIST_EACH (entry, &queue->claimed, struct entry, link)
        bytes += tensors_bytes(entry->tensors, entry->count);
    pthread_mutex_unlock(&queue->waitable.lock);
    return bytes;
}

const struct resource_type queue_type = {"queue", "queue", count_bytes, .image = &queue_image};

static void queue_free(struct waitable *waitable)
{
    struct queue *queue = (struct queue *)waitable;

    for (int64_t i = 0; i < queue->size; i++)
        entry_free(*queue_at(queue, i));
    entries_free(&queue->claimed);
    bulk_free(queue->ring, queue->ring_size * sizeof *queue->ring);
    object_unref(queue->layout);
    bulk_free(queue, sizeof *queue);
}

struct status *queue_new(const struct queue_layout *layout, struct resource **queue)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct queue), &block));

    struct queue *new = block;
    *new = (struct queue){.layout = object_ref(layout),
                          .random.philox = philox_of_seeds(layout->seed, layout->seed2)};
    waitable_init(&new->waitable, &queue_type, queue_free);
    list_init(&new->claimed);
    *queue = block;
    return NULL;
}

static struct status *grow_ring(struct queue *queue, int64_t needed)
{
    int64_t size = MAX(queue->ring_size, 8);
    void *block;

    while (size < needed)
        size *= 2;
    TRY(bulk_alloc(size * sizeof *queue->ring, &block));

    struct entry **ring = block;
    for (int64_t i = 0; i < queue->size; i++)
        ring[i] = *queue_at(queue, i);
    bulk_free(queue->ring, queue->ring_size * sizeof *queue->ring);
    queue->ring = ring;
    queue->ring_size = size;
    queue->first = 0;
    return NULL;
}

/* A priority queue is a binary heap, sifted so that ties come out in TensorFlow's order. */

static bool leaves_later(const struct entry *a, const struct entry *b)
{
    return tensor_integer(a->tensors[0], 0) > tensor_integer(b->tensors[0], 0);
}

static void sift_up(struct queue *queue, int64_t hole, struct entry *entry)
{
    for (int64_t parent; hole; hole = parent) {
        parent = (hole - 1) / 2;
        if (!leaves_later(*queue_at(queue, parent), entry))
            break;
        *queue_at(queue, hole) = *queue_at(queue, parent);
    }
    *queue_at(queue, hole) = entry;
}

static struct entry *remove_lowest(struct queue *queue)
{
    struct entry *lowest = *queue_at(queue, 0), *last = *queue_at(queue, --queue->size);
    int64_t hole = 0;

    for (int64_t child; (child = 2 * hole + 1) < queue->size; hole = child) {
        if (child + 1 < queue->size &&
            !leaves_later(*queue_at(queue, child + 1), *queue_at(queue, child)))
            child++;
        *queue_at(queue, hole) = *queue_at(queue, child);
    }
    sift_up(queue, hole, last);
    return lowest;
}

static struct entry *remove_any(struct queue *queue)
{
    struct entry **place = queue_at(queue, stream_word(&queue->random) % queue->size),
                 *chosen = *place;

    *place = *queue_at(queue, --queue->size);
    return chosen;
}

static struct entry *remove_oldest(struct queue *queue)
{
    struct entry *oldest = *queue_at(queue, 0);

    queue->first++;
    queue->size--;
    return oldest;
}

static void insert(struct queue *queue, struct entry *entry)
{
    if (queue->layout->kind == QUEUE_PRIORITY)
        sift_up(queue, queue->size++, entry);
    else
        *queue_at(queue, queue->size++) = entry;
}

struct status *queue_add(struct queue *queue, struct list *entries, int64_t count)
{
    int64_t needed = queue->size + queue->claimed_count + count;

    if (needed > queue->ring_size)
        TRY(grow_ring(queue, needed));
    LIST_EACH (entry, entries, struct entry, link) {
        if (!count--)
            break;
        list_remove(&entry->link);
        insert(queue, entry);
    }
    return NULL;
}

void queue_recall(struct queue *queue, uint64_t origin, struct list *entries)
{
    int64_t size = queue->size;

    queue->size = 0;
    for (int64_t i = 0; i < size; i++) {
        struct entry *entry = *queue_at(queue, i);

        if (entry->origin == origin)
            list_append(entries, &entry->link);
        else
            insert(queue, entry);
    }
    LIST_EACH (entry, &queue->claimed, struct entry, link) {
        if (entry->origin == origin) {
            list_remove(&entry->link);
            list_append(entries, &entry->link);
            queue->claimed_count--;
        }
    }
}

void queue_claim(struct queue *queue, int64_t count)
{
    enum queue_kind kind = queue->layout->kind;

    for (; count > 0; count--, queue->claimed_count++) {
        struct entry *entry = kind == QUEUE_PRIORITY    ? remove_lowest(queue)
                              : kind == QUEUE_SHUFFLING ? remove_any(queue)
                                                        : remove_oldest(queue);

        list_append(&queue->claimed, &entry->link);
    }
}

void queue_unclaim(struct queue *queue)
{
    enum queue_kind kind = queue->layout->kind;

    for (; queue->claimed_count; queue->claimed_count--) {
        struct entry *newest = CONTAINER_OF(queue->claimed.previous, struct entry, link);

        list_remove(&newest->link);
        if (kind == QUEUE_PRIORITY || kind == QUEUE_SHUFFLING) {
            insert(queue, newest);
        } else {
            queue->first--;
            queue->size++;
            *queue_at(queue, 0) = newest;
        }
    }
}

void queue_hand_over(struct queue *queue, struct list *entries)
{
    list_move_all(entries, &queue->claimed);
    queue->claimed_count = 0;
}
