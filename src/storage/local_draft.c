#include "storage/local_draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"

/* Each full stage goes to the disk with O_DIRECT. That takes a quarter of the CPU that the page
 * cache does, and evicts nothing for the sake of a file that is seldom read. */
#define STAGE_SIZE (4 * MIB)
#define STAGE_ALIGNMENT (4 * KIB)
#define BLOCK_SIZE (STAGE_SIZE + STAGE_ALIGNMENT)

static struct local_draft *local_of(struct draft *draft)
{
    return CONTAINER_OF(draft, struct local_draft, draft);
}

void local_discard(struct draft *draft)
{
    struct local_draft *local = local_of(draft);

    if (local->fd >= 0)
        close(local->fd);
    if (local->replaced >= 0)
        close(local->replaced);
    if (*local->temporary)
        unlinkat(draft->place.folder, local->temporary, 0);
    bulk_free(local->block, BLOCK_SIZE);
}

struct status *local_begin(struct draft *draft)
{
    struct local_draft *local = local_of(draft);
    char name[sizeof local->temporary];

    local->fd = local->replaced = -1;
    TRY(bulk_alloc(BLOCK_SIZE, &local->block));
    draft->stage = (char *)local->block + -(uintptr_t)local->block % STAGE_ALIGNMENT;
    draft->stage_size = STAGE_SIZE;

    snprintf(name, sizeof name, DRAFT_NAME_PREFIX "%016" PRIx64, random_id());
    local->fd = openat(draft->place.folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (local->fd < 0)
        return place_failure(&draft->place, "create", errno);
    memcpy(local->temporary, name, sizeof name);
    return NULL;
}

/* Writing. The functions that return an int give 0 or an errno. */

/* Leaves in `bytes` what it could not write. */
static int write_some(int fd, struct span *bytes)
{
    while (bytes->size) {
        ssize_t put = write(fd, bytes->data, bytes->size);

        if (put > 0)
            *bytes = (struct span){bytes->data + put, bytes->size - (size_t)put};
        else if (put == 0 || errno != EINTR)
            return put ? errno : ENOSPC;
    }
    return 0;
}

int write_fully(int fd, struct span bytes)
{
    return write_some(fd, &bytes);
}

static int sync_and_close(int fd)
{
    int error = fsync(fd) < 0 ? errno : 0;

    return close(fd) < 0 && !error ? errno : error;
}

/* Returns whether the mode changed. Some file systems refuse O_DIRECT. */
static bool set_direct(struct local_draft *local, bool direct)
{
    if (local->direct == direct || fcntl(local->fd, F_SETFL, direct ? O_DIRECT : 0) < 0)
        return false;
    local->direct = direct;
    return true;
}

struct status *local_flush(struct draft *draft)
{
    struct local_draft *local = local_of(draft);
    struct span rest = {draft->stage, draft->staged};

    if (draft->staged < STAGE_SIZE)
        set_direct(local, false);
    else if (!draft->written)
        set_direct(local, true);

    /* Other file systems refuse O_DIRECT only now, and all do after a partial write. */
    int error = write_some(local->fd, &rest);
    if (error == EINVAL && set_direct(local, false))
        error = write_some(local->fd, &rest);

    /* Otherwise the disk would begin only at the sync, which also reports what fails here. */
    if (!error && !local->direct && draft->staged == STAGE_SIZE)
        sync_file_range(local->fd, (off_t)draft->written, STAGE_SIZE, SYNC_FILE_RANGE_WRITE);
    return error ? place_failure(&draft->place, "write", error) : NULL;
}

struct status *local_finish(struct draft *draft)
{
    struct local_draft *local = local_of(draft);

    TRY(local_flush(draft));
    bulk_free(local->block, BLOCK_SIZE);
    local->block = draft->stage = NULL;

    int error = sync_and_close(local->fd);
    local->fd = -1;
    if (error)
        return place_failure(&draft->place, "write", error);
    local->replaced =
        openat(draft->place.folder, place_name(&draft->place), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return NULL;
}

/* Renaming */

static int copy_contents(int from, int to)
{
    char block[256 * KIB];
    int error = 0;

    for (ssize_t got; !error && (got = read(from, block, sizeof block));)
        error = got > 0 ? write_fully(to, (struct span){block, (size_t)got})
                        : (errno == EINTR ? 0 : errno);
    return error;
}

/* Writes a new file, from its start to its end, which is all that some mounts allow. */
static int copy_to(int from, const struct place *to)
{
    unlinkat(to->folder, place_name(to), 0);

    int fd = openat(to->folder, place_name(to), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno;

    int error = copy_contents(from, fd), closing = sync_and_close(fd);
    if (error || closing)
        unlinkat(to->folder, place_name(to), 0);
    return error ? error : closing;
}

/* Mounts of object stores each have their own way to say that they cannot rename. */
static int rename_or_copy(int folder, const char *name, const struct place *to)
{
    if (renameat(folder, name, to->folder, place_name(to)) == 0)
        return 0;
    if (errno != ENOSYS && errno != ENOTSUP && errno != EPERM && errno != EXDEV)
        return errno;

    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno;

    int error = copy_to(fd, to);
    close(fd);
    if (!error)
        unlinkat(folder, name, 0);
    return error;
}

struct status *local_publish(struct draft *draft)
{
    struct local_draft *local = local_of(draft);
    int error = rename_or_copy(draft->place.folder, local->temporary, &draft->place);

    if (error)
        return place_failure(&draft->place, "write", error);
    local->temporary[0] = '\0';
    return NULL;
}

/* A file that a stock task wrote has not been synced. */
static struct status *sync_source(UNUSED void *context, const struct place *from,
                                  UNUSED const struct place *to)
{
    struct file file;

    TRY(file_open(from->storage, span_of(from->path), &file));

    struct status *status = fsync(file.fd) < 0 ? place_failure(&file.place, "sync", errno) : NULL;
    file_done(&file);
    return status;
}

static struct status *move_file(UNUSED void *context, const struct place *from,
                                const struct place *to)
{
    int error =
        string_equal(from->path, to->path) ? 0 : rename_or_copy(from->folder, place_name(from), to);

    return error ? place_failure(from, "move", error) : NULL;
}

struct status *local_move(const struct move *moves, size_t count, struct draft *last)
{
    TRY(moves_each(last->place.storage, moves, count, sync_source, NULL));
    TRY(moves_each(last->place.storage, moves, count, move_file, NULL));
    return drafts_publish(&last, 1);
}
