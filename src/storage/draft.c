#include "storage/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/hash.h"
#include "base/memory.h"

/* Each full stage goes to the disk with O_DIRECT. That takes a quarter of the CPU that the page
 * cache does, and evicts nothing for the sake of a file that is seldom read. */
#define STAGE_SIZE (4 * MIB)
#define STAGE_ALIGNMENT (4 * KIB)
#define BLOCK_SIZE (STAGE_SIZE + STAGE_ALIGNMENT)

/* Copied and checksummed in one go, while it is in the cache. */
#define PORTION (64 * KIB)

struct draft {
    struct object object;
    struct place place;
    char temporary[sizeof DRAFT_NAME_PREFIX + 16]; /* "" while there is no such file */
    int fd;
    int replaced; /* the file that had our name, kept so that renaming need not wait to free it */
    void *block;
    char *stage; /* in `block` */
    size_t staged, written;
    bool direct;
};

static void draft_destroy(void *self)
{
    struct draft *draft = self;

    if (draft->fd >= 0)
        close(draft->fd);
    if (draft->replaced >= 0)
        close(draft->replaced);
    if (*draft->temporary)
        unlinkat(draft->place.folder, draft->temporary, 0);
    place_done(&draft->place);
    bulk_free(draft->block, BLOCK_SIZE);
    mem_free(draft);
}

static struct status *create(struct draft *draft, const struct storage *storage, struct span path,
                             unsigned options)
{
    char name[sizeof draft->temporary];

    TRY(storage_find(storage, path, options | PLACE_MAKE_FOLDERS, &draft->place));
    TRY(bulk_alloc(BLOCK_SIZE, &draft->block));
    draft->stage = (char *)draft->block + -(uintptr_t)draft->block % STAGE_ALIGNMENT;

    snprintf(name, sizeof name, DRAFT_NAME_PREFIX "%016" PRIx64, random_id());
    draft->fd = openat(draft->place.folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft->fd < 0)
        return place_failure(&draft->place, "create", errno);
    memcpy(draft->temporary, name, sizeof name);
    return NULL;
}

struct status *draft_new(const struct storage *storage, struct span path, unsigned options,
                         struct draft **draft)
{
    struct draft *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, draft_destroy);
    new->fd = new->replaced = new->place.folder = -1;

    struct status *status = create(new, storage, path, options);
    if (status)
        object_unref(new);
    else
        *draft = new;
    return status;
}

/* Returns whether the mode changed. Some file systems refuse O_DIRECT. */
static bool set_direct(struct draft *draft, bool direct)
{
    if (draft->direct == direct || fcntl(draft->fd, F_SETFL, direct ? O_DIRECT : 0) < 0)
        return false;
    draft->direct = direct;
    return true;
}

static struct status *flush(struct draft *draft)
{
    if (draft->staged < STAGE_SIZE)
        set_direct(draft, false);
    else if (!draft->written)
        set_direct(draft, true);

    for (size_t done = 0; done < draft->staged;) {
        ssize_t put = write(draft->fd, draft->stage + done, draft->staged - done);
        int error = put < 0 ? errno : put == 0 ? ENOSPC : 0;

        /* Other file systems refuse O_DIRECT only now, and all do after a partial write. */
        if (error && error != EINTR && !(error == EINVAL && set_direct(draft, false)))
            return place_failure(&draft->place, "write", error);
        done += (size_t)MAX(put, 0);
    }
    draft->written += draft->staged;
    draft->staged = 0;
    return NULL;
}

struct status *draft_write_from(struct draft *draft, draft_fetch_fn *fetch, void *context,
                                size_t size, uint32_t *checksum)
{
    for (size_t done = 0; done < size;) {
        size_t portion = MIN(MIN(size - done, PORTION), STAGE_SIZE - draft->staged);
        char *copy = draft->stage + draft->staged;

        TRY(fetch(context, copy, portion));
        if (checksum)
            *checksum = checksum_extend(*checksum, copy, portion);
        done += portion;
        draft->staged += portion;
        if (draft->staged == STAGE_SIZE)
            TRY(flush(draft));
    }
    return NULL;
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
    TRY(flush(draft));
    bulk_free(draft->block, BLOCK_SIZE);
    draft->block = draft->stage = NULL;

    int error = fsync(draft->fd) < 0 ? errno : 0;
    if (close(draft->fd) < 0 && !error)
        error = errno;
    draft->fd = -1;
    if (error)
        return place_failure(&draft->place, "write", error);
    draft->replaced =
        openat(draft->place.folder, place_name(&draft->place), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return NULL;
}

struct status *draft_open(const struct draft *draft, struct file *file)
{
    int fd = openat(draft->place.folder, draft->temporary,
                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return place_failure(&draft->place, "open", errno);
    *file = (struct file){draft->place, fd, draft_size(draft)};
    file->place.folder = -1;
    return NULL;
}

struct status *drafts_publish(struct draft *const *drafts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct place *place = &drafts[i]->place;

        if (renameat(place->folder, drafts[i]->temporary, place->folder, place_name(place)) < 0)
            return place_failure(place, "write", errno);
        drafts[i]->temporary[0] = '\0';
    }
    for (size_t i = 0; i < count; i++)
        TRY(place_sync_folder(&drafts[i]->place));
    return NULL;
}
