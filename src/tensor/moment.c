/* Old values are kept in grains, and found by the chunk of the tensor that they lie in. A grain
 * that a moment has not kept is being changed by nobody, so under the history's lock a reader can
 * take each grain from one place or the other. */
#include "tensor/moment.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/memory.h"

#define GRAIN ((size_t)256)
#define CHUNK_GRAINS ((size_t)4096)
#define CHUNK (GRAIN * CHUNK_GRAINS)
#define PAGE_GRAINS 15

/* How much is done under the lock at a time. */
#define ROWS_AT_ONCE 256
#define BYTES_AT_ONCE (64 * KIB)

struct page {
    struct page *older;
    uint16_t count, numbers[PAGE_GRAINS]; /* within the chunk */
    char grains[PAGE_GRAINS][GRAIN];
};

struct chunk {
    uint64_t is_kept[CHUNK_GRAINS / 64];
    struct page *newest;
};

struct history {
    struct object object; /* the tensor holds it, and each moment */
    pthread_mutex_t lock; /* guards the moments' fields too */
    struct list moments;
    atomic_size_t count;
    _Atomic int64_t newest;
};

struct moment {
    struct deferred deferred;
    struct history *history;
    struct tensor *live; /* a reference; NULL once it has been abandoned */
    struct list link;
    bool is_shareable;      /* `live` is still this value */
    struct status *failure; /* to keep something */
    size_t first_chunk;     /* those before it have been read for the last time */
    struct chunk *chunks[];
};

static atomic_size_t kept_bytes;

static struct moment *moment_of(struct deferred *deferred)
{
    return CONTAINER_OF(deferred, struct moment, deferred);
}

static size_t moment_bytes(const struct moment *moment)
{
    return tensor_bytes(&moment->deferred.tensor);
}

static void history_destroy(void *self)
{
    pthread_mutex_destroy(&((struct history *)self)->lock);
    mem_free(self);
}

size_t moments_count(const struct tensor *tensor)
{
    const struct history *history = tensor->history;

    return history ? history->count : 0;
}

int64_t moments_newest(const struct tensor *tensor)
{
    return tensor->history->newest;
}

size_t moments_kept_bytes(void)
{
    return kept_bytes;
}

/* Keeping */

static void *allocate(struct moment *moment, size_t size)
{
    void *block;

    if ((moment->failure = bulk_alloc(size, &block)))
        return NULL;
    kept_bytes += size;
    return block;
}

static void discard(void *block, size_t size)
{
    kept_bytes -= size;
    bulk_free(block, size);
}

static void forget_chunks(struct moment *moment, size_t end)
{
    for (; moment->first_chunk < end; moment->first_chunk++) {
        struct chunk *chunk = moment->chunks[moment->first_chunk];

        for (struct page *page; chunk && (page = chunk->newest); discard(page, sizeof *page))
            chunk->newest = page->older;
        if (chunk)
            discard(chunk, sizeof *chunk);
    }
}

static size_t grain_size(const struct moment *moment, size_t grain)
{
    return MIN(GRAIN, moment_bytes(moment) - grain * GRAIN);
}

static void keep_grain(struct moment *moment, size_t grain, const char *bytes)
{
    struct chunk **place = &moment->chunks[grain / CHUNK_GRAINS], *chunk = *place;
    size_t number = grain % CHUNK_GRAINS;

    if (!chunk) {
        if (!(chunk = *place = allocate(moment, sizeof *chunk)))
            return;
        *chunk = (struct chunk){0};
    }
    if (chunk->is_kept[number / 64] >> number % 64 & 1)
        return;

    struct page *page = chunk->newest;
    if (!page || page->count == PAGE_GRAINS) {
        if (!(page = allocate(moment, sizeof *page)))
            return;
        page->older = chunk->newest;
        page->count = 0;
        chunk->newest = page;
    }
    memcpy(page->grains[page->count], bytes, grain_size(moment, grain));
    page->numbers[page->count++] = (uint16_t)number;
    chunk->is_kept[number / 64] |= UINT64_C(1) << number % 64;
}

static void keep_range(struct moment *moment, size_t begin, size_t end)
{
    end = MIN(end, moment_bytes(moment));
    begin = MAX(begin, moment->first_chunk * CHUNK);
    for (size_t grain = begin / GRAIN; begin < end && grain * GRAIN < end && !moment->failure;
         grain++)
        keep_grain(moment, grain, (const char *)moment->live->data + grain * GRAIN);
}

void moments_keep(struct tensor *tensor, const int64_t *rows, int64_t row_count, size_t row_bytes)
{
    struct history *history = tensor->history;

    for (int64_t first = 0; first < row_count && moments_count(tensor); first += ROWS_AT_ONCE) {
        pthread_mutex_lock(&history->lock);
        LIST_EACH (moment, &history->moments, struct moment, link)
            for (int64_t i = first; i < MIN(first + ROWS_AT_ONCE, row_count); i++)
                if (rows[i] >= 0)
                    keep_range(moment, (size_t)rows[i] * row_bytes,
                               ((size_t)rows[i] + 1) * row_bytes);
        pthread_mutex_unlock(&history->lock);
    }
}

void moments_keep_bytes(struct tensor *tensor, size_t begin, size_t end)
{
    struct history *history = tensor->history;

    for (; begin < end && moments_count(tensor); begin += BYTES_AT_ONCE) {
        pthread_mutex_lock(&history->lock);
        LIST_EACH (moment, &history->moments, struct moment, link)
            keep_range(moment, begin, MIN(begin + BYTES_AT_ONCE, end));
        pthread_mutex_unlock(&history->lock);
    }
}

size_t moments_cost(const struct tensor *tensor, int64_t row_count, size_t row_bytes)
{
    size_t bytes = tensor_bytes(tensor), all = DIVIDE_UP(bytes, GRAIN);
    size_t per_row = DIVIDE_UP(row_bytes, GRAIN) + (row_bytes % GRAIN != 0);
    size_t grains =
        per_row && (size_t)row_count > all / per_row ? all : (size_t)row_count * per_row;
    size_t chunks = MIN(grains, DIVIDE_UP(bytes, CHUNK));

    return moments_count(tensor) *
           ((grains / PAGE_GRAINS + chunks) * sizeof(struct page) + chunks * sizeof(struct chunk));
}

bool moments_claim(struct tensor *tensor)
{
    struct history *history = tensor->history;

    if (!history)
        return tensor_is_exclusive(tensor);
    pthread_mutex_lock(&history->lock);
    bool is_ours = tensor_has_holders(tensor, 1 + history->count);
    LIST_EACH (moment, &history->moments, struct moment, link)
        moment->is_shareable &= !is_ours;
    pthread_mutex_unlock(&history->lock);
    return is_ours;
}

struct status *moments_grow(struct tensor **tensor, int64_t rows)
{
    struct tensor *old = object_ref(*tensor);
    struct history *history = old->history;

    if (history)
        pthread_mutex_lock(&history->lock);
    struct status *status = tensor_grow(tensor, rows);
    if (history)
        pthread_mutex_unlock(&history->lock);
    object_unref(old);
    return status;
}

/* Reading */

/* Overwrites `to`, which holds the live bytes from `begin` to `end`, with what one chunk keeps. */
static void restore_grains(const struct moment *moment, size_t chunk, size_t begin, size_t end,
                           char *to)
{
    const struct page *page = moment->chunks[chunk] ? moment->chunks[chunk]->newest : NULL;

    for (; page; page = page->older) {
        for (size_t i = 0; i < page->count; i++) {
            size_t start = chunk * CHUNK + page->numbers[i] * GRAIN;
            size_t from = MAX(start, begin), until = MIN(start + GRAIN, end);

            if (from < until)
                memcpy(to + (from - begin), page->grains[i] + (from - start), until - from);
        }
    }
}

/* Copies the runs of grains that the chunk does not keep; the others may be changing. */
static void copy_live(const struct moment *moment, const struct chunk *chunk, size_t begin,
                      size_t end, char *to)
{
    const char *live = moment->live->data;
    size_t run = begin;

    for (size_t grain = begin / GRAIN; chunk && grain * GRAIN < end; grain++) {
        size_t number = grain % CHUNK_GRAINS;

        if (!(chunk->is_kept[number / 64] >> number % 64 & 1))
            continue;
        if (run < grain * GRAIN)
            memcpy(to + (run - begin), live + run, grain * GRAIN - run);
        run = (grain + 1) * GRAIN;
    }
    if (run < end)
        memcpy(to + (run - begin), live + run, end - run);
}

static struct status *read_moment(struct deferred *deferred, size_t offset, size_t size, void *to,
                                  bool is_last)
{
    struct moment *moment = moment_of(deferred);
    struct history *history = moment->history;
    struct status *status = NULL;

    for (size_t begin = offset, end; begin < offset + size && !status; begin = end) {
        size_t chunk = begin / CHUNK;
        char *place = (char *)to + (begin - offset);

        end = MIN(MIN(offset + size, begin + BYTES_AT_ONCE), (chunk + 1) * CHUNK);
        pthread_mutex_lock(&history->lock);
        if (!(status = object_ref(moment->failure))) {
            copy_live(moment, moment->chunks[chunk], begin, end, place);
            restore_grains(moment, chunk, begin, end, place);
        }
        if (is_last)
            forget_chunks(moment, end / CHUNK);
        pthread_mutex_unlock(&history->lock);
    }
    return status_prefix(status, "the value that was read could not be kept: ");
}

static struct status *fill_from_moment(struct deferred *deferred, struct tensor *target)
{
    return read_moment(deferred, 0, tensor_bytes(&deferred->tensor), target->data, false);
}

static struct tensor *peek_at_moment(struct deferred *deferred)
{
    struct moment *moment = moment_of(deferred);
    struct history *history = moment->history;

    pthread_mutex_lock(&history->lock);
    struct tensor *plain = moment->is_shareable ? object_ref(moment->live) : NULL;
    pthread_mutex_unlock(&history->lock);
    return plain;
}

/* Ending */

/* With the lock held, or moments_claim could take the reference for a reader's, and the update
 * would copy the whole tensor. */
static void detach(struct moment *moment)
{
    list_remove(&moment->link);
    object_unref(moment->live);
    moment->live = NULL;
    moment->is_shareable = false;
    moment->history->count--;
}

static void release_moment(struct deferred *deferred)
{
    struct moment *moment = moment_of(deferred);

    pthread_mutex_lock(&moment->history->lock);
    if (moment->live)
        detach(moment);
    pthread_mutex_unlock(&moment->history->lock);
    forget_chunks(moment, DIVIDE_UP(moment_bytes(moment), CHUNK));
    object_unref(moment->failure);
    object_unref(moment->history);
}

void moments_abandon(struct tensor *tensor)
{
    static struct status abandoned = STATUS_CONSTANT(
        STATUS_RESOURCE_EXHAUSTED, "it was not used, and server.memory_limit left no room for both "
                                   "it and a later update or restore");
    struct history *history = tensor->history;

    pthread_mutex_lock(&history->lock);
    LIST_EACH (moment, &history->moments, struct moment, link) {
        detach(moment);
        forget_chunks(moment, DIVIDE_UP(moment_bytes(moment), CHUNK));
        if (!moment->failure)
            moment->failure = &abandoned;
    }
    pthread_mutex_unlock(&history->lock);
}

/* Taking */

static size_t bytes_of_shape(const struct tensor *tensor, const struct shape *shape)
{
    return (size_t)shape_product(shape, 0, shape->rank) * dtype_size(tensor->dtype);
}

bool moment_is_possible(const struct tensor *tensor, const struct shape *shape)
{
    return !dtype_is_boxed(tensor->dtype) && bytes_of_shape(tensor, shape) >= DEFERRED_MIN_BYTES &&
           moments_count(tensor) < MOMENTS_MAX;
}

/* Two variables may share one tensor, so two threads may be here. */
static struct status *add_history(struct tensor *tensor)
{
    struct history *new = mem_zalloc(1, sizeof *new), *none = NULL;

    if (!new)
        return status_no_memory();
    object_init(&new->object, history_destroy);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->moments);
    if (!atomic_compare_exchange_strong(&tensor->history, &none, new))
        object_unref(new);
    return NULL;
}

static const struct deferred_source source = {fill_from_moment, peek_at_moment, read_moment,
                                              release_moment};

struct status *moment_take(struct tensor *tensor, const struct shape *shape, bool may_share,
                           struct tensor **moment)
{
    size_t chunks = DIVIDE_UP(bytes_of_shape(tensor, shape), CHUNK);
    struct moment *new;

    if (!tensor->history)
        TRY(add_history(tensor));
    TRY(deferred_new(&source, tensor->dtype, shape, sizeof *new + chunks * sizeof(struct chunk *),
                     &new));
    new->is_shareable = may_share;

    struct history *history = tensor->history;
    pthread_mutex_lock(&history->lock);
    new->history = object_ref(history);
    new->live = object_ref(tensor);
    list_append(&history->moments, &new->link);
    history->count++;
    history->newest = clock_now();
    pthread_mutex_unlock(&history->lock);
    *moment = &new->deferred.tensor;
    return NULL;
}

/* Handing over */

struct tensor *moment_live(const struct tensor *moment)
{
    struct deferred *deferred = (struct deferred *)moment;

    if (!tensor_is_deferred(moment) || deferred->source != &source || moment_of(deferred)->failure)
        return NULL;
    return moment_of(deferred)->live;
}

void moment_each_kept(const struct tensor *moment,
                      void (*visit)(void *context, size_t offset, struct span bytes), void *context)
{
    const struct moment *self = moment_of((struct deferred *)moment);

    for (size_t i = self->first_chunk; i < DIVIDE_UP(moment_bytes(self), CHUNK); i++) {
        for (struct page *page = self->chunks[i] ? self->chunks[i]->newest : NULL; page;
             page = page->older) {
            for (size_t j = 0; j < page->count; j++) {
                size_t grain = i * CHUNK_GRAINS + page->numbers[j];

                visit(context, grain * GRAIN,
                      (struct span){page->grains[j], grain_size(self, grain)});
            }
        }
    }
}

struct status *moment_restore(struct tensor *moment, size_t offset, struct span bytes)
{
    struct moment *self = moment_of((struct deferred *)moment);

    if (offset % GRAIN || offset >= moment_bytes(self) ||
        bytes.size != grain_size(self, offset / GRAIN))
        return status_new(STATUS_DATA_LOSS, "old rows do not fit the value that was read");
    keep_grain(self, offset / GRAIN, bytes.data);
    return object_ref(self->failure);
}
