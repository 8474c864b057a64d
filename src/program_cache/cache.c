#include "program_cache/cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "program_cache/folder.h"

/* Bounds the files and the bookkeeping, which the size of tiny programs would not. */
#define ENTRIES_MAX 65536

struct program_cache {
    struct program_folder *folder; /* may be NULL */

    /* Held from finding that a key is free until its entry is in, and taken before `lock`. */
    pthread_mutex_t changing;

    pthread_mutex_t lock;    /* guards the rest, and is never held while the disk works */
    struct map entries;      /* by name; holds a reference to each */
    struct map whole_by_uid; /* those that were put */
    struct list unpinned;    /* least recently used first */
    size_t max_size, pinned_count;
    struct program_cache_stats stats;
};

struct status *program_cache_new(size_t max_size, struct program_cache **cache)
{
    struct program_cache *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->changing, NULL);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->unpinned);
    new->max_size = max_size;
    *cache = new;
    return NULL;
}

void program_cache_free(struct program_cache *cache)
{
    if (!cache)
        return;
    map_clear(&cache->whole_by_uid);
    MAP_EACH (entry, &cache->entries, struct program_entry, by_name) {
        map_remove(&cache->entries, &entry->by_name);
        object_unref(entry);
    }
    program_folder_close(cache->folder);
    pthread_mutex_destroy(&cache->lock);
    pthread_mutex_destroy(&cache->changing);
    mem_free(cache);
}

/* The tables. These need `lock`. */

/* That of a whole entry is like no query's. */
static struct program_name name_of(const struct program_query *query, bool is_whole)
{
    struct program_name name;

    if (!is_whole)
        return program_query_name(query);
    snprintf(name.string, sizeof name.string, "all of %.*s", SPAN_ARGS(query->key));
    return name;
}

static struct program_entry *named(const struct program_cache *cache,
                                   const struct program_query *query, bool is_whole)
{
    struct program_name name = name_of(query, is_whole);

    return MAP_FIND(&cache->entries, name.string, strlen(name.string), struct program_entry,
                    by_name);
}

static struct program_entry *with_uid(const struct program_cache *cache, int64_t uid)
{
    return MAP_FIND(&cache->whole_by_uid, &uid, sizeof uid, struct program_entry, by_uid);
}

static struct program_entry *look_up(const struct program_cache *cache,
                                     const struct program_query *query)
{
    struct program_entry *whole =
        query->key.size ? named(cache, query, true) : with_uid(cache, query->uid);

    return whole ? whole : named(cache, query, false);
}

/* Puts it among the pinned, or last among the others. */
static void enlist(struct program_cache *cache, struct program_entry *entry)
{
    cache->pinned_count += entry->is_pinned;
    if (entry->is_pinned)
        cache->stats.pinned_bytes += entry->size;
    else
        list_append(&cache->unpinned, &entry->by_use);
}

static void delist(struct program_cache *cache, struct program_entry *entry)
{
    cache->pinned_count -= entry->is_pinned;
    if (entry->is_pinned)
        cache->stats.pinned_bytes -= entry->size;
    list_remove(&entry->by_use);
}

static void refresh(struct program_cache *cache, struct program_entry *entry, bool is_pinned)
{
    delist(cache, entry);
    entry->is_pinned = is_pinned;
    enlist(cache, entry);
}

static struct status *insert(struct program_cache *cache, struct program_entry *entry)
{
    const char *name =
        arena_string(entry->arena, span_of(name_of(&entry->query, entry->is_whole).string));

    if (!name)
        return arena_failure(entry->arena);
    TRY(map_insert(&cache->entries, &entry->by_name, name, strlen(name)));

    struct status *status = entry->is_whole ? map_insert(&cache->whole_by_uid, &entry->by_uid,
                                                         &entry->query.uid, sizeof entry->query.uid)
                                            : NULL;
    if (status) {
        map_remove(&cache->entries, &entry->by_name);
        return status;
    }
    enlist(cache, object_ref(entry));
    cache->stats.common.entries++;
    cache->stats.common.bytes += entry->size;
    return NULL;
}

/* Moves the entry, with the cache's reference, to `doomed`. Accepts NULL. */
static void take_out(struct program_cache *cache, struct program_entry *entry, struct list *doomed)
{
    if (!entry)
        return;
    map_remove(&cache->entries, &entry->by_name);
    if (entry->is_whole)
        map_remove(&cache->whole_by_uid, &entry->by_uid);
    delist(cache, entry);
    list_append(doomed, &entry->by_use);
    cache->stats.common.entries--;
    cache->stats.common.bytes -= entry->size;
}

static void trim(struct program_cache *cache, struct list *doomed)
{
    struct cache_stats *stats = &cache->stats.common;

    LIST_EACH (entry, &cache->unpinned, struct program_entry, by_use) {
        if (stats->bytes <= cache->max_size && stats->entries <= ENTRIES_MAX)
            break;
        take_out(cache, entry, doomed);
        stats->evictions++;
    }
}

/* Dropping */

/* Empties `doomed`, whatever happens, and returns the first failure. */
static struct status *discard(struct program_cache *cache, struct list *doomed)
{
    struct status *first = NULL;

    LIST_EACH (entry, doomed, struct program_entry, by_use) {
        struct status *status = cache->folder ? program_folder_remove(cache->folder, entry) : NULL;

        if (first)
            object_unref(status);
        else
            first = status;
        list_remove(&entry->by_use);
        object_unref(entry);
    }
    return first;
}

/* Consumes `status`, which may be NULL. */
static void warn(struct status *status)
{
    if (status)
        log_warning("program cache: %s", status->message);
    object_unref(status);
}

void program_cache_resize(struct program_cache *cache, size_t max_size)
{
    struct list doomed = LIST_INIT(doomed);

    pthread_mutex_lock(&cache->lock);
    cache->max_size = max_size;
    trim(cache, &doomed);
    pthread_mutex_unlock(&cache->lock);
    warn(discard(cache, &doomed));
}

static bool goes_by(const struct program_entry *entry, const char *key)
{
    char uid[24];

    if (entry->query.key.size)
        return span_equal(entry->query.key, span_of(key));
    snprintf(uid, sizeof uid, "%" PRId64, entry->query.uid);
    return string_equal(uid, key);
}

struct status *program_cache_evict(struct program_cache *cache, const char *key,
                                   struct cache_stats *dropped)
{
    struct list doomed = LIST_INIT(doomed);

    *dropped = (struct cache_stats){0};
    pthread_mutex_lock(&cache->changing);
    pthread_mutex_lock(&cache->lock);
    MAP_EACH (entry, &cache->entries, struct program_entry, by_name) {
        if (goes_by(entry, key)) {
            take_out(cache, entry, &doomed);
            dropped->entries++;
            dropped->bytes += entry->size;
        }
    }
    pthread_mutex_unlock(&cache->lock);
    struct status *status = discard(cache, &doomed);
    pthread_mutex_unlock(&cache->changing);

    TRY(status);
    if (!dropped->entries)
        return not_found("no program has the key \"%s\"", key);
    return cache->folder ? program_folder_sync(cache->folder) : NULL;
}

/* Adding */

/* Takes a reference. Only files can bring a name or a uid twice, and then the later one wins. */
static struct status *admit(void *context, struct program_entry *entry)
{
    struct program_cache *cache = context;
    struct list doomed = LIST_INIT(doomed);

    pthread_mutex_lock(&cache->lock);
    take_out(cache, named(cache, &entry->query, entry->is_whole), &doomed);
    if (entry->is_whole)
        take_out(cache, with_uid(cache, entry->query.uid), &doomed);

    struct status *status = insert(cache, entry);
    if (status) {
        list_append(&doomed, &((struct program_entry *)object_ref(entry))->by_use);
    } else if (!entry->is_pinned && entry->size > cache->max_size) {
        /* Under a limit that has shrunk, it would push out all the others and then go itself. */
        take_out(cache, entry, &doomed);
        cache->stats.common.evictions++;
    }
    trim(cache, &doomed);
    pthread_mutex_unlock(&cache->lock);
    warn(discard(cache, &doomed));
    return status;
}

struct status *program_cache_admit(struct program_cache *cache, struct program_entry *entry)
{
    return admit(cache, entry);
}

/* What it holds already is from an image, and has no files yet. */
static struct status *join_folder(struct program_cache *cache, struct arena *scratch,
                                  size_t *damaged)
{
    struct listed_program *earlier;
    size_t count;

    TRY(program_cache_list(cache, scratch, &earlier, &count));
    TRY(program_folder_load(cache->folder, admit, cache, damaged));
    for (size_t i = 0; i < count; i++)
        if (!object_is_unique(earlier[i].entry))
            TRY(program_folder_save(cache->folder, earlier[i].entry, earlier[i].is_pinned));
    return NULL;
}

struct status *program_cache_use_folder(struct program_cache *cache, const char *path,
                                        const char *task)
{
    struct arena *scratch;
    size_t damaged = 0;

    TRY(program_folder_open(path, task, &cache->folder));
    TRY(arena_new(&scratch));

    struct status *status = join_folder(cache, scratch, &damaged);
    object_unref(scratch);
    pthread_mutex_lock(&cache->lock);
    cache->stats.damaged_files = damaged;
    pthread_mutex_unlock(&cache->lock);
    return status;
}

/* Whether an entry of `size` would fit if all that is not pinned made way. */
static struct status *check_room(struct program_cache *cache, size_t size)
{
    pthread_mutex_lock(&cache->lock);
    size_t limit = cache->max_size, pinned = cache->stats.pinned_bytes;
    bool has_slot = cache->pinned_count < ENTRIES_MAX;
    pthread_mutex_unlock(&cache->lock);

    if (!has_slot)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d entries are pinned, which is the limit",
                          ENTRIES_MAX);
    if (size + pinned <= limit)
        return NULL;

    struct status *status = status_new(
        STATUS_RESOURCE_EXHAUSTED,
        "an entry of %zu bytes does not fit: program_cache.max_size is %zu bytes", size, limit);
    return pinned ? status_suffix(status, ", and %zu are pinned", pinned) : status;
}

static struct status *save(struct program_cache *cache, const struct program_entry *entry,
                           bool is_pinned)
{
    return cache->folder ? program_folder_save(cache->folder, entry, is_pinned) : NULL;
}

/* Whether the cache gives no other answer under the key than `new` would. */
static bool agrees(struct program_cache *cache, const struct program_entry *new)
{
    bool is_same = true;

    for (size_t i = 0; i < new->reply_count &&is_same; i++) {
        struct program_query query = {.key = new->query.key,
                                      .core = (int32_t)(i / PROGRAM_TARGETS),
                                      .target = PROGRAM_MAIN + (int32_t)(i % PROGRAM_TARGETS)};
        struct program_entry *old = program_cache_peek(cache, &query);

        if (old && old->is_whole && old->reply_count != new->reply_count)
            is_same = false;
        else if (old)
            is_same = program_replies_agree(old->replies[old->is_whole ? i : 0], new->replies[i]);
        object_unref(old);
    }
    return is_same;
}

/* Gives a reference to the whole entry under the key of `new`, or NULL. It counts as used, and is
 * pinned if `new` is: in memory first, so that no resize drops it while its file is replaced. */
static struct status *reuse(struct program_cache *cache, const struct program_entry *new,
                            struct program_entry **entry)
{
    pthread_mutex_lock(&cache->lock);
    struct program_entry *old = object_ref(named(cache, &new->query, true));
    bool pins = old && !old->is_pinned && new->is_pinned;
    if (old)
        refresh(cache, old, old->is_pinned || pins);
    pthread_mutex_unlock(&cache->lock);

    struct status *status = pins ? save(cache, old, true) : NULL;
    if (!status) {
        *entry = old;
        return NULL;
    }
    pthread_mutex_lock(&cache->lock);
    refresh(cache, old, false);
    pthread_mutex_unlock(&cache->lock);
    object_unref(old);
    return status;
}

static struct status *store(struct program_cache *cache, struct program_entry *new,
                            struct program_entry **entry)
{
    struct program_entry *old;

    if (!agrees(cache, new))
        return status_new(STATUS_ALREADY_EXISTS, "the key \"%.*s\" stands for other bytes already",
                          SPAN_ARGS(new->query.key));
    TRY(reuse(cache, new, &old));
    if (!old) {
        TRY(check_room(cache, new->size));
        TRY(save(cache, new, new->is_pinned));
        TRY(admit(cache, new));
    }
    *entry = old ? old : object_ref(new);
    return NULL;
}

/* A put that is repeated needs no room. */
static bool is_repeat(struct program_cache *cache, struct span key, size_t size)
{
    pthread_mutex_lock(&cache->lock);
    const struct program_entry *old = named(cache, &(struct program_query){key}, true);
    bool may_be = old && old->size == size;
    pthread_mutex_unlock(&cache->lock);
    return may_be;
}

struct status *program_cache_put(struct program_cache *cache, const struct program_upload *upload,
                                 struct program_entry **entry)
{
    struct program_entry *new = NULL;
    size_t size;

    TRY(program_upload_measure(upload, &size));
    if (!is_repeat(cache, upload->key, size))
        TRY(check_room(cache, size));

    /* Reading under the mutex keeps a crowd of puts to one entry beyond the limit. */
    pthread_mutex_lock(&cache->changing);
    struct status *status = program_entry_of_upload(upload, &new);
    if (!status)
        status = store(cache, new, entry);
    object_unref(new);
    pthread_mutex_unlock(&cache->changing);
    return status;
}

struct status *program_cache_keep(struct program_cache *cache, struct program_entry *entry)
{
    pthread_mutex_lock(&cache->changing);
    struct program_entry *old = program_cache_peek(cache, &entry->query);
    struct status *status = old ? NULL : check_room(cache, entry->size);

    if (!old && !status) {
        /* Nobody was promised that this one would last, so memory alone will do. */
        warn(save(cache, entry, false));
        status = admit(cache, entry);
    }
    pthread_mutex_unlock(&cache->changing);
    object_unref(old);
    return status;
}

/* Reading */

struct program_entry *program_cache_peek(struct program_cache *cache,
                                         const struct program_query *query)
{
    pthread_mutex_lock(&cache->lock);
    struct program_entry *entry = object_ref(look_up(cache, query));
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

struct program_entry *program_cache_find(struct program_cache *cache,
                                         const struct program_query *query)
{
    pthread_mutex_lock(&cache->lock);
    struct program_entry *entry = object_ref(look_up(cache, query));
    if (entry) {
        refresh(cache, entry, entry->is_pinned);
        entry->hits++;
        cache->stats.common.hits++;
    } else {
        cache->stats.common.misses++;
    }
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

static struct status *list_locked(struct program_cache *cache, struct arena *arena,
                                  struct listed_program **list, size_t *count)
{
    struct listed_program *items;
    size_t used = 0;

    ARENA_TRY(arena, items, map_count(&cache->entries));
    MAP_EACH (entry, &cache->entries, struct program_entry, by_name) {
        TRY(arena_adopt(arena, object_ref(entry)));
        items[used++] = (struct listed_program){entry, entry->is_pinned, entry->hits};
    }
    *list = items;
    *count = used;
    return NULL;
}

struct status *program_cache_list(struct program_cache *cache, struct arena *arena,
                                  struct listed_program **list, size_t *count)
{
    pthread_mutex_lock(&cache->lock);
    struct status *status = list_locked(cache, arena, list, count);
    pthread_mutex_unlock(&cache->lock);
    return status;
}

struct program_cache_stats program_cache_stats(struct program_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct program_cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}
