/* Lookup tables. Each kind keeps its keys and values in rows of two tensors, and has its own way
 * from a key to its row. The kernels lock a table and check dtypes and shapes for all kinds. */
#pragma once

#include <pthread.h>

#include "exec/resource.h"

#define NO_ROW (-1)

struct table;

/* Some keys, which do not change meanwhile, and for some uses as many values. */
struct batch {
    const struct tensor *keys, *values;
    int64_t count;
    const struct cancellation *cancellation;
};

/* The caller holds the table's lock: shared for `find` and `export`, and otherwise exclusive.
 * `insert` and `remove` are NULL for a table that is filled once. */
struct table_kind {
    struct status *(*find)(const struct table *table, const struct batch *batch, int64_t *rows);
    struct status *(*insert)(struct table *table, const struct batch *batch);
    struct status *(*remove)(struct table *table, const struct batch *batch);
    struct status *(*import)(struct table *table, const struct batch *batch);
    struct status *(*export)(const struct table *table, struct tensor **keys,
                             struct tensor **values);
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

    pthread_rwlock_t lock;
    int64_t size;
    struct tensor *keys, *values;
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

static inline void *table_key(const struct table *table, const struct tensor *keys, int64_t row)
{
    return tensor_element(keys, row * table->key_width);
}

static inline void *table_value(const struct table *table, const struct tensor *values, int64_t row)
{
    return tensor_element(values, row * table->value_width);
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

/* Copies an entry of the batch to a row. */
void table_set_row(struct table *table, int64_t row, const struct batch *batch, int64_t index);

/* The table of input 0, which must be one that is filled once. The call keeps it. */
MUST_USE struct status *kernel_input_static_table(struct kernel_call *call, struct table **table);

/* Takes the lock and calls `change`, one of the functions of the table's kind. */
MUST_USE struct status *table_change(struct table *table, const struct batch *batch,
                                     struct status *(*change)(struct table *,
                                                              const struct batch *));

int64_t table_size(struct table *table);
