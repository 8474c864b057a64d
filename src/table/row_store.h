/* The store under every table with scalar keys. Its entries fill the first rows of the columns,
 * with no gaps: the last row moves into the place of one that is removed.
 *
 * The index is a linear hash table. Each bucket heads a chain of rows, and the index grows by
 * splitting one bucket after another, so it is never rebuilt and never there twice. With a row's
 * age it costs 16 bytes a row.
 *
 * Threads that share the table's latch look keys up with no lock, and may add keys as far as there
 * is room. A row's value and age, and the right to add its key, belong to whoever holds the key's
 * stripe. Whatever moves rows or buckets needs the latch exclusively. */
#pragma once

#include "table/table.h"

#define ROW_STORE_MOST_ROWS (INT64_C(1) << 31)
#define ROW_STORE_STRIPES 32

/* Keys are looked up this many at a time, so that their cache misses overlap. With more,
 * the first pages have left the TLB by the time they are used. */
#define PROBES_MAX 256

struct stripe {
    pthread_mutex_t lock;
    char apart[64 - sizeof(pthread_mutex_t) % 64];
};

struct row_store {
    struct table table;
    struct column links; /* a struct link for each row */
    struct column heads; /* for each bucket, its first row plus one */
    int64_t buckets;
    int64_t room; /* for so many rows in all */
    struct stripe stripes[ROW_STORE_STRIPES];
};

struct probe {
    union {
        int64_t int64;
        int32_t int32;
        struct string *string; /* borrowed */
    } key;
    uint64_t hash;
    int64_t row;
};

/* A part of a batch. */
struct probes {
    int64_t first, count;
    struct probe at[PROBES_MAX];
};

static inline struct row_store *row_store_of(const struct table *table)
{
    return CONTAINER_OF(table, struct row_store, table);
}

/* As table_new, for a struct that starts with a store. Its kind must end with row_store_done. */
MUST_USE struct status *row_store_new(const struct table_kind *kind,
                                      const struct table_options *options, size_t size,
                                      void *store);
void row_store_done(struct table *table);
size_t row_store_index_bytes(const struct table *table);

/* What a row costs, without its strings. */
size_t row_store_row_bytes(const struct row_store *store);

/* With the latch shared */

/* Finds the rows of the next part of the first `count` keys. False after the last part. */
bool row_store_locate_next(const struct row_store *store, const struct tensor *keys, int64_t count,
                           struct probes *probes);

/* Runs the statement that follows with `probes` at each part of the keys in turn. */
#define ROW_STORE_EACH_PART(probes, store, keys, key_count)                                        \
    for ((probes)->first = (probes)->count = 0;                                                    \
         row_store_locate_next(store, keys, key_count, probes);)

/* Visits each probe with its stripe held; those of one key in their order. `index` is the key's
 * place in its batch. */
typedef void probe_fn(void *context, const struct probe *probe, int64_t index);
void row_store_visit(struct row_store *store, const struct probes *probes, probe_fn *visit,
                     void *context);

/* With the key's stripe, or with the latch held exclusively */

/* The row that a located key has now: it may have been added since. */
int64_t row_store_row(const struct row_store *store, const struct probe *probe);

/* Adds an absent key. There must be room, and the caller must then write the value. */
int64_t row_store_add(struct row_store *store, const struct probe *probe);

/* When a row was last used, on clock_now's scale, to a quarter of a millisecond. */
int64_t row_store_used(const struct row_store *store, int64_t row, int64_t now);
void row_store_set_used(struct row_store *store, int64_t row, int64_t time);

/* With the latch held exclusively. `most` is the greatest number of rows that it is meant to have.
 */

/* Makes room for `rows` in all, or fails and leaves the entries as they are. */
MUST_USE struct status *row_store_reserve(struct row_store *store, int64_t rows, int64_t most);

/* Returns how many of the keys it had. */
int64_t row_store_remove(struct row_store *store, const struct tensor *keys, int64_t count);

/* Gives back memory that it no longer needs, merging at most `effort` buckets. */
void row_store_give_back(struct row_store *store, int64_t most, int64_t effort);

void row_store_clear(struct row_store *store);

/* Replaces the entries with the batch, in which the last value of a key wins. It may return
 * KERNEL_AGAIN. */
MUST_USE struct status *row_store_import(struct row_store *store, const struct batch *batch);

/* For a new store whose columns have been set from an image. With `buckets` the index is among
 * them, and nothing is written. With 0 it is made anew, and the rows are as old as they were at
 * `then`. */
MUST_USE struct status *row_store_adopt(struct row_store *store, int64_t size, int64_t buckets,
                                        int64_t then);

MUST_USE struct status *row_store_export(struct table *table, struct tensor **keys,
                                         struct tensor **values);
