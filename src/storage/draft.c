#include "storage/draft.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "storage/driver.h"
#include "storage/path.h"

/* Copied and checksummed in one go, while it is in the cache. */
#define PORTION (64 * KIB)

static void draft_destroy(void *self)
{
    struct draft *draft = self;

    draft->place.driver->discard(draft);
    place_done(&draft->place);
    mem_free(draft);
}

struct status *draft_new(const struct storage *storage, struct span path, unsigned options,
                         struct draft **draft)
{
    struct place place;

    TRY(storage_find(storage, path, options | PLACE_MAKE_FOLDERS, &place));

    struct draft *new = mem_zalloc(1, place.driver->draft_size);
    if (!new) {
        place_done(&place);
        return status_no_memory();
    }
    object_init(&new->object, draft_destroy);
    new->place = place;

    struct status *status = place.driver->begin(new);
    if (status)
        object_unref(new);
    else
        *draft = new;
    return status;
}

static struct status *write_portions(struct draft *draft, draft_fetch_fn *fetch, void *context,
                                     size_t size, size_t most, uint32_t *checksum)
{
    for (size_t done = 0; done < size;) {
        if (draft->staged == draft->stage_size) {
            TRY(draft->place.driver->flush(draft));
            draft->written += draft->staged;
            draft->staged = 0;
        }

        size_t portion = MIN(MIN(size - done, most), draft->stage_size - draft->staged);
        char *copy = draft->stage + draft->staged;

        TRY(fetch(context, copy, portion));
        if (checksum)
            *checksum = checksum_extend(*checksum, copy, portion);
        done += portion;
        draft->staged += portion;
    }
    return NULL;
}

struct status *draft_write_from(struct draft *draft, draft_fetch_fn *fetch, void *context,
                                size_t size, uint32_t *checksum)
{
    return write_portions(draft, fetch, context, size, PORTION, checksum);
}

static struct status *fetch_from_memory(void *context, void *to, size_t size)
{
    const char **next = context;

    memcpy(to, *next, size);
    *next += size;
    return NULL;
}

struct status *draft_write(struct draft *draft, const void *data, size_t size, uint32_t *checksum)
{
    const char *next = data;

    return draft_write_from(draft, fetch_from_memory, &next, size, checksum);
}

struct file_reader {
    const struct file *file;
    size_t offset;
};

static struct status *fetch_from_file(void *context, void *to, size_t size)
{
    struct file_reader *reader = context;

    TRY(storage_cancelled());
    reader->offset += size;
    return file_read(reader->file, reader->offset - size, to, size);
}

struct status *draft_write_file(struct draft *draft, const struct file *file)
{
    return write_portions(draft, fetch_from_file, &(struct file_reader){file}, file->size, SIZE_MAX,
                          NULL);
}

size_t draft_size(const struct draft *draft)
{
    return draft->written + draft->staged;
}

const struct place *draft_place(const struct draft *draft)
{
    return &draft->place;
}

struct status *draft_finish(struct draft *draft)
{
    return draft->place.driver->finish(draft);
}

struct status *drafts_publish(struct draft *const *drafts, size_t count)
{
    /* To stop between two names would leave a mixture. */
    const struct cancellation *heeded = storage_heed(NULL);
    struct status *status = NULL;

    for (size_t i = 0; i < count && !status; i++)
        status = drafts[i]->place.driver->publish(drafts[i]);
    for (size_t i = 0; i < count && !status; i++)
        if (drafts[i]->place.driver->make_lasting)
            status = drafts[i]->place.driver->make_lasting(&drafts[i]->place);
    storage_heed(heeded);
    return status;
}

struct status *draft_commit(struct draft *draft)
{
    TRY(draft_finish(draft));
    return drafts_publish(&draft, 1);
}

static struct status *check_same_kind(const struct place *from, const struct place *to)
{
    if (span_equal(url_scheme(span_of(from->path)), url_scheme(span_of(to->path))))
        return NULL;
    return place_explain(from, "move", unimplemented("%s is in another kind of storage", to->path));
}

struct status *moves_each(const struct storage *storage, const struct move *moves, size_t count,
                          move_fn *work, void *context)
{
    struct status *status = NULL;

    for (size_t i = 0; i < count && !status; i++) {
        struct place from, to;

        TRY(storage_find(storage, moves[i].from, 0, &from));
        if (!(status = storage_find(storage, moves[i].to, 0, &to)) &&
            !(status = check_same_kind(&from, &to)))
            status = work(context, &from, &to);
        place_done(&from);
        place_done(&to);
    }
    return status;
}

struct status *drafts_move(const struct move *moves, size_t count, struct draft *last)
{
    return last->place.driver->move(moves, count, last);
}
