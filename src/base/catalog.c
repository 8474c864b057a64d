#include "base/catalog.h"

#include "base/memory.h"

struct item {
    struct map_entry entry;
    struct list link;
    void *counted;
    size_t key_size;
    char key[];
};

void catalog_init_limited(struct catalog *catalog, size_t limit, const char *what)
{
    *catalog = (struct catalog){.capacity = limit, .what = what};
    pthread_mutex_init(&catalog->lock, NULL);
    list_init(&catalog->by_use);
}

void catalog_init(struct catalog *catalog, size_t capacity)
{
    catalog_init_limited(catalog, capacity, NULL);
}

void catalog_close(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    catalog->is_closed = true;
    pthread_mutex_unlock(&catalog->lock);
    catalog_drop(catalog, NULL, NULL);
}

void catalog_done(struct catalog *catalog)
{
    catalog_close(catalog);
    pthread_mutex_destroy(&catalog->lock);
}

static struct item *find(struct catalog *catalog, struct span key)
{
    return MAP_FIND(&catalog->entries, key.data, key.size, struct item, entry);
}

/* Accepts NULL. */
static void sweep_item(struct catalog *catalog, struct item *item, struct list *swept)
{
    if (!item)
        return;
    map_remove(&catalog->entries, &item->entry);
    list_remove(&item->link);
    list_append(swept, &item->link);
}

void *catalog_next_swept(struct list *swept)
{
    struct item *item = LIST_FIRST(swept, struct item, link);

    if (!item)
        return NULL;

    void *counted = item->counted;
    list_remove(&item->link);
    bulk_free(item, sizeof *item + item->key_size);
    return counted;
}

static void release(struct list *swept)
{
    for (void *counted; (counted = catalog_next_swept(swept));)
        object_unref(counted);
}

/* With the lock held. Moves to `swept` whatever makes way. */
static struct status *insert(struct catalog *catalog, struct item *item, struct list *swept)
{
    sweep_item(catalog, find(catalog, (struct span){item->key, item->key_size}), swept);
    if (map_count(&catalog->entries) >= catalog->capacity) {
        if (catalog->what)
            return status_new(STATUS_RESOURCE_EXHAUSTED, "%zu %s, which is the limit",
                              catalog->capacity, catalog->what);
        sweep_item(catalog, LIST_FIRST(&catalog->by_use, struct item, link), swept);
    }
    return map_insert(&catalog->entries, &item->entry, item->key, item->key_size);
}

static void count_and_unlock(struct catalog *catalog)
{
    catalog->count = map_count(&catalog->entries);
    pthread_mutex_unlock(&catalog->lock);
}

static struct status *store(struct catalog *catalog, struct span key, const void *counted,
                            bool replaces)
{
    struct list swept = LIST_INIT(swept);
    void *block;

    TRY(bulk_alloc(sizeof(struct item) + key.size, &block));
    struct item *item = block;
    item->counted = object_ref(counted);
    item->key_size = key.size;
    memcpy(item->key, key.data, key.size);

    pthread_mutex_lock(&catalog->lock);
    bool is_wanted = !catalog->is_closed && (replaces || !find(catalog, key));
    struct status *status = is_wanted ? insert(catalog, item, &swept) : NULL;
    list_append(is_wanted && !status ? &catalog->by_use : &swept, &item->link);
    count_and_unlock(catalog);
    release(&swept);
    return status;
}

struct status *catalog_put(struct catalog *catalog, struct span key, const void *counted)
{
    return store(catalog, key, counted, true);
}

struct status *catalog_add(struct catalog *catalog, struct span key, const void *counted)
{
    return store(catalog, key, counted, false);
}

void *catalog_get(struct catalog *catalog, struct span key)
{
    if (!catalog->count)
        return NULL;
    pthread_mutex_lock(&catalog->lock);
    struct item *item = find(catalog, key);
    if (item && !catalog->what && catalog->capacity != CATALOG_UNBOUNDED) {
        list_remove(&item->link);
        list_append(&catalog->by_use, &item->link);
    }
    void *counted = item ? object_ref(item->counted) : NULL;
    pthread_mutex_unlock(&catalog->lock);
    return counted;
}

void *catalog_take(struct catalog *catalog, struct span key)
{
    struct list swept = LIST_INIT(swept);

    pthread_mutex_lock(&catalog->lock);
    sweep_item(catalog, find(catalog, key), &swept);
    count_and_unlock(catalog);
    return catalog_next_swept(&swept);
}

bool catalog_remove(struct catalog *catalog, struct span key)
{
    void *counted = catalog_take(catalog, key);

    object_unref(counted);
    return counted != NULL;
}

size_t catalog_count(struct catalog *catalog)
{
    return catalog->count;
}

size_t catalog_visit(struct catalog *catalog, size_t (*visit)(void *counted, void *context),
                     void *context)
{
    size_t sum = 0;

    pthread_mutex_lock(&catalog->lock);
    LIST_EACH (item, &catalog->by_use, struct item, link)
        sum += visit(item->counted, context);
    pthread_mutex_unlock(&catalog->lock);
    return sum;
}

struct status *catalog_list(struct catalog *catalog, struct arena *arena, void *array,
                            size_t *count)
{
    struct status *status = NULL;
    size_t used = 0;

    pthread_mutex_lock(&catalog->lock);
    void **objects = arena_alloc(arena, map_count(&catalog->entries), sizeof *objects);
    MAP_EACH (item, &catalog->entries, struct item, entry)
        if (objects && !status && !(status = arena_adopt(arena, object_ref(item->counted))))
            objects[used++] = item->counted;
    pthread_mutex_unlock(&catalog->lock);

    TRY(objects ? status : arena_failure(arena));
    memcpy(array, &objects, sizeof objects);
    *count = used;
    return NULL;
}

static struct status *list_entries(struct catalog *catalog, struct arena *arena,
                                   struct catalog_entry **entries, size_t *count)
{
    struct catalog_entry *listed;
    size_t used = 0;

    ARENA_TRY(arena, listed, map_count(&catalog->entries));
    LIST_EACH (item, &catalog->by_use, struct item, link) {
        const char *key = arena_string(arena, (struct span){item->key, item->key_size});

        if (!key)
            return arena_failure(arena);
        TRY(arena_adopt(arena, object_ref(item->counted)));
        listed[used++] = (struct catalog_entry){{key, item->key_size}, item->counted};
    }
    *entries = listed;
    *count = used;
    return NULL;
}

struct status *catalog_list_entries(struct catalog *catalog, struct arena *arena,
                                    struct catalog_entry **entries, size_t *count)
{
    pthread_mutex_lock(&catalog->lock);
    struct status *status = list_entries(catalog, arena, entries, count);
    pthread_mutex_unlock(&catalog->lock);
    return status;
}

void catalog_sweep(struct catalog *catalog, bool (*is_due)(void *counted, void *context),
                   void *context, struct list *swept)
{
    pthread_mutex_lock(&catalog->lock);
    LIST_EACH (item, &catalog->by_use, struct item, link)
        if (!is_due || is_due(item->counted, context))
            sweep_item(catalog, item, swept);
    count_and_unlock(catalog);
}

void catalog_drop(struct catalog *catalog, bool (*is_due)(void *counted, void *context),
                  void *context)
{
    struct list swept = LIST_INIT(swept);

    catalog_sweep(catalog, is_due, context, &swept);
    release(&swept);
}
