/* Lookup tables. Each kind keeps its keys and values in rows of two tensors, and has its own way
 * from a key to its row. The kernels take a table's latch and check dtypes and shapes for all
 * kinds.
 */
#pragma once

#include "exec/kernel_resource.h"

#define NO_ROW (-1)

#define TABLE_KEY_DTYPES (DTYPES_INDEX | DT_BIT(DT_STRING))
#define TABLE_VALUE_DTYPES                                                                         \
    (DTYPES_NUMBER | DT_BIT(DT_BOOL) | DT_BIT(DT_STRING) | DT_BIT(DT_VARIANT))

/* What a snapshot keeps of a table. Only a dense one has the last three. */
enum table_part {
    PART_KEYS,
    PART_VALUES,
    PART_LAYOUT,
    PART_EMPTY_KEY,
    PART_DELETED_KEY
};

struct table;

/* Some keys, and for some uses as many values. Only those of an import may be deferred, or change
 * meanwhile. */
struct batch {
    struct tensor *keys, *values;
    int64_t count;
    const struct cancellation *cancellation;
    int64_t *rows; /* room for a number for each key; an import has none */
};

typedef struct status *table_change_fn(struct table *table, const struct batch *batch);

/* The caller holds the table's latch: shared for `find`, and otherwise exclusively. A change may
 * return KERNEL_AGAIN. `insert` and `remove` are NULL for a table that is filled once. */
struct table_kind {
    struct status *(*find)(const struct table *table, const struct batch *batch);
    table_change_fn *insert, *remove, *import;
    struct status *(*export)(struct table *table, struct tensor **keys, struct tensor **values);
    void (*done)(struct table *table);
};

struct table_options {
    enum dtype key_dtype, value_dtype;
    struct shape key_shape, value_shape; /* of one key and one value: a scalar or a vector */
};

/* The start of every kind of table. */
struct table {
    struct resource resource;
    const struct table_kind *kind;
    struct table_options options;
    int64_t key_width, value_width; /* in elements */

    /* Under the latch */
    int64_t size;
    struct tensor *keys, *values; /* its two columns */
    size_t string_bytes, index_bytes;

    atomic_size_t bytes; /* in all, as of the last change */
};

extern const struct resource_type table_type;

/* Makes a zeroed struct of `size` bytes that starts with a table. NULL if out of memory. */
void *table_new(const struct table_kind *kind, const struct table_options *options, size_t size);

/* packed.c: tables with scalar keys, whose rows are their entries. */
extern const struct table_kind static_table_kind, mutable_table_kind;

MUST_USE struct status *packed_table_new(const struct table_kind *kind,
                                         const struct table_options *options, struct table **table);

/* dense.c: tables whose rows are buckets, laid out as TensorFlow's are. */
extern const struct table_kind dense_table_kind;

struct dense_options {
    const struct tensor *empty_key, *deleted_key; /* without the second, nothing can be removed */
    int64_t buckets;
    float max_load;
};

MUST_USE struct status *dense_table_new(const struct table_options *options,
                                        const struct dense_options *dense, struct table **table);

/* The parts from PART_LAYOUT on, and an empty table made from them. */
MUST_USE struct status *dense_table_save(const struct table *table, struct tensor **parts);
MUST_USE struct status *dense_table_load(struct tensor *const *parts, struct table **table);

static inline void *table_key(const struct table *table, const struct tensor *keys, int64_t row)
{
    return tensor_element(keys, row * table->key_width);
}

static inline void *table_value(const struct table *table, const struct tensor *values, int64_t row)
{
    return tensor_element(values, row * table->value_width);
}

/* The shape of so many values. */
struct shape table_values_shape(const struct table *table, int64_t rows);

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

/* For the kinds */

/* Before writing at most so many rows of each column. */
MUST_USE struct status *table_open_rows(struct table *table, int64_t keys, int64_t values);

/* Sets a row of one of the table's columns. With NULL it lets go of what the row has. */
void table_write(struct table *table, struct tensor *column, int64_t row, const void *elements);

/* Consumes both. */
void table_set_columns(struct table *table, struct tensor *keys, struct tensor *values);

/* Makes the batch the first rows of the columns, with no second copy of either. If `is_lost` is set
 * after a failure, the columns hold nothing of use; otherwise they are as they were. */
MUST_USE struct status *table_overwrite(struct table *table, const struct batch *batch,
                                        const struct shape *key_shape,
                                        const struct shape *value_shape, bool *is_lost);

/* The first rows of a column as they are now. It copies only a small or boxed one. */
MUST_USE struct status *column_export(struct tensor *column, int64_t rows, bool is_whole,
                                      struct tensor **exported);

/* Brings `bytes` up to date. */
void table_measure(struct table *table);

/* For the kernels */

/* The table of input 0, which must be one that is filled once. The call keeps it. */
MUST_USE struct status *kernel_input_static_table(struct kernel_call *call, struct table **table);

/* These take the latch. `change` is one of the functions of the table's kind. */
MUST_USE struct status *table_change(struct table *table, const struct batch *batch,
                                     table_change_fn *change);
MUST_USE struct status *table_size(struct table *table, int64_t *size);
