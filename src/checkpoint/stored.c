#include "checkpoint/stored.h"

#include "base/memory.h"
#include "checkpoint/whereabouts.h"

struct piece {
    const struct shard *shard;
    uint64_t offset, size;
    uint32_t checksum;
};

/* Slices are large and few tensors need them, so they follow the pieces only if they are used. */
struct stored {
    struct deferred deferred;
    struct slice *slices; /* the wanted one, and then each piece's; or NULL */
    size_t count;
    struct piece pieces[];
};

static void shard_destroy(void *self)
{
    struct shard *shard = self;

    file_done(&shard->file);
    object_unref(shard->file.place.storage);
    mem_free(shard);
}

struct status *shard_new(struct file *file, struct shard **shard)
{
    struct shard *new = mem_alloc(sizeof *new);

    if (!new) {
        file_done(file);
        return status_no_memory();
    }
    place_done(&file->place);
    object_init(&new->object, shard_destroy);
    new->file = *file;
    object_ref(file->place.storage);
    *shard = new;
    return NULL;
}

static struct stored *stored_of(const struct tensor *tensor)
{
    return CONTAINER_OF(tensor, struct stored, deferred.tensor);
}

static struct status *read_pieces(const struct stored *stored,
                                  const struct cancellation *cancellation, struct tensor *target)
{
    const struct tensor *tensor = &stored->deferred.tensor;
    struct slice whole;

    slice_of_whole(&tensor->shape, &whole);
    for (size_t i = 0; i < stored->count; i++) {
        const struct piece *piece = &stored->pieces[i];
        const struct slice *source = stored->slices ? &stored->slices[1 + i] : &whole;
        const struct entry entry = {.dtype = tensor->dtype,
                                    .shape = source->shape,
                                    .offset = piece->offset,
                                    .size = piece->size,
                                    .checksum = piece->checksum};

        TRY(stream_read(&piece->shard->file, &entry, source,
                        stored->slices ? stored->slices : &whole, cancellation, target));
    }
    return NULL;
}

/* It cannot be cancelled, since it may be writing over the only copy of a variable. */
static struct status *fill(struct deferred *deferred, struct tensor *target)
{
    const struct cancellation *heeded = storage_heed(NULL);
    struct status *status = read_pieces(stored_of(&deferred->tensor), NULL, target);

    storage_heed(heeded);
    return status;
}

static void release(struct deferred *deferred)
{
    const struct stored *stored = stored_of(&deferred->tensor);

    for (size_t i = 0; i < stored->count; i++)
        object_unref(stored->pieces[i].shard);
}

static const struct deferred_source stored_source = {.fill = fill, .release = release};

struct status *stored_new(enum dtype dtype, const struct shape *shape, const struct slice *wanted,
                          size_t piece_count, struct tensor **stored)
{
    size_t slices_at = sizeof(struct stored) + piece_count * sizeof(struct piece);
    struct stored *new;

    TRY(deferred_new(&stored_source, dtype, shape,
                     slices_at + (wanted ? 1 + piece_count : 0) * sizeof *wanted, &new));
    if (wanted)
        new->slices = memcpy((char *)new + slices_at, wanted, sizeof *wanted);
    *stored = &new->deferred.tensor;
    return NULL;
}

void stored_add_piece(struct tensor *stored, const struct shard *shard, const struct entry *entry,
                      const struct slice *source)
{
    struct stored *self = stored_of(stored);

    self->pieces[self->count++] =
        (struct piece){object_ref(shard), entry->offset, entry->size, entry->checksum};
    if (self->slices)
        self->slices[self->count] = *source;
    if (stored->dtype == DT_STRING)
        self->deferred.footprint += entry->size;
}

struct status *stored_check(struct tensor *stored, const struct cancellation *cancellation)
{
    TRY(read_pieces(stored_of(stored), cancellation, NULL));
    stored_of(stored)->deferred.was_checked = true;
    return NULL;
}

bool whereabouts_of(const struct tensor *tensor, struct whereabouts *where)
{
    const struct stored *stored = stored_of(tensor);

    if (!tensor_is_deferred(tensor) || stored->deferred.source != &stored_source ||
        stored->slices || dtype_is_boxed(tensor->dtype))
        return false;
    file_present_path(&stored->pieces[0].shard->file, where->path);
    where->offset = stored->pieces[0].offset;
    where->checksum = stored->pieces[0].checksum;
    where->was_checked = stored->deferred.was_checked;
    return true;
}

struct status *whereabouts_open(const struct whereabouts *where, const struct storage *storage,
                                enum dtype dtype, const struct shape *shape, struct tensor **tensor)
{
    struct shard *shard;
    struct file file;

    TRY(file_open(storage, span_of(where->path), &file));
    TRY(shard_new(&file, &shard));

    struct status *status = stored_new(dtype, shape, NULL, 1, tensor);
    if (!status) {
        stored_add_piece(*tensor, shard,
                         &(struct entry){.offset = where->offset,
                                         .size = tensor_bytes(*tensor),
                                         .checksum = where->checksum},
                         NULL);
        stored_of(*tensor)->deferred.was_checked = where->was_checked;
    }
    object_unref(shard);
    return status;
}
