/* HashTable. It cannot be filled with nothing, so it is initialized once it has a size; and then no
 * row changes, so readers need no stripe. */
#include <inttypes.h>

#include "table/roster.h"
#include "table/row_store.h"

static struct status *check_initialized(const struct table *table)
{
    return table->size ? NULL : failed_precondition("Table not initialized.");
}

static struct status *find(struct table *table, const struct batch *batch,
                           const struct findings *findings)
{
    struct probes probes;
    int64_t hits = 0;

    TRY(check_initialized(table));
    ROW_STORE_EACH_PART (&probes, row_store_of(table), batch->keys, batch->count) {
        for (int64_t i = 0; i < probes.count; i++) {
            table_give(table, batch, probes.first + i, probes.at[i].row, findings);
            hits += probes.at[i].row != NO_ROW;
        }
    }
    table_count_hits(table, batch, hits);
    return NULL;
}

static struct status *export(struct table *table, struct tensor **keys, struct tensor **values)
{
    TRY(check_initialized(table));
    return row_store_export(table, keys, values);
}

static bool has_value(const struct column *values, int64_t row, const void *value)
{
    return values->tensor->dtype == DT_STRING
               ? keys_equal(DT_STRING, column_row(values, row), value, 1)
               : memcmp(column_row(values, row), value, values->row_bytes) == 0;
}

static struct status *conflict(const struct tensor *keys, int64_t index)
{
    if (keys->dtype == DT_STRING)
        return failed_precondition("HashTable has different value for same key \"%.*s\"",
                                   SPAN_ARGS(tensor_string(keys, index)));
    return failed_precondition("HashTable has different value for same key %" PRId64,
                               tensor_integer(keys, index));
}

static struct status *fill(struct row_store *store, const struct batch *batch)
{
    struct column *values = &store->table.values;
    struct probes probes;

    TRY(row_store_reserve(store, batch->count, batch->count));
    ROW_STORE_EACH_PART (&probes, store, batch->keys, batch->count) {
        for (int64_t i = 0; i < probes.count; i++) {
            const void *value = column_row_in(values, batch->values, probes.first + i);
            int64_t row = row_store_row(store, &probes.at[i]);

            if (row == NO_ROW)
                column_write(values, row_store_add(store, &probes.at[i]), value);
            else if (!has_value(values, row, value))
                return conflict(batch->keys, probes.first + i);
        }
    }
    return NULL;
}

static struct status *initialize(struct table *table, const struct batch *batch)
{
    if (!batch->count)
        return invalid_argument("keys and values cannot be empty tensors");
    /* Every worker runs the initializers. As in TensorFlow, only the sizes are compared. */
    if (table->size)
        return table->size == batch->count
                   ? NULL
                   : failed_precondition("Table was already initialized with different data.");

    struct status *status = fill(row_store_of(table), batch);
    if (status)
        row_store_clear(row_store_of(table));
    return status;
}

const struct table_kind static_table_kind = {.name = "static",
                                             .find = find,
                                             .import = initialize,
                                             .export = export,
                                             .index_bytes = row_store_index_bytes,
                                             .done = row_store_done};

struct status *static_table_new(const struct table_options *options, struct table **table)
{
    TRY(row_store_new(&static_table_kind, options, sizeof(struct row_store), table));
    roster_add(*table);
    return NULL;
}
