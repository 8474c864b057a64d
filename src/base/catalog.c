#include "base/catalog.h"

#include "base/memory.h"

struct item {
    struct map_entry entry;
    struct list link;
    void *counted;
    size_t key_size;
    char key[];
};

void catalog_init(struct catalog *catalog, size_t capacity)
{
    *catalog = (struct catalog){.capacity = capacity};
    pthread_mutex_init(&catalog->lock, NULL);
    list_init(&catalog->by_use);
}

void catalog_done(struct catalog *catalog)
{
    for (void *counted; (counted = catalog_pop(catalog));)
        object_unref(counted);
    pthread_mutex_destroy(&catalog->lock);
}

static struct item *find(struct catalog *catalog, struct span key)
{
    return MAP_FIND(&catalog->entries, key.data, key.size, struct item, entry);
}

static struct item *least_used(struct catalog *catalog)
{
    return LIST_FIRST(&catalog->by_use, struct item, link);
}

/* Returns the item's reference. Accepts NULL. */
static void *take(struct catalog *catalog, struct item *item)
{
    if (!item)
        return NULL;

    void *counted = item->counted;
    map_remove(&catalog->entries, &item->entry);
    list_remove(&item->link);
    bulk_free(item, sizeof *item + item->key_size);
    return counted;
}

struct status *catalog_put(struct catalog *catalog, struct span key, const void *counted)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct item) + key.size, &block));
    struct item *item = block;
    item->key_size = key.size;
    memcpy(item->key, key.data, key.size);

    pthread_mutex_lock(&catalog->lock);
    void *displaced = take(catalog, find(catalog, key));
    if (map_count(&catalog->entries) >= catalog->capacity)
        displaced = take(catalog, least_used(catalog));
    struct status *status = map_insert(&catalog->entries, &item->entry, item->key, key.size);
    if (status) {
        bulk_free(item, sizeof *item + key.size);
    } else {
        item->counted = object_ref(counted);
        list_append(&catalog->by_use, &item->link);
    }
    pthread_mutex_unlock(&catalog->lock);
    object_unref(displaced);
    return status;
}

void *catalog_get(struct catalog *catalog, struct span key)
{
    pthread_mutex_lock(&catalog->lock);
    struct item *item = find(catalog, key);
    if (item && catalog->capacity != CATALOG_UNBOUNDED) {
        list_remove(&item->link);
        list_append(&catalog->by_use, &item->link);
    }
    void *counted = item ? object_ref(item->counted) : NULL;
    pthread_mutex_unlock(&catalog->lock);
    return counted;
}

bool catalog_remove(struct catalog *catalog, struct span key)
{
    pthread_mutex_lock(&catalog->lock);
    void *counted = take(catalog, find(catalog, key));
    pthread_mutex_unlock(&catalog->lock);
    object_unref(counted);
    return counted != NULL;
}

void *catalog_pop(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    void *counted = take(catalog, least_used(catalog));
    pthread_mutex_unlock(&catalog->lock);
    return counted;
}

size_t catalog_count(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    size_t count = map_count(&catalog->entries);
    pthread_mutex_unlock(&catalog->lock);
    return count;
}

size_t catalog_sum(struct catalog *catalog, size_t (*measure)(const void *counted))
{
    size_t sum = 0;

    pthread_mutex_lock(&catalog->lock);
    LIST_EACH (item, &catalog->by_use, struct item, link)
        sum += measure(item->counted);
    pthread_mutex_unlock(&catalog->lock);
    return sum;
}
