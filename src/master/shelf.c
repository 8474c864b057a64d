#include "master/shelf.h"

#include "base/memory.h"

struct item {
    struct map_entry entry;
    struct list link;
    void *counted;
    size_t size; /* of the whole item */
    char key[];
};

void shelf_init(struct shelf *shelf, size_t limit, const char *what)
{
    *shelf = (struct shelf){.limit = limit, .what = what};
    pthread_mutex_init(&shelf->lock, NULL);
    list_init(&shelf->by_use);
}

void shelf_done(struct shelf *shelf)
{
    shelf_close(shelf);
    pthread_mutex_destroy(&shelf->lock);
}

void shelf_close(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->lock);
    shelf->is_closed = true;
    pthread_mutex_unlock(&shelf->lock);
    for (void *counted; (counted = shelf_take_first(shelf, NULL, NULL));)
        object_unref(counted);
}

static struct item *find(struct shelf *shelf, struct span key)
{
    return MAP_FIND(&shelf->items, key.data, key.size, struct item, entry);
}

static struct status *add(struct shelf *shelf, struct span key, void *counted)
{
    size_t size = sizeof(struct item) + key.size;
    void *block;

    if (shelf->is_closed || find(shelf, key))
        return NULL;
    if (map_count(&shelf->items) >= shelf->limit)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "there are %zu %s, which is the limit",
                          shelf->limit, shelf->what);
    TRY(bulk_alloc(size, &block));

    struct item *item = block;
    *item = (struct item){.size = size};
    memcpy(item->key, key.data, key.size);

    struct status *status = map_insert(&shelf->items, &item->entry, item->key, key.size);
    if (status) {
        bulk_free(item, size);
        return status;
    }
    item->counted = object_ref(counted);
    list_append(&shelf->by_use, &item->link);
    return NULL;
}

struct status *shelf_add(struct shelf *shelf, struct span key, void *counted)
{
    pthread_mutex_lock(&shelf->lock);
    struct status *status = add(shelf, key, counted);
    pthread_mutex_unlock(&shelf->lock);
    return status;
}

void *shelf_find(struct shelf *shelf, struct span key)
{
    pthread_mutex_lock(&shelf->lock);
    struct item *item = find(shelf, key);
    void *counted = item ? object_ref(item->counted) : NULL;
    if (item) {
        list_remove(&item->link);
        list_append(&shelf->by_use, &item->link);
    }
    pthread_mutex_unlock(&shelf->lock);
    return counted;
}

static void *take(struct shelf *shelf, struct item *item)
{
    void *counted = item->counted;

    map_remove(&shelf->items, &item->entry);
    list_remove(&item->link);
    bulk_free(item, item->size);
    return counted;
}

void *shelf_take(struct shelf *shelf, struct span key)
{
    pthread_mutex_lock(&shelf->lock);
    struct item *item = find(shelf, key);
    void *counted = item ? take(shelf, item) : NULL;
    pthread_mutex_unlock(&shelf->lock);
    return counted;
}

void *shelf_take_first(struct shelf *shelf, bool (*test)(void *counted, const void *context),
                       const void *context)
{
    void *counted = NULL;

    pthread_mutex_lock(&shelf->lock);
    LIST_EACH (item, &shelf->by_use, struct item, link) {
        if (!test || test(item->counted, context)) {
            counted = take(shelf, item);
            break;
        }
    }
    pthread_mutex_unlock(&shelf->lock);
    return counted;
}

size_t shelf_count(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->lock);
    size_t count = map_count(&shelf->items);
    pthread_mutex_unlock(&shelf->lock);
    return count;
}
