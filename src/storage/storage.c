#include "storage/storage.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#define LINKS_MAX 40 /* as Linux allows */

struct storage {
    struct object object;
    pthread_mutex_t lock;
    struct buffer roots; /* under the lock: resolved, and each followed by NUL */
    char task[];
};

/* Resolving. In a resolved path each name follows a slash, so the top folder is "". The functions
 * of this part return 0 or an errno. */

struct resolver {
    char *resolved;
    char pending[PATH_MAX];
    struct span rest; /* of `pending` */
    int links;
};

static void drop_last_name(char *resolved)
{
    char *slash = strrchr(resolved, '/');

    if (slash)
        *slash = '\0';
}

static int add_name(char *resolved, struct span name)
{
    size_t size = strlen(resolved);

    if (size + 1 + name.size >= PATH_MAX)
        return ENAMETOOLONG;
    resolved[size++] = '/';
    memcpy(resolved + size, name.data, name.size);
    resolved[size + name.size] = '\0';
    return 0;
}

/* If the last name is a link, puts its target before the names still to come. Whatever cannot be
 * read as a link stays as it is: opening it will say why, once it is known to be within a root. */
static int expand_link(struct resolver *resolver)
{
    char target[PATH_MAX];
    ssize_t size = readlink(resolver->resolved, target, sizeof target);

    if (size <= 0)
        return 0;
    if (++resolver->links > LINKS_MAX)
        return ELOOP;
    if ((size_t)size + 1 + resolver->rest.size > sizeof resolver->pending)
        return ENAMETOOLONG;
    memmove(resolver->pending + size + 1, resolver->rest.data, resolver->rest.size);
    memcpy(resolver->pending, target, (size_t)size);
    resolver->pending[size] = '/';
    resolver->rest = (struct span){resolver->pending, (size_t)size + 1 + resolver->rest.size};
    if (target[0] == '/')
        resolver->resolved[0] = '\0';
    else
        drop_last_name(resolver->resolved);
    return 0;
}

static int resolve(struct span path, bool follow_last, char resolved[PATH_MAX])
{
    struct resolver resolver = {.resolved = resolved};
    int error = 0;

    resolved[0] = '\0';
    if (!path.size)
        return ENOENT;
    if (memchr(path.data, '\0', path.size))
        return EINVAL;
    if (path.size >= PATH_MAX)
        return ENAMETOOLONG;
    if (path.data[0] != '/' && !getcwd(resolved, PATH_MAX))
        return errno;
    if (string_equal(resolved, "/"))
        resolved[0] = '\0';

    resolver.rest = (struct span){memcpy(resolver.pending, path.data, path.size), path.size};
    while (resolver.rest.size && !error) {
        struct span name = span_take_until(&resolver.rest, '/');

        if (span_equal(name, span_of(".."))) {
            drop_last_name(resolved);
        } else if (name.size && !span_equal(name, span_of("."))) {
            error = add_name(resolved, name);
            if (!error && (follow_last || resolver.rest.size))
                error = expand_link(&resolver);
        }
    }
    return error;
}

/* The roots */

static void storage_destroy(void *self)
{
    struct storage *storage = self;

    buffer_done(&storage->roots);
    pthread_mutex_destroy(&storage->lock);
    mem_free(storage);
}

static struct status *resolve_roots(const char *const *roots, size_t count, struct buffer *list)
{
    for (size_t i = 0; i < count; i++) {
        char resolved[PATH_MAX];
        int error = resolve(span_of(roots[i]), true, resolved);

        if (error)
            return status_from_errno(error, "storage.roots: cannot resolve \"%s\"", roots[i]);
        buffer_append(list, resolved, strlen(resolved) + 1);
    }
    return buffer_status(list);
}

struct status *storage_set_roots(struct storage *storage, const char *const *roots, size_t count)
{
    struct buffer list = {0};
    struct status *status = resolve_roots(roots, count, &list);

    if (!status) {
        pthread_mutex_lock(&storage->lock);
        struct buffer old = storage->roots;
        storage->roots = list;
        list = old;
        pthread_mutex_unlock(&storage->lock);
    }
    buffer_done(&list);
    return status;
}

struct status *storage_new(const char *const *roots, size_t count, const char *task,
                           struct storage **storage)
{
    struct storage *new = mem_zalloc(1, sizeof *new + strlen(task) + 1);

    if (!new)
        return status_no_memory();
    object_init(&new->object, storage_destroy);
    pthread_mutex_init(&new->lock, NULL);
    memcpy(new->task, task, strlen(task) + 1);

    struct status *status = storage_set_roots(new, roots, count);
    if (status)
        object_unref(new);
    else
        *storage = new;
    return status;
}

/* The length of the shortest root that is the resolved `folder` or holds it, or SIZE_MAX. */
static size_t root_length(const struct storage *storage, struct span folder)
{
    size_t shortest = SIZE_MAX;

    pthread_mutex_lock((pthread_mutex_t *)&storage->lock);
    for (struct span roots = buffer_span(&storage->roots); roots.size;) {
        struct span rest = folder;

        if (span_take_prefix(&rest, span_take_until(&roots, '\0').data) &&
            (!rest.size || rest.data[0] == '/'))
            shortest = MIN(shortest, folder.size - rest.size);
    }
    pthread_mutex_unlock((pthread_mutex_t *)&storage->lock);
    return shortest;
}

static NEVER_NULL struct status *refusal(const struct place *place)
{
    const struct storage *storage = place->storage;
    struct buffer roots = {0};

    pthread_mutex_lock((pthread_mutex_t *)&storage->lock);
    for (struct span rest = buffer_span(&storage->roots); rest.size;) {
        const char *root = span_take_until(&rest, '\0').data;

        buffer_printf(&roots, "%s%s", roots.size ? ", " : "", *root ? root : "/");
    }
    pthread_mutex_unlock((pthread_mutex_t *)&storage->lock);

    struct status *status =
        status_new(STATUS_PERMISSION_DENIED,
                   "%.1024s is not inside the folders that the setting storage.roots allows on %s "
                   "(%s)",
                   *place->path ? place->path : "/", storage->task,
                   roots.size ? buffer_string(&roots) : "none");
    buffer_done(&roots);
    return status;
}

/* Finding */

/* As in TensorFlow, a file:// URL is the path that follows its host. */
static struct status *strip_scheme(const struct storage *storage, struct span *path)
{
    size_t size = 0;

    while (size < path->size &&
           (isalnum((unsigned char)path->data[size]) || path->data[size] == '.'))
        size++;

    struct span scheme = {path->data, size};
    struct span rest = {size ? path->data + size : "", size ? path->size - size : 0};
    if (!span_take_prefix(&rest, "://"))
        return NULL;
    if (!span_equal(scheme, span_of("file")))
        return unimplemented("File system scheme '%.*s' not implemented: %s reaches only local and "
                             "mounted folders (file: '%.*s')",
                             SPAN_ARGS(scheme), storage->task, SPAN_ARGS(*path));

    const char *slash = memchr(rest.data, '/', rest.size);
    *path = slash ? (struct span){slash, (size_t)(rest.data + rest.size - slash)} : span_of("");
    return NULL;
}

static struct status *start_place(const struct storage *storage, struct span path, bool follow_last,
                                  struct place *place)
{
    place->storage = storage;
    place->folder = -1;
    TRY(strip_scheme(storage, &path));

    int error = resolve(path, follow_last, place->path);
    if (error)
        return status_from_errno(error, "cannot resolve \"%.*s\" on %s", SPAN_ARGS(path),
                                 storage->task);
    return NULL;
}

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

/* Opens the folder that the first `size` bytes of place->path name, if a root holds it. */
static struct status *enter_folder(struct place *place, size_t size, bool make_folders)
{
    struct span rest = {place->path, size};
    size_t root = root_length(place->storage, rest);

    if (root == SIZE_MAX)
        return refusal(place);

    place->folder = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = place->folder < 0 ? errno : 0;
    span_take_prefix(&rest, "/");
    while (rest.size && !error) {
        struct span name = span_take_until(&rest, '/');
        bool in_root = (size_t)(name.data + name.size - place->path) >= root;

        error = descend(place, name, make_folders && in_root);
    }
    if (!error)
        return NULL;
    place_done(place);
    return place_failure(place, make_folders ? "create" : "open", error);
}

struct status *storage_find(const struct storage *storage, struct span path, unsigned options,
                            struct place *place)
{
    TRY(start_place(storage, path, options & PLACE_FOLLOW, place));

    const char *slash = strrchr(place->path, '/');
    if (!slash)
        return refusal(place);
    return enter_folder(place, (size_t)(slash - place->path), options & PLACE_MAKE_FOLDERS);
}

struct status *storage_list(const struct storage *storage, struct span path, DIR **listing)
{
    struct place place;

    TRY(start_place(storage, path, true, &place));
    TRY(enter_folder(&place, strlen(place.path), false));

    int fd = openat(place.folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *opened = fd < 0 ? NULL : fdopendir(fd);
    struct status *status = opened ? NULL : place_failure(&place, "list", errno);
    if (opened)
        *listing = opened;
    else if (fd >= 0)
        close(fd);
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

void place_done(struct place *place)
{
    if (place->folder >= 0)
        close(place->folder);
    place->folder = -1;
}

struct status *place_failure(const struct place *place, const char *verb, int error)
{
    return status_from_errno(error, "cannot %s %.1024s on %s", verb, place->path,
                             place->storage->task);
}

struct status *place_blame(const struct place *place, struct status *status)
{
    return status_prefix(status, "%.1024s on %s: ", place->path, place->storage->task);
}

struct status *place_sync_folder(const struct place *place)
{
    int error = sync_folder(place->folder);

    return error ? place_failure(place, "sync the folder of", error) : NULL;
}
