/* Lookup tables. Each kind keeps its keys and values in two columns, and has its own way from a key
 * to its row. docs/tables.md says how they behave.
 *
 * The operations here take the table's latch, so they are for kernels and may return KERNEL_AGAIN.
 * The caller has checked the dtypes and shapes of what it gives them. */
#pragma once

#include "base/cancel.h"
#include "resource/resource.h"
#include "table/column.h"

#define NO_ROW (-1)

#define TABLE_KEY_DTYPES (DTYPES_INDEX | DT_BIT(DT_STRING))
#define TABLE_VALUE_DTYPES                                                                         \
    (DTYPES_NUMBER | DT_BIT(DT_BOOL) | DT_BIT(DT_STRING) | DT_BIT(DT_VARIANT))

struct table;

/* Some keys, and for most uses as many values. Only those of an import may be deferred. */
struct batch {
    struct tensor *keys, *values;
    int64_t count;
    const struct cancellation *cancellation;
    bool is_restore; /* its keys are admitted at once */
};

/* Where a look-up's results go. The batch's values are the defaults: one row, or one for each key.
 */
struct findings {
    struct tensor *values;
    bool *exists; /* may be NULL */
};

/* How a batch's values are added to rows. A key whose flag is set is added to if it is present; one
 * whose flag is clear is inserted if it is absent. */
struct accumulation {
    const uint8_t *exists;
    void (*add)(struct tensor *rows, int64_t row, const struct tensor *deltas, int64_t index,
                int64_t width);
};

typedef struct status *table_change_fn(struct table *table, const struct batch *batch);

/* Those that a kind lacks are NULL. */
struct table_kind {
    const char *name; /* for operators: it never changes */

    /* The caller shares the latch. */
    struct status *(*find)(struct table *table, const struct batch *batch,
                           const struct findings *findings);

    /* These take it themselves. */
    table_change_fn *insert;
    struct status *(*accumulate)(struct table *table, const struct batch *batch,
                                 const struct accumulation *accumulation);

    /* The caller holds it exclusively. */
    table_change_fn *remove, *clear, *import;
    struct status *(*export)(struct table *table, struct tensor **keys, struct tensor **values);

    size_t (*index_bytes)(const struct table *table); /* what it keeps besides the columns */
    void (*done)(struct table *table);
};

struct table_options {
    const char *name; /* by which rules select it */
    enum dtype key_dtype, value_dtype;
    struct shape key_shape, value_shape; /* of one key and one value: a scalar or a vector */
};

enum table_counter {
    TABLE_HITS,
    TABLE_MISSES,
    TABLE_ADMISSIONS,
    TABLE_REJECTIONS,
    TABLE_EVICTIONS,
    TABLE_EXPIRATIONS,
    TABLE_COUNTERS
};

/* The start of every kind of table. Any thread may read what is atomic. */
struct table {
    struct resource resource;
    const struct table_kind *kind;
    struct table_options options;
    struct list link; /* in the roster */

    struct column keys, values;
    _Atomic int64_t size;
    atomic_size_t fixed_bytes; /* all but the strings */
    _Atomic uint64_t counts[TABLE_COUNTERS];
};

extern const struct resource_type table_type;

/* HashTable, which is filled once, and MutableHashTable and TFRA's tables: see table/row_store.h.
 */
extern const struct table_kind static_table_kind, mutable_table_kind;

MUST_USE struct status *static_table_new(const struct table_options *options, struct table **table);
MUST_USE struct status *mutable_table_new(const struct table_options *options,
                                          struct table **table);

MUST_USE struct status *table_check_dtypes(const struct table *table, enum dtype keys,
                                           enum dtype values);

MUST_USE struct status *table_find(struct table *table, const struct batch *batch,
                                   const struct findings *findings);
MUST_USE struct status *table_insert(struct table *table, const struct batch *batch);
MUST_USE struct status *table_accumulate(struct table *table, const struct batch *batch,
                                         const struct accumulation *accumulation);
MUST_USE struct status *table_export(struct table *table, struct tensor **keys,
                                     struct tensor **values);

/* Calls `change`, which may be NULL for a kind that lacks it, with the latch held exclusively. */
MUST_USE struct status *table_change(struct table *table, const struct batch *batch,
                                     table_change_fn *change);

static inline size_t table_bytes(const struct table *table)
{
    return table->fixed_bytes + table->keys.string_bytes + table->values.string_bytes;
}

/* For the kinds */

/* Stores at `table` a zeroed struct of `size` bytes that starts with an empty table. */
MUST_USE struct status *table_new(const struct table_kind *kind,
                                  const struct table_options *options, size_t size, void *table);

/* Gives the row that was found for a key of the batch, or the default if that is NO_ROW. */
void table_give(const struct table *table, const struct batch *batch, int64_t index, int64_t row,
                const struct findings *findings);

/* Makes the batch the first `rows` of the columns, with no second copy of either. If `is_lost` is
 * set after a failure, the columns hold nothing of use; otherwise they are as they were. */
MUST_USE struct status *table_overwrite(struct table *table, const struct batch *batch,
                                        int64_t rows, bool must_fit_exactly, bool *is_lost);

/* Brings `fixed_bytes` up to date. The second then releases the exclusive latch. */
void table_measure(struct table *table);
void table_release(struct table *table);

static inline void table_count(struct table *table, enum table_counter counter, int64_t count)
{
    if (count)
        atomic_fetch_add_explicit(&table->counts[counter], (uint64_t)count, memory_order_relaxed);
}

static inline void table_count_hits(struct table *table, const struct batch *batch, int64_t hits)
{
    table_count(table, TABLE_HITS, hits);
    table_count(table, TABLE_MISSES, batch->count - hits);
}

/* Whether two runs of `count` integers or strings are equal. */
static inline bool keys_equal(enum dtype dtype, const void *a, const void *b, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        bool equal = dtype == DT_INT64   ? ((const int64_t *)a)[i] == ((const int64_t *)b)[i]
                     : dtype == DT_INT32 ? ((const int32_t *)a)[i] == ((const int32_t *)b)[i]
                                         : span_equal(string_span(((struct string *const *)a)[i]),
                                                      string_span(((struct string *const *)b)[i]));
        if (!equal)
            return false;
    }
    return true;
}
