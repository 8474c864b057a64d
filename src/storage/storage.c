#include "storage/storage.h"

#include <errno.h>
#include <unistd.h>

#include "base/memory.h"
#include "storage/bucket/store.h"
#include "storage/driver.h"
#include "storage/path.h"
#include "storage/roots.h"

/* What one set of options comes to. It is counted, and never changes. */
struct setup {
    struct object object;
    struct roots roots;
    struct store *stores[STORE_KIND_COUNT]; /* those that a root names */
};

struct storage {
    struct object object;
    pthread_mutex_t lock;
    struct setup *setup; /* under the lock */
    char task[];
};

static void setup_destroy(void *self)
{
    struct setup *setup = self;

    roots_done(&setup->roots);
    for (enum store_kind kind = 0; kind < STORE_KIND_COUNT; kind++)
        object_unref(setup->stores[kind]);
    mem_free(setup);
}

static struct status *set_up(struct setup *setup, const struct storage_options *options)
{
    TRY(roots_init(&setup->roots, options));
    for (enum store_kind kind = 0; kind < STORE_KIND_COUNT; kind++)
        if (roots_have_scheme(&setup->roots, span_of(store_schemes[kind])))
            TRY(store_new(kind, &options->buckets, &setup->stores[kind]));
    return NULL;
}

struct status *storage_configure(struct storage *storage, const struct storage_options *options)
{
    struct setup *setup = mem_zalloc(1, sizeof *setup);

    if (!setup)
        return status_no_memory();
    object_init(&setup->object, setup_destroy);

    struct status *status = set_up(setup, options);
    if (!status) {
        pthread_mutex_lock(&storage->lock);
        struct setup *old = storage->setup;
        storage->setup = setup;
        setup = old;
        pthread_mutex_unlock(&storage->lock);
    }
    object_unref(setup);
    return status_prefix(status, "storage.roots: ");
}

struct status *storage_check(const struct storage_options *options)
{
    struct roots roots = {0};
    struct status *status = roots_init(&roots, options);

    roots_done(&roots);
    return status;
}

static void storage_destroy(void *self)
{
    struct storage *storage = self;

    object_unref(storage->setup);
    pthread_mutex_destroy(&storage->lock);
    mem_free(storage);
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

    struct status *status = storage_configure(new, &(struct storage_options){roots, count});
    if (status)
        object_unref(new);
    else
        *storage = new;
    return status;
}

static _Thread_local const struct cancellation *heeded;

const struct cancellation *storage_heed(const struct cancellation *cancellation)
{
    const struct cancellation *before = heeded;

    heeded = cancellation;
    return before;
}

struct status *storage_cancelled(void)
{
    return heeded ? object_ref(cancellation_reason(heeded)) : NULL;
}

/* Finding */

struct search {
    const struct setup *setup;
    unsigned options;
    struct place *place;
};

static NEVER_NULL struct status *refusal(const struct search *search, struct span path)
{
    struct buffer roots = {0};

    roots_describe(&search->setup->roots, &roots);

    struct status *status = status_new(
        STATUS_PERMISSION_DENIED,
        "%.*s is not inside the folders that the setting storage.roots allows on %s (%s); "
        "tensorworker.serve() takes it as storage={\"roots\": [...]}",
        SPAN_ARGS(path), search->place->storage->task, buffer_string(&roots));
    buffer_done(&roots);
    return status;
}

static NEVER_NULL struct status *unresolved(const struct search *search, struct span path,
                                            int error)
{
    return status_from_errno(error, "cannot resolve \"%.*s\" on %s", SPAN_ARGS(path),
                             search->place->storage->task);
}

static struct status *enter(const struct search *search)
{
    struct place *place = search->place;
    struct span folder = span_of(place->path);

    if (folder.size && !(search->options & PLACE_INSIDE))
        folder.size = (size_t)(place_name(place) - 1 - place->path);

    size_t root_size = roots_length(&search->setup->roots, folder);
    if (root_size == SIZE_MAX || (!*place->path && !(search->options & PLACE_INSIDE)))
        return refusal(search, span_of(*place->path ? place->path : "/"));
    return place->driver->enter(place, folder.size, root_size,
                                search->options & PLACE_MAKE_FOLDERS);
}

static struct status *find_local(const struct search *search, struct span path)
{
    struct place *place = search->place;
    int error = path_resolve(path, search->options & (PLACE_FOLLOW | PLACE_INSIDE), place->path);

    if (error)
        return unresolved(search, path, error);
    for (enum store_kind kind = 0; kind < STORE_KIND_COUNT; kind++)
        if (search->setup->stores[kind] &&
            store_relies_on(search->setup->stores[kind], place->path))
            return place_blame(place, status_new(STATUS_PERMISSION_DENIED,
                                                 "no graph may touch the credentials for buckets"));
    return enter(search);
}

static struct status *find_in_bucket(const struct search *search, struct store *store,
                                     struct span url)
{
    struct place *place = search->place;

    if (search->options & PLACE_INSIDE && url.data[url.size - 1] == '/')
        url.size--;
    if (url.size >= sizeof place->path)
        return unresolved(search, url, ENAMETOOLONG);
    if (memchr(url.data, '\0', url.size) || !utf8_is_valid(url))
        return unresolved(search, url, EILSEQ);
    *(char *)mempcpy(place->path, url.data, url.size) = '\0';
    place->driver = &bucket_driver;
    place->store = object_ref(store);
    return enter(search);
}

static struct status *find_url(const struct search *search, struct span url, struct span scheme)
{
    const struct roots *roots = &search->setup->roots;
    enum store_kind kind = store_kind_of(scheme);
    struct buffer mounted = {0};

    if (kind == STORE_KIND_COUNT && !roots_mount_scheme(roots, scheme))
        return unimplemented("File system scheme '%.*s' not implemented: on %s, map it to a folder "
                             "with the setting storage.mounts (file: '%.*s')",
                             SPAN_ARGS(scheme), search->place->storage->task, SPAN_ARGS(url));
    if (url_has_dots(url))
        return status_prefix(refusal(search, url), "with a name that is . or .., ");
    if (!roots_follow_mount(roots, url, &mounted))
        return kind < STORE_KIND_COUNT && search->setup->stores[kind]
                   ? find_in_bucket(search, search->setup->stores[kind], url)
                   : refusal(search, url);

    struct status *status =
        mounted.failure ? buffer_status(&mounted) : find_local(search, buffer_span(&mounted));
    buffer_done(&mounted);
    return status;
}

static struct status *find(const struct search *search, struct span path)
{
    struct span scheme = url_scheme(path);

    if (!scheme.size)
        return find_local(search, path);
    if (!span_take_prefix(&path, "file://"))
        return find_url(search, path, scheme);

    /* As in TensorFlow, this is the path that follows the host. */
    size_t host_size = span_take_until(&(struct span){path.data, path.size}, '/').size;
    return find_local(search, (struct span){path.data + host_size, path.size - host_size});
}

struct status *storage_find(const struct storage *storage, struct span path, unsigned options,
                            struct place *place)
{
    pthread_mutex_t *lock = (pthread_mutex_t *)&storage->lock;

    pthread_mutex_lock(lock);
    const struct setup *setup = object_ref(storage->setup);
    pthread_mutex_unlock(lock);

    *place = (struct place){storage, &local_driver, .folder = -1};
    struct status *status = find(&(struct search){setup, options, place}, path);
    if (status)
        place_done(place);
    object_unref(setup);
    return status;
}

struct status *storage_list(const struct storage *storage, struct span folder,
                            struct visitor *visitor)
{
    struct place place;
    struct status *status = storage_find(storage, folder, PLACE_INSIDE, &place);

    if (status_code(status) == STATUS_NOT_FOUND ||
        status_code(status) == STATUS_FAILED_PRECONDITION) {
        object_unref(status);
        return NULL;
    }
    TRY(status);
    status = place.driver->list(&place, visitor);
    place_done(&place);
    return status;
}

/* Places */

void place_done(struct place *place)
{
    if (place->folder >= 0)
        close(place->folder);
    object_unref(place->store);
    place->folder = -1;
    place->store = NULL;
}

struct status *place_failure(const struct place *place, const char *verb, int error)
{
    return status_from_errno(error, "cannot %s %.1024s on %s", verb, place->path,
                             place->storage->task);
}

struct status *place_explain(const struct place *place, const char *verb, struct status *status)
{
    return status_prefix(place_blame(place, status), "cannot %s ", verb);
}

struct status *place_blame(const struct place *place, struct status *status)
{
    return status_prefix(status, "%.1024s on %s: ", place->path, place->storage->task);
}
