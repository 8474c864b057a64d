#include "storage/bucket/upload.h"

#include "base/arena.h"
#include "base/memory.h"
#include "storage/bucket/download.h"

/* A further part is put in flight only while memory has room for so many. */
#define SPARE_PARTS 4

static struct multipart *multipart_of(struct draft *draft)
{
    return &CONTAINER_OF(draft, struct upload, draft)->multipart;
}

/* Passes `status` on. A failed upload is aborted here, on a thread that may wait. */
static struct status *abort_if_failed(struct draft *draft, struct status *status)
{
    if (status)
        multipart_done(multipart_of(draft));
    return place_explain(&draft->place, "write", status);
}

static struct status *take_stage(struct draft *draft)
{
    struct multipart *multipart = multipart_of(draft);
    size_t size = multipart_stream_part_size(multipart->count);
    void *block;

    TRY(multipart_send(multipart, REQUEST_LANES - 1));
    while (multipart->requests.count && budget_spare() < SPARE_PARTS * size)
        TRY(multipart_send(multipart, multipart->requests.count - 1));
    TRY(bulk_alloc(size, &block));
    draft->stage = block;
    draft->stage_size = size;
    return NULL;
}

static struct status *give_stage(struct draft *draft)
{
    void *block = draft->stage;

    draft->stage = NULL;
    return multipart_add(multipart_of(draft), block, draft->stage_size, draft->staged);
}

struct status *upload_begin(struct draft *draft)
{
    multipart_init(multipart_of(draft), draft->place.store, draft->place.path);
    return take_stage(draft);
}

struct status *upload_flush(struct draft *draft)
{
    struct status *status = give_stage(draft);

    return abort_if_failed(draft, status ? status : take_stage(draft));
}

struct status *upload_finish(struct draft *draft)
{
    struct status *status = give_stage(draft);

    return abort_if_failed(draft, status ? status : multipart_send(multipart_of(draft), 0));
}

struct status *upload_publish(struct draft *draft)
{
    return abort_if_failed(draft, multipart_complete(multipart_of(draft)));
}

void upload_discard(struct draft *draft)
{
    multipart_done(multipart_of(draft));
    bulk_free(draft->stage, draft->stage_size);
}

/* Moving. S3 copies in parts, which stay unseen until all objects have been copied. Cloud Storage
 * cannot, but copies an object of any size in one quick request. */

struct copy {
    struct list link;
    const char *from, *to, *tag;
    struct multipart multipart;
};

struct moving {
    struct arena *arena;
    struct store *store;
    struct list copies;
};

static struct status *stage_copy(struct moving *moving, const struct file *source, const char *to)
{
    struct copy *copy;

    ARENA_TRY(moving->arena, copy, 1);
    if (!(copy->from = arena_string(moving->arena, span_of(source->place.path))) ||
        !(copy->tag = arena_string(moving->arena, span_of(download_tag(source)))) ||
        !(copy->to = arena_string(moving->arena, span_of(to))))
        return arena_failure(moving->arena);
    multipart_init(&copy->multipart, moving->store, copy->to);
    list_append(&moving->copies, &copy->link);
    return moving->store->kind == STORE_S3 ? multipart_add_copy(&copy->multipart, source) : NULL;
}

static struct status *prepare_move(void *moving, const struct place *from, const struct place *to)
{
    struct file source;

    TRY(file_open(from->storage, span_of(from->path), &source));

    struct status *status =
        string_equal(from->path, to->path) ? NULL : stage_copy(moving, &source, to->path);
    file_done(&source);
    return place_explain(from, "copy", status);
}

static struct status *publish_copy(struct store *store, struct copy *copy)
{
    struct request request = {"PUT", copy->to};

    if (store->kind == STORE_S3)
        return multipart_complete(&copy->multipart);
    request_add_source(&request, store, copy->from, copy->tag);

    struct status *status = request_perform(store, &request);
    request_done(&request);
    return status;
}

/* To stop between two names would leave a mixture. */
static struct status *publish_all(struct moving *moving, struct draft *last)
{
    const struct cancellation *heeded = storage_heed(NULL);
    struct status *status = NULL;

    LIST_EACH (copy, &moving->copies, struct copy, link)
        if (!status)
            status =
                status_prefix(publish_copy(moving->store, copy), "cannot write %s: ", copy->to);
    storage_heed(heeded);
    return status ? status : drafts_publish(&last, 1);
}

static struct status *remove_source(UNUSED void *context, const struct place *from,
                                    const struct place *to)
{
    if (!string_equal(from->path, to->path))
        file_remove(from, false);
    return NULL;
}

struct status *upload_move(const struct move *moves, size_t count, struct draft *last)
{
    struct moving moving = {.store = last->place.store, .copies = LIST_INIT(moving.copies)};
    const struct storage *storage = last->place.storage;
    struct status *status;

    TRY(arena_new(&moving.arena));
    if (!(status = moves_each(storage, moves, count, prepare_move, &moving)) &&
        !(status = publish_all(&moving, last)))
        object_unref(moves_each(storage, moves, count, remove_source, NULL));
    LIST_EACH (copy, &moving.copies, struct copy, link)
        multipart_done(&copy->multipart);
    object_unref(moving.arena);
    return status;
}
