/* The leader's keys and values. */
#include <stdlib.h>

#include "base/memory.h"
#include "coordination/leader_state.h"

#define KEY_MAX 4096
#define STORE_SIZE_MAX (256 * MIB)

/* A stock client that tires of waiting for a key leaves its call open. Those must never add up to
 * all the calls that the server admits. */
#define WAITERS_MAX 10000

struct stored {
    struct record record;
    struct map_entry entry;
    size_t size;
    char bytes[]; /* the key, NUL, the value */
};

/* A key without leading, trailing or repeated slashes. */
struct path {
    char room[KEY_MAX];
    struct span key;
};

static struct status *normalize(const char *key, struct path *path)
{
    size_t size = 0;

    if (strlen(key) > KEY_MAX)
        return invalid_argument("a key is over %d bytes", KEY_MAX);
    for (; *key; key++)
        if (*key != '/' || (size && path->room[size - 1] != '/'))
            path->room[size++] = *key;
    path->key = (struct span){path->room, size - (size && path->room[size - 1] == '/')};
    return NULL;
}

static bool is_below(const struct record *record, struct span directory)
{
    return strncmp(record->key, directory.data, directory.size) == 0 &&
           record->key[directory.size] == '/';
}

static void record_destroy(void *self)
{
    bulk_free(self, ((struct stored *)self)->size);
}

struct status *record_new(struct span key, size_t value_size, char **room, struct record **record)
{
    size_t size = sizeof(struct stored) + key.size + 1 + value_size;
    void *block;

    TRY(bulk_alloc(size, &block));
    struct stored *new = block;
    char *key_end = mempcpy(new->bytes, key.data, key.size);
    *key_end = '\0';
    *room = key_end + 1;
    new->size = size;
    new->record = (struct record){.key = new->bytes, .value = {*room, value_size}};
    object_init(&new->record.object, record_destroy);
    *record = &new->record;
    return NULL;
}

static struct stored *find(const struct leader *leader, struct span key)
{
    return MAP_FIND(&leader->records, key.data, key.size, struct stored, entry);
}

static void forget(struct leader *leader, struct stored *stored)
{
    map_remove(&leader->records, &stored->entry);
    leader->records_size -= stored->size;
    object_unref(stored);
}

void store_clear(struct leader *leader)
{
    MAP_EACH (stored, &leader->records, struct stored, entry)
        forget(leader, stored);
}

void store_each(const struct leader *leader,
                void (*visit)(const struct record *record, void *context), void *context)
{
    MAP_EACH (stored, &leader->records, struct stored, entry)
        visit(&stored->record, context);
}

static struct status *insert(struct leader *leader, struct stored *new, bool may_overwrite)
{
    struct span key = span_of(new->record.key);
    struct stored *old = find(leader, key);

    if (old && !may_overwrite)
        return status_new(STATUS_ALREADY_EXISTS, "Config key %s already exists.", key.data);
    if (leader->records_size - (old ? old->size : 0) + new->size > STORE_SIZE_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED,
                          "no room for the key %s: all keys and values may take %zu MiB", key.data,
                          STORE_SIZE_MAX / MIB);
    if (old)
        forget(leader, old);
    TRY(map_insert(&leader->records, &new->entry, key.data, key.size));
    object_ref(new);
    leader->records_size += new->size;

    LIST_EACH (waiter, &leader->key_waiters, struct waiter, link) {
        if (span_equal(waiter->key, key)) {
            waiter->record = object_ref(new);
            waiter_answer(leader, waiter, NULL);
        }
    }
    return NULL;
}

struct status *leader_insert(struct leader *leader, const char *key, struct span value,
                             bool may_overwrite)
{
    struct record *record;
    struct path path;
    char *room;

    TRY(normalize(key, &path));
    TRY(record_new(path.key, value.size, &room, &record));
    if (value.size)
        memcpy(room, value.data, value.size);
    leader_lock(leader);
    struct status *status =
        insert(leader, CONTAINER_OF(record, struct stored, record), may_overwrite);
    leader_unlock(leader);
    object_unref(record);
    return status;
}

struct status *leader_find(struct leader *leader, const char *key, struct record **record)
{
    struct path path;

    TRY(normalize(key, &path));
    leader_lock(leader);
    struct record *found = object_ref(find(leader, path.key));
    leader_unlock(leader);
    if (!found)
        return not_found("Config key %s not found.", key);
    *record = found;
    return NULL;
}

static struct status *await_key(struct leader *leader, struct arena *arena, const char *key,
                                struct waiter *waiter)
{
    struct path path;

    TRY(normalize(key, &path));
    if ((waiter->record = object_ref(find(leader, path.key)))) {
        waiter_answer(leader, waiter, NULL);
        return NULL;
    }
    if (leader->parked >= WAITERS_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED,
                          "cannot wait for the key %s: %d calls are waiting, which is the limit",
                          key, WAITERS_MAX);
    waiter->key = (struct span){arena_string(arena, path.key), path.key.size};
    if (!waiter->key.data)
        return arena_failure(arena);
    waiter_park(leader, &leader->key_waiters, waiter);
    return NULL;
}

void leader_await_key(struct leader *leader, struct arena *arena, const char *key,
                      struct waiter *waiter)
{
    leader_lock(leader);
    struct status *status = await_key(leader, arena, key, waiter);
    if (status)
        waiter_answer(leader, waiter, status);
    leader_unlock(leader);
}

static struct status *collect(struct leader *leader, struct arena *arena, struct span directory,
                              struct buffer *records)
{
    MAP_EACH (stored, &leader->records, struct stored, entry) {
        if (is_below(&stored->record, directory)) {
            TRY(arena_adopt(arena, object_ref(stored)));
            buffer_append(records, &(struct record *){&stored->record}, sizeof(struct record *));
        }
    }
    return NULL;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp((*(struct record *const *)a)->key, (*(struct record *const *)b)->key);
}

struct status *leader_list(struct leader *leader, struct arena *arena, const char *directory,
                           struct record ***records, size_t *count)
{
    struct buffer found = {0};
    struct path path;

    TRY(normalize(directory, &path));
    leader_lock(leader);
    struct status *status = collect(leader, arena, path.key, &found);
    leader_unlock(leader);
    if (status)
        buffer_done(&found);
    TRY(status);
    TRY(arena_take_array(arena, &found, sizeof **records, records, count));
    qsort(*records, *count, sizeof **records, compare_keys);
    return NULL;
}

struct status *leader_delete(struct leader *leader, const char *key)
{
    struct path path;

    TRY(normalize(key, &path));
    leader_lock(leader);
    MAP_EACH (stored, &leader->records, struct stored, entry)
        if (span_equal(span_of(stored->record.key), path.key) ||
            is_below(&stored->record, path.key))
            forget(leader, stored);
    leader_unlock(leader);
    return NULL;
}
