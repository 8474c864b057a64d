#include "storage/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/local_draft.h"

/* Folders. The first two return 0 or an errno. */

static int sync_folder(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* A folder that may be written but not listed cannot be synced, nor can any on some mounts. */
    if (fd < 0)
        return errno == EACCES ? 0 : errno;

    int error = fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
    close(fd);
    return error;
}

/* Replaces place->folder with the folder in it called `name`. */
static int descend(struct place *place, struct span name, bool may_make)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    char string[NAME_MAX + 1] = "";

    if (name.size > NAME_MAX)
        return ENAMETOOLONG;
    memcpy(string, name.data, name.size);

    int inner = openat(place->folder, string, flags);
    if (inner < 0 && errno == ENOENT && may_make) {
        int error = mkdirat(place->folder, string, 0777) == 0 ? sync_folder(place->folder) : errno;

        if (error && error != EEXIST)
            return error;
        inner = openat(place->folder, string, flags);
    }
    if (inner < 0)
        return errno;
    close(place->folder);
    place->folder = inner;
    return 0;
}

static struct status *enter(struct place *place, size_t size, size_t root_size, bool make_folders)
{
    struct span rest = {place->path, size};

    place->folder = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = place->folder < 0 ? errno : 0;
    span_take_prefix(&rest, "/");
    while (rest.size && !error) {
        struct span name = span_take_until(&rest, '/');
        bool in_root = (size_t)(name.data + name.size - place->path) >= root_size;

        error = descend(place, name, make_folders && in_root);
    }
    return error ? place_failure(place, make_folders ? "create" : "open", error) : NULL;
}

struct status *place_sync_folder(const struct place *place)
{
    int error = sync_folder(place->folder);

    return error ? place_failure(place, "sync the folder of", error) : NULL;
}

static struct status *open_listing(const struct place *inside, DIR **listing)
{
    int fd = openat(inside->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *opened = fd < 0 ? NULL : fdopendir(fd);
    struct status *status = opened ? NULL : place_failure(inside, "list", errno);

    if (opened)
        *listing = opened;
    else if (fd >= 0)
        close(fd);
    return status;
}

struct status *listing_open(const struct storage *storage, struct span path, DIR **listing)
{
    struct place place;

    TRY(storage_find(storage, path, PLACE_INSIDE, &place));

    struct status *status = open_listing(&place, listing);
    place_done(&place);
    return status;
}

const char *listing_next(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, ".."))
            return entry->d_name;
    return NULL;
}

static struct status *list(const struct place *inside, struct visitor *visitor)
{
    struct status *status = NULL;
    DIR *listing;

    TRY(open_listing(inside, &listing));
    for (const char *name; !status && (name = listing_next(listing));)
        status = visitor->visit(visitor, name, true);
    closedir(listing);
    return status;
}

static void remove_file(const struct place *place, bool with_folder)
{
    struct span path = {place->path, (size_t)(place_name(place) - place->path)};
    struct place folder;

    unlinkat(place->folder, place_name(place), 0);
    if (!with_folder)
        return;

    struct status *status = storage_find(place->storage, path, 0, &folder);
    if (!status)
        unlinkat(folder.folder, place_name(&folder), AT_REMOVEDIR);
    place_done(&folder);
    object_unref(status);
}

/* Files */

/* The caller closes `fd` even after a failure, unless it is negative. */
static struct status *open_regular(const struct place *place, int mode, int *fd, size_t *size)
{
    struct stat facts;

    *fd = openat(place->folder, place_name(place),
                 mode | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    if (*fd < 0 || fstat(*fd, &facts) < 0)
        return place_failure(place, "open", errno);
    if (!S_ISREG(facts.st_mode))
        return place_blame(place, failed_precondition("not a regular file"));
    *size = (size_t)facts.st_size;
    return NULL;
}

static struct status *open_file(struct file *file)
{
    return open_regular(&file->place, O_RDONLY, &file->fd, &file->size);
}

static struct status *read_file(const struct file *file, size_t offset, void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, (char *)to + done, size - done, (off_t)(offset + done));

        if (got < 0 && errno != EINTR)
            return place_failure(&file->place, "read", errno);
        if (got == 0)
            return file_cut_short(file, offset + done);
        done += (size_t)MAX(got, 0);
    }
    return NULL;
}

/* Small enough to be checksummed while it is in the cache. */
static size_t stride(void)
{
    return 256 * KIB;
}

static void present_path(const struct file *file, char path[PATH_MAX])
{
    char link[32];
    struct stat facts;

    snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);

    ssize_t size =
        fstat(file->fd, &facts) == 0 && facts.st_nlink ? readlink(link, path, PATH_MAX - 1) : 0;
    path[MAX(size, 0)] = '\0';
}

static void close_file(struct file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

static struct status *append(const struct place *place, struct span bytes)
{
    int fd;
    struct status *status = open_regular(place, O_WRONLY | O_APPEND | O_CREAT, &fd, &(size_t){0});
    int error = status ? 0 : write_fully(fd, bytes);

    if (fd >= 0)
        close(fd);
    return error ? place_failure(place, "write", error) : status;
}

const struct driver local_driver = {
    .enter = enter,
    .list = list,
    .remove = remove_file,
    .open = open_file,
    .read = read_file,
    .stride = stride,
    .present_path = present_path,
    .close = close_file,
    .append = append,
    .move = local_move,
    .draft_size = sizeof(struct local_draft),
    .begin = local_begin,
    .flush = local_flush,
    .finish = local_finish,
    .publish = local_publish,
    .make_lasting = place_sync_folder,
    .discard = local_discard,
};
