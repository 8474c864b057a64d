#include "table/link.h"

#include <inttypes.h>

#include "base/clock.h"

/* A link counts time in units of 2^18 ns, so that its 40 bits last for nine years. */
#define TIME_SHIFT 18
#define TIME_BITS 40

/* The index grows by at most this many buckets more than are needed. */
#define MOST_BUCKETS_AHEAD (INT64_C(1) << 15)

#define LOOKAHEAD 8

static void find_room(struct row_store *store)
{
    struct table *table = &store->table;

    store->room = MIN(MIN(store->buckets, column_rows(&store->links)),
                      MIN(column_rows(&table->keys), column_rows(&table->values)));
}

size_t row_store_row_bytes(const struct row_store *store)
{
    return store->table.keys.row_bytes + store->table.values.row_bytes + store->links.row_bytes +
           store->heads.row_bytes;
}

/* Rows */

int64_t row_store_used(const struct row_store *store, int64_t row, int64_t now)
{
    const struct link *link = link_at(store, row);
    uint64_t used = (uint64_t)link->used_high << 32 | link->used_low;
    uint64_t age = (uint64_t)(now >> TIME_SHIFT) - used;

    /* Signed, since another thread may have used it after `now`. */
    int64_t units = (int64_t)(age << (64 - TIME_BITS)) >> (64 - TIME_BITS);
    return ((now >> TIME_SHIFT) - units) * (INT64_C(1) << TIME_SHIFT);
}

void row_store_set_used(struct row_store *store, int64_t row, int64_t time)
{
    struct link *link = link_at(store, row);

    link->used_low = (uint32_t)(time >> TIME_SHIFT);
    link->used_high = (uint8_t)(time >> (TIME_SHIFT + 32));
}

/* The row's key must be in place: from here on, other threads can find it. */
static void publish(struct row_store *store, int64_t row, uint64_t hash)
{
    uint32_t *head = head_of(store, hash);

    *link_at(store, row) = (struct link){__atomic_load_n(head, __ATOMIC_RELAXED),
                                         (uint16_t)(hash >> 8), (uint8_t)(hash >> 24)};
    __atomic_store_n(head, (uint32_t)row + 1, __ATOMIC_RELEASE);
}

int64_t row_store_add(struct row_store *store, const struct probe *probe)
{
    int64_t row = store->table.size++;

    column_write(&store->table.keys, row, &probe->key);
    publish(store, row, probe->hash);
    return row;
}

/* The head or link that leads to a row. */
static uint32_t *pointer_to(const struct row_store *store, int64_t row, uint64_t hash)
{
    uint32_t *pointer = head_of(store, hash);

    while (*pointer != row + 1)
        pointer = &link_at(store, *pointer - 1)->next;
    return pointer;
}

static uint64_t hash_of_row(const struct row_store *store, int64_t row)
{
    struct probe probe;

    probe_aim(&probe, store->table.keys.tensor, row);
    return probe.hash;
}

static void release_rows(struct table *table, int64_t begin, int64_t end)
{
    column_release(&table->keys, begin, end);
    column_release(&table->values, begin, end);
}

static void remove_row(struct row_store *store, int64_t row, uint64_t hash)
{
    struct table *table = &store->table;
    int64_t last = --table->size;

    if (last >= LOOKAHEAD)
        __builtin_prefetch(head_of(store, hash_of_row(store, last - LOOKAHEAD)));
    *pointer_to(store, row, hash) = link_at(store, row)->next;
    if (row != last) {
        *pointer_to(store, last, hash_of_row(store, last)) = (uint32_t)row + 1;
        *link_at(store, row) = *link_at(store, last);
        column_write(&table->keys, row, column_row(&table->keys, last));
        column_write(&table->values, row, column_row(&table->values, last));
    }
    release_rows(table, last, last + 1);
}

int64_t row_store_remove(struct row_store *store, const struct tensor *keys, int64_t count)
{
    int64_t before = store->table.size;
    struct probes probes;

    ROW_STORE_EACH_PART (&probes, store, keys, count) {
        for (struct probe *probe = probes.at; probe < probes.at + probes.count; probe++) {
            /* Rows have moved since it was located, but what leads to them is in the cache. */
            int64_t row = probe_search(store, probe);

            if (row != NO_ROW)
                remove_row(store, row, probe->hash);
        }
    }
    return before - store->table.size;
}

/* Room */

static struct status *reserve_index(struct row_store *store, int64_t rows, int64_t most)
{
    if (rows > ROW_STORE_MOST_ROWS)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "a table holds at most %" PRId64 " keys",
                          ROW_STORE_MOST_ROWS);
    TRY(column_reserve(&store->links, rows, most));
    return column_reserve(&store->heads, rows, most);
}

struct status *row_store_reserve(struct row_store *store, int64_t rows, int64_t most)
{
    int64_t buckets = rows + MIN(rows / 2, MOST_BUCKETS_AHEAD);

    TRY(reserve_index(store, rows, most));
    TRY(column_reserve(&store->table.values, rows, most));
    TRY(column_reserve(&store->table.keys, rows, most));
    buckets_resize(store, MAX(store->buckets, MIN(buckets, column_rows(&store->heads))));
    find_room(store);
    return NULL;
}

/* Even above `most` it keeps a little room, so that writers go on while it is being emptied. */
void row_store_give_back(struct row_store *store, int64_t most, int64_t effort)
{
    int64_t size = store->table.size;
    int64_t rows = size > most ? size + size / 32 : MIN(size + size / 8, most);

    rows = MIN(MAX(rows, store->buckets - effort), store->buckets);
    buckets_resize(store, MAX(rows, FEWEST_BUCKETS));
    column_give_back(&store->heads, store->buckets, most);
    column_give_back(&store->links, rows, most);
    column_give_back(&store->table.keys, rows, most);
    column_give_back(&store->table.values, rows, most);
    find_room(store);
}

/* All of it */

static void empty_index(struct row_store *store, int64_t buckets)
{
    store->table.size = 0;
    store->buckets = MAX(buckets, FEWEST_BUCKETS);
    memset(head_at(store, 0), 0, (size_t)store->buckets * store->heads.row_bytes);
    find_room(store);
}

void row_store_clear(struct row_store *store)
{
    release_rows(&store->table, 0, store->table.size);
    empty_index(store, 0);
    row_store_give_back(store, ROW_STORE_MOST_ROWS, FEWEST_BUCKETS);
}

/* Makes one of the rows that an import has read an entry, or the new value of an earlier one. */
static void take_row(struct row_store *store, const struct probe *probe, int64_t from, int64_t used)
{
    struct table *table = &store->table;
    int64_t row = row_store_row(store, probe);

    if (row == NO_ROW && table->size == from)
        publish(store, row = table->size++, probe->hash);
    else if (row == NO_ROW)
        row = row_store_add(store, probe);
    if (row != from)
        column_write(&table->values, row, column_row(&table->values, from));
    row_store_set_used(store, row, used);
}

/* With `then`, the links hold the rows' times of use by a clock that showed that when it stopped.
 */
static void index_rows(struct row_store *store, int64_t count, const int64_t *then)
{
    int64_t now = clock_now();
    struct probes probes;

    empty_index(store, count);
    ROW_STORE_EACH_PART (&probes, store, store->table.keys.tensor, count) {
        for (int64_t i = 0, row = probes.first; i < probes.count; i++, row++) {
            int64_t age = then ? *then - row_store_used(store, row, *then) : 0;

            take_row(store, &probes.at[i], row, now - MAX(age, 0));
        }
    }
}

struct status *row_store_import(struct row_store *store, const struct batch *batch)
{
    bool is_lost;

    TRY(reserve_index(store, batch->count, batch->count));

    struct status *status = table_overwrite(&store->table, batch, batch->count, false, &is_lost);
    if (status && !is_lost)
        return status;
    index_rows(store, is_lost ? 0 : batch->count, NULL);
    release_rows(&store->table, store->table.size, batch->count);
    row_store_give_back(store, ROW_STORE_MOST_ROWS, store->buckets);
    return status;
}

struct status *row_store_adopt(struct row_store *store, int64_t size, int64_t buckets, int64_t then)
{
    struct table *table = &store->table;

    if (buckets) {
        table->size = size;
        store->buckets = buckets;
        find_room(store);
    } else {
        TRY(reserve_index(store, size, size));
        index_rows(store, size, &then);
    }
    release_rows(table, table->size, INT64_MAX); /* spare strings come back as empty ones */
    return NULL;
}

struct status *row_store_export(struct table *table, struct tensor **keys, struct tensor **values)
{
    TRY(column_export(&table->keys, table->size, false, keys));
    return column_export(&table->values, table->size, false, values);
}

static struct status *make_index(struct row_store *store)
{
    TRY(column_init(&store->links, DT_UINT32, SHAPE_OF(sizeof(struct link) / sizeof(uint32_t))));
    TRY(column_init(&store->heads, DT_UINT32, SHAPE_SCALAR));
    TRY(column_reserve(&store->heads, FEWEST_BUCKETS, FEWEST_BUCKETS));
    empty_index(store, 0);
    return NULL;
}

struct status *row_store_new(const struct table_kind *kind, const struct table_options *options,
                             size_t size, void *store)
{
    struct row_store *new;

    TRY(table_new(kind, options, size, &new));
    for (size_t i = 0; i < ROW_STORE_STRIPES; i++)
        pthread_mutex_init(&new->stripes[i].lock, NULL);

    struct status *status = make_index(new);
    if (status)
        object_unref(new);
    else
        memcpy(store, &new, sizeof(void *));
    return status;
}

void row_store_done(struct table *table)
{
    struct row_store *store = row_store_of(table);

    column_set(&store->links, NULL);
    column_set(&store->heads, NULL);
    for (size_t i = 0; i < ROW_STORE_STRIPES; i++)
        pthread_mutex_destroy(&store->stripes[i].lock);
}

size_t row_store_index_bytes(const struct table *table)
{
    return tensor_bytes(row_store_of(table)->links.tensor) +
           tensor_bytes(row_store_of(table)->heads.tensor);
}
