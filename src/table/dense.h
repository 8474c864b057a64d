/* MutableDenseHashTable, whose rows are buckets. Any thread may call these. */
#pragma once

#include "table/table.h"

extern const struct table_kind dense_table_kind;

struct dense_options {
    const struct tensor *empty_key, *deleted_key; /* without the second, nothing can be removed */
    int64_t buckets;
    float max_load;
};

MUST_USE struct status *dense_table_new(const struct table_options *options,
                                        const struct dense_options *dense, struct table **table);

/* What a snapshot keeps of a table. Only a dense one has the last three. */
enum table_part {
    PART_KEYS,
    PART_VALUES,
    PART_LAYOUT,
    PART_EMPTY_KEY,
    PART_DELETED_KEY,
    TABLE_PARTS
};

/* The parts from PART_LAYOUT on, and an empty table made from them. */
MUST_USE struct status *dense_table_save(const struct table *table, struct tensor **parts);
MUST_USE struct status *dense_table_load(const char *name, struct tensor *const *parts,
                                         struct table **table);

/* Makes these very tensors, of the table's dtypes, its buckets. The caller holds the latch. */
MUST_USE struct status *dense_table_adopt(struct table *table, struct tensor *keys,
                                          struct tensor *values);
