#include "tensor/scattered.h"

#include "base/memory.h"

#define SCATTERED_MIN (256 * KIB)

/* All of them together may take this part of the room. */
#define SHARE_OF_ROOM 16

#define PREFETCHED KIB

struct piece {
    size_t end; /* in the tensor */
    struct span bytes;
};

struct scattered {
    struct deferred deferred;
    const void *owner;
    size_t count;
    struct piece pieces[];
};

static atomic_size_t bytes_held;

static const struct scattered *scattered_of(const struct tensor *tensor)
{
    return CONTAINER_OF(tensor, struct scattered, deferred.tensor);
}

static const struct piece *find_piece(const struct scattered *scattered, size_t offset)
{
    const struct piece *first = scattered->pieces;

    for (size_t count = scattered->count; count > 1; count -= count / 2)
        first += first[count / 2 - 1].end <= offset ? count / 2 : 0;
    return first;
}

struct span scattered_at(const struct tensor *tensor, size_t offset)
{
    const struct piece *piece = find_piece(scattered_of(tensor), offset);
    size_t left = piece->end - offset;

    return (struct span){piece->bytes.data + (piece->bytes.size - left), left};
}

void scattered_read(const struct tensor *tensor, size_t offset, size_t size, void *to)
{
    for (size_t done = 0, part; done < size; done += part) {
        struct span from = scattered_at(tensor, offset + done);

        part = MIN(from.size, size - done);
        memcpy((char *)to + done, from.data, part);
        for (size_t line = part; line < MIN(from.size, part + PREFETCHED); line += CACHE_LINE)
            __builtin_prefetch(from.data + line);
    }
}

static struct status *fill(struct deferred *deferred, struct tensor *target)
{
    scattered_read(&deferred->tensor, 0, tensor_bytes(&deferred->tensor), target->data);
    return NULL;
}

static void release(struct deferred *deferred)
{
    size_t bytes = tensor_bytes(&deferred->tensor);

    object_unref(scattered_of(&deferred->tensor)->owner);
    bytes_held -= bytes;
    budget_refund(bytes);
}

/* Others may be reading the pieces, so they stay even if one holder has made a copy. */
static const struct deferred_source source = {.fill = fill, .release = release, .is_kept = true};

bool tensor_is_scattered(const struct tensor *tensor)
{
    return tensor_is_deferred(tensor) &&
           CONTAINER_OF(tensor, struct deferred, tensor)->source == &source;
}

bool scattered_is_wanted(enum dtype dtype, size_t bytes)
{
    return (dtype == DT_FLOAT || dtype == DT_DOUBLE) && bytes >= SCATTERED_MIN &&
           bytes_held + bytes <= budget_room() / SHARE_OF_ROOM;
}

struct status *scattered_new(enum dtype dtype, const struct shape *shape,
                             struct wire_reader elements, const void *owner, struct tensor **tensor)
{
    size_t bytes = elements.left, count = 0;
    struct scattered *new;

    for (struct wire_reader rest = elements; wire_take_piece(&rest).size;)
        count++;
    TRY(budget_charge(bytes));

    struct status *status =
        deferred_new(&source, dtype, shape, sizeof *new + count * sizeof new->pieces[0], &new);
    if (status) {
        budget_refund(bytes);
        return status;
    }
    bytes_held += bytes;
    new->owner = object_ref(owner);
    for (; new->count < count; new->count++) {
        struct span piece = wire_take_piece(&elements);

        new->pieces[new->count] = (struct piece){bytes - elements.left, piece};
    }
    *tensor = &new->deferred.tensor;
    return NULL;
}
