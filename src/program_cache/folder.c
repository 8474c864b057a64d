#include "program_cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heritage.h"
#include "base/log.h"
#include "base/memory.h"
#include "program_cache/format.h"
#include "storage/local.h"

#define SUFFIX ".program"
#define DAMAGED_SUFFIX ".damaged"

struct program_folder {
    struct storage *storage; /* with this folder as its one root */
    DIR *listing;
    int lock;
    char path[];
};

struct path {
    char string[PATH_MAX + NAME_MAX];
};

static struct path path_of(const struct program_folder *folder, uint64_t id, const char *suffix)
{
    struct path path;

    snprintf(path.string, sizeof path.string, "%s/%016" PRIx64 "%s", folder->path, id, suffix);
    return path;
}

/* A storage makes no folder above its root, so this one has the top for a root. */
static struct status *make_folder(const struct program_folder *folder, const char *task)
{
    struct storage *everywhere;
    struct place place;

    TRY(storage_new((const char *[]){"/"}, 1, task, &everywhere));
    struct status *status = storage_find(everywhere, span_of(path_of(folder, 0, SUFFIX).string),
                                         PLACE_MAKE_FOLDERS, &place);
    place_done(&place);
    object_unref(everywhere);
    return status;
}

/* A lock goes with its descriptor, so the next process can have it while this one still does. */
static struct status *lock_folder(struct program_folder *folder)
{
    int listing = dirfd(folder->listing);
    char key[sizeof "lock  " + 40];
    struct stat file;

    if (fstat(listing, &file) < 0)
        return status_from_errno(errno, "cannot examine %s", folder->path);
    snprintf(key, sizeof key, "lock %ju %ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    if ((folder->lock = heritage_take(key)) < 0 &&
        (folder->lock = fcntl(listing, F_DUPFD_CLOEXEC, 0)) < 0)
        return status_from_errno(errno, "cannot lock %s", folder->path);
    /* Any other error means a file system without locks, which is no reason to give up. */
    if (flock(folder->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return failed_precondition("another daemon is using %s", folder->path);
    return heritage_offer(key, folder->lock);
}

static struct status *set_up(struct program_folder *folder, const char *task)
{
    TRY(make_folder(folder, task));
    TRY(storage_new((const char *[]){folder->path}, 1, task, &folder->storage));
    TRY(listing_open(folder->storage, span_of(folder->path), &folder->listing));
    return lock_folder(folder);
}

struct status *program_folder_open(const char *path, const char *task,
                                   struct program_folder **folder)
{
    size_t size = strlen(path) + 1;
    struct program_folder *new = mem_zalloc(1, sizeof *new + size);

    if (!new)
        return status_no_memory();
    new->lock = -1;
    memcpy(new->path, path, size);

    struct status *status = set_up(new, task);
    if (status)
        program_folder_close(new);
    else
        *folder = new;
    return status;
}

void program_folder_close(struct program_folder *folder)
{
    if (!folder)
        return;
    if (folder->lock >= 0) {
        heritage_withdraw(folder->lock);
        close(folder->lock);
    }
    if (folder->listing)
        closedir(folder->listing);
    object_unref(folder->storage);
    mem_free(folder);
}

/* Loading */

struct stored {
    uint64_t id;
    int64_t written;
};

static int oldest_first(const void *a, const void *b)
{
    const struct stored *first = a, *second = b;

    return (first->written > second->written) - (first->written < second->written);
}

static bool parse_name(const char *name, uint64_t *id)
{
    const size_t digits = 2 * sizeof *id;

    return strspn(name, "0123456789abcdef") == digits && string_equal(name + digits, SUFFIX) &&
           span_to_unsigned((struct span){name, digits}, 16, id);
}

/* Also removes what a killed daemon was still writing. */
static void list_files(struct program_folder *folder, struct buffer *files)
{
    int fd = dirfd(folder->listing);

    for (const char *name; (name = listing_next(folder->listing));) {
        struct span rest = span_of(name);
        struct stored file;
        struct stat facts;

        if (span_take_prefix(&rest, DRAFT_NAME_PREFIX)) {
            unlinkat(fd, name, 0);
        } else if (parse_name(name, &file.id) &&
                   fstatat(fd, name, &facts, AT_SYMLINK_NOFOLLOW) == 0) {
            file.written = facts.st_mtim.tv_sec * SECOND + facts.st_mtim.tv_nsec;
            buffer_append(files, &file, sizeof file);
        }
    }
}

static struct status *read_entry(const struct program_folder *folder, struct program_entry *entry)
{
    struct file file;

    TRY(file_open(folder->storage, span_of(path_of(folder, entry->file_id, SUFFIX).string), &file));
    struct status *status = program_file_read(&file, entry);
    file_done(&file);
    return status;
}

static void report_unread(const struct program_folder *folder, uint64_t id,
                          const struct status *why)
{
    struct path path = path_of(folder, id, SUFFIX), aside = path_of(folder, id, DAMAGED_SUFFIX);

    if (why->code != STATUS_DATA_LOSS)
        log_warning("program cache: %s is left unread: %s", path.string, why->message);
    else if (rename(path.string, aside.string) == 0)
        log_warning("program cache: a damaged file is set aside as %s: %s", aside.string,
                    why->message);
    else
        log_warning("program cache: %s is damaged (%s) and cannot be set aside: %s", path.string,
                    why->message, strerror(errno));
}

struct status *program_folder_load(struct program_folder *folder,
                                   struct status *(*found)(void *context,
                                                           struct program_entry *entry),
                                   void *context, size_t *damaged)
{
    struct buffer list = {0};

    list_files(folder, &list);
    struct stored *files = (void *)list.data;
    size_t count = list.size / sizeof *files;
    struct status *status = buffer_status(&list);

    if (count)
        qsort(files, count, sizeof *files, oldest_first);
    for (size_t i = 0; i < count && !status; i++) {
        struct program_entry *entry;

        if ((status = program_entry_new(&entry)))
            break;
        entry->file_id = files[i].id;

        struct status *unread = read_entry(folder, entry);
        if (unread)
            report_unread(folder, entry->file_id, unread);
        else
            status = found(context, entry);
        *damaged += status_code(unread) == STATUS_DATA_LOSS;
        object_unref(unread);
        object_unref(entry);
    }
    buffer_done(&list);
    return status;
}

/* Changing */

struct status *program_folder_save(struct program_folder *folder, const struct program_entry *entry,
                                   bool is_pinned)
{
    struct draft *draft;

    TRY(draft_new(folder->storage, span_of(path_of(folder, entry->file_id, SUFFIX).string), 0,
                  &draft));
    struct status *status = program_file_write(draft, entry, is_pinned);
    if (!status)
        status = draft_commit(draft);
    object_unref(draft);
    return status;
}

struct status *program_folder_remove(struct program_folder *folder,
                                     const struct program_entry *entry)
{
    struct path path = path_of(folder, entry->file_id, SUFFIX);

    if (unlink(path.string) < 0 && errno != ENOENT)
        return status_from_errno(errno, "cannot remove %s", path.string);
    return NULL;
}

struct status *program_folder_sync(struct program_folder *folder)
{
    if (fsync(dirfd(folder->listing)) < 0 && errno != EINVAL)
        return status_from_errno(errno, "cannot sync %s", folder->path);
    return NULL;
}
