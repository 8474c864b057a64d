/* HashTable, MutableHashTable and MutableHashTableOfTensors. The entries fill the first rows, and
 * an array of slots, probed linearly, leads to them. All of these grow in place. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/memory.h"
#include "kernels/tables/table.h"
#include "tensor/moment.h"

#define SIZE_LIMIT (INT64_C(1) << 31)
#define LOOKAHEAD 8

/* A column doubles up to this size, and then grows by a sixteenth. */
#define DOUBLING_MAX MIB

/* Indexing a row takes about as long as copying this many bytes. */
#define INDEXING_COST 256

struct slot {
    uint32_t hash;
    uint32_t number; /* the row plus one; 0 in a free slot */
};

struct packed_table {
    struct table table;
    struct slot *slots;
    size_t slot_count; /* at most three in four are taken */
};

static struct packed_table *packed_of(const struct table *table)
{
    return CONTAINER_OF(table, struct packed_table, table);
}

static uint32_t hash_key(const struct tensor *keys, int64_t index)
{
    struct span bytes = keys->dtype == DT_STRING
                            ? tensor_string(keys, index)
                            : (struct span){tensor_element(keys, index), dtype_size(keys->dtype)};

    return (uint32_t)hash_bytes(bytes.data, bytes.size, hash_secret());
}

/* The index */

static size_t home_of(const struct packed_table *packed, uint32_t hash)
{
    return (size_t)((uint64_t)hash * packed->slot_count >> 32);
}

static size_t after(const struct packed_table *packed, size_t at)
{
    return at + 1 < packed->slot_count ? at + 1 : 0;
}

/* The key's slot, or the free one where it would go. */
static struct slot *probe(const struct table *table, const void *key, uint32_t hash)
{
    const struct packed_table *packed = packed_of(table);

    for (size_t at = home_of(packed, hash);; at = after(packed, at)) {
        struct slot *slot = &packed->slots[at];

        if (!slot->number ||
            (slot->hash == hash && keys_equal(table->options.key_dtype, key,
                                              table_key(table, table->keys, slot->number - 1), 1)))
            return slot;
    }
}

static struct slot *slot_of(const struct table *table, const struct tensor *keys, int64_t index)
{
    return probe(table, tensor_element(keys, index), hash_key(keys, index));
}

/* The row of one of `keys`, which is added last if it is new. */
static int64_t claim_row(struct table *table, const struct tensor *keys, int64_t index,
                         uint32_t hash)
{
    const void *key = tensor_element(keys, index);
    struct slot *slot = probe(table, key, hash);

    if (!slot->number) {
        if (key != table_key(table, table->keys, table->size))
            table_write(table, table->keys, table->size, key);
        *slot = (struct slot){hash, (uint32_t)++table->size};
    }
    return (int64_t)slot->number - 1;
}

static void release_rows(struct table *table, int64_t begin, int64_t end)
{
    for (int64_t row = begin; row < end; row++) {
        table_write(table, table->keys, row, NULL);
        table_write(table, table->values, row, NULL);
    }
}

/* Makes the first `count` rows the entries. Of rows with the same key the last wins. */
static void index_rows(struct table *table, int64_t count)
{
    struct packed_table *packed = packed_of(table);
    uint32_t hashes[LOOKAHEAD];

    if (packed->slots)
        memset(packed->slots, 0, table->index_bytes);
    table->size = 0;
    for (int64_t ahead = 0, i = -LOOKAHEAD; i < count; ahead++, i++) {
        int64_t row = i < 0 ? i : claim_row(table, table->keys, i, hashes[i % LOOKAHEAD]);

        if (row != i)
            table_write(table, table->values, row, table_value(table, table->values, i));
        if (ahead < count) {
            hashes[ahead % LOOKAHEAD] = hash_key(table->keys, ahead);
            __builtin_prefetch(&packed->slots[home_of(packed, hashes[ahead % LOOKAHEAD])]);
        }
    }
    release_rows(table, table->size, count);
}

/* Later slots move up where they may, so that no probe ends early at the gap. */
static void vacate(struct packed_table *packed, size_t gap)
{
    size_t count = packed->slot_count;

    for (size_t at = after(packed, gap); packed->slots[at].number; at = after(packed, at)) {
        size_t home = home_of(packed, packed->slots[at].hash);

        if ((at + count - home) % count >= (at + count - gap) % count) {
            packed->slots[gap] = packed->slots[at];
            gap = at;
        }
    }
    packed->slots[gap].number = 0;
}

static void free_slots(struct table *table)
{
    bulk_free(packed_of(table)->slots, table->index_bytes);
}

/* Growing */

static size_t slots_for(int64_t rows)
{
    return (size_t)(rows + rows / 3 + 1);
}

static bool index_fits(const struct table *table, int64_t rows)
{
    return slots_for(rows) <= packed_of(table)->slot_count;
}

/* Lookups are quicker in an emptier index, so it doubles while there is memory to spare. */
static struct status *grow_index(struct table *table, int64_t rows)
{
    struct packed_table *packed = packed_of(table);
    size_t count = slots_for(rows);
    void *slots = packed->slots;

    if (rows > SIZE_LIMIT)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "a table holds at most %" PRId64 " keys",
                          SIZE_LIMIT);
    if (index_fits(table, rows))
        return NULL;
    count += 16 * count * sizeof(struct slot) < budget_spare() ? count : count / 8;
    count = MIN(count, UINT32_MAX);
    TRY(bulk_grow(&slots, table->index_bytes, count * sizeof(struct slot)));
    packed->slots = slots;
    packed->slot_count = count;
    table->index_bytes = count * sizeof(struct slot);
    index_rows(table, table->size);
    return NULL;
}

static struct status *grow_column(struct tensor **column, int64_t rows, int64_t width)
{
    size_t row_bytes = MAX((size_t)width * dtype_size((*column)->dtype), 1);
    size_t bytes = tensor_bytes(*column), ahead = MAX(bytes / 16, MIN(bytes, DOUBLING_MAX));

    if (rows <= (*column)->shape.dims[0])
        return NULL;
    return moments_grow(column, rows + (int64_t)(MIN(ahead, budget_spare() / 16) / row_bytes));
}

/* Makes room for `more` entries, after which adding them cannot fail. */
static struct status *reserve(struct table *table, int64_t more)
{
    int64_t rows = table->size + more;

    if (!index_fits(table, rows))
        TRY(kernel_expect_work((size_t)table->size * INDEXING_COST));
    TRY(grow_index(table, rows));
    TRY(grow_column(&table->values, rows, table->value_width));
    return grow_column(&table->keys, rows, 1);
}

/* Mutable tables */

static struct status *find(const struct table *table, const struct batch *batch)
{
    const struct packed_table *packed = packed_of(table);
    int64_t *rows = batch->rows;

    /* Until a key's turn comes, its row holds its hash. */
    for (int64_t i = 0; i < batch->count; i++)
        rows[i] = table->size ? (int64_t)hash_key(batch->keys, i) : NO_ROW;
    for (int64_t i = 0; i < batch->count && table->size; i++) {
        if (i + LOOKAHEAD < batch->count)
            __builtin_prefetch(&packed->slots[home_of(packed, rows[i + LOOKAHEAD])]);
        rows[i] = (int64_t)probe(table, tensor_element(batch->keys, i), rows[i])->number - 1;
    }
    return NULL;
}

static struct status *insert(struct table *table, const struct batch *batch)
{
    int64_t missing = 0;

    TRY(find(table, batch));
    for (int64_t i = 0; i < batch->count; i++)
        missing += batch->rows[i] == NO_ROW;
    TRY(table_open_rows(table, missing, batch->count));
    if (missing)
        TRY(reserve(table, missing));
    for (int64_t i = 0; i < batch->count; i++) {
        int64_t row = batch->rows[i];

        if (row == NO_ROW)
            row = claim_row(table, batch->keys, i, hash_key(batch->keys, i));
        table_write(table, table->values, row, table_value(table, batch->values, i));
    }
    return NULL;
}

static struct status *remove_keys(struct table *table, const struct batch *batch)
{
    TRY(table_open_rows(table, batch->count, batch->count));
    for (int64_t i = 0; i < batch->count && table->size; i++) {
        struct slot *slot = slot_of(table, batch->keys, i);
        int64_t row = (int64_t)slot->number - 1;

        if (row == NO_ROW)
            continue;

        /* The last entry takes over the row. */
        int64_t last = --table->size;
        if (row != last) {
            slot_of(table, table->keys, last)->number = slot->number;
            table_write(table, table->keys, row, table_key(table, table->keys, last));
            table_write(table, table->values, row, table_value(table, table->values, last));
        }
        release_rows(table, last, last + 1);
        vacate(packed_of(table), (size_t)(slot - packed_of(table)->slots));
    }
    return NULL;
}

static struct status *import(struct table *table, const struct batch *batch)
{
    struct shape values = table_values_shape(table, batch->count);
    bool is_lost;

    TRY(grow_index(table, batch->count));

    struct status *status =
        table_overwrite(table, batch, SHAPE_OF(batch->count), &values, &is_lost);
    if (is_lost)
        release_rows(table, 0, batch->count);
    if (is_lost || !status)
        index_rows(table, is_lost ? 0 : batch->count);
    return status;
}

static struct status *export(struct table *table, struct tensor **keys, struct tensor **values)
{
    TRY(column_export(table->keys, table->size, false, keys));
    return column_export(table->values, table->size, false, values);
}

const struct table_kind mutable_table_kind = {find,   insert, remove_keys,
                                              import, export, free_slots};

/* A static table cannot be filled with nothing, so it is initialized once it has a size. */

static struct status *check_initialized(const struct table *table)
{
    return table->size ? NULL : failed_precondition("Table not initialized.");
}

static struct status *find_static(const struct table *table, const struct batch *batch)
{
    TRY(check_initialized(table));
    return find(table, batch);
}

static struct status *export_static(struct table *table, struct tensor **keys,
                                    struct tensor **values)
{
    TRY(check_initialized(table));
    return export(table, keys, values);
}

static bool has_value(const struct table *table, int64_t row, const struct batch *batch,
                      int64_t index)
{
    enum dtype dtype = table->options.value_dtype;
    const void *own = tensor_element(table->values, row);
    const void *given = tensor_element(batch->values, index);

    return dtype == DT_STRING ? keys_equal(dtype, own, given, 1)
                              : memcmp(own, given, dtype_size(dtype)) == 0;
}

static struct status *conflict(const struct tensor *keys, int64_t index)
{
    if (keys->dtype == DT_STRING)
        return failed_precondition("HashTable has different value for same key \"%.*s\"",
                                   SPAN_ARGS(tensor_string(keys, index)));
    return failed_precondition("HashTable has different value for same key %" PRId64,
                               tensor_integer(keys, index));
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
    TRY(reserve(table, batch->count));
    for (int64_t i = 0; i < batch->count; i++) {
        int64_t before = table->size;
        int64_t row = claim_row(table, batch->keys, i, hash_key(batch->keys, i));

        if (row < before && !has_value(table, row, batch, i)) {
            release_rows(table, 0, table->size);
            index_rows(table, 0);
            return conflict(batch->keys, i);
        }
        table_write(table, table->values, row, table_value(table, batch->values, i));
    }
    return NULL;
}

const struct table_kind static_table_kind = {
    .find = find_static, .import = initialize, .export = export_static, .done = free_slots};

struct status *packed_table_new(const struct table_kind *kind, const struct table_options *options,
                                struct table **table)
{
    struct table *new = table_new(kind, options, sizeof(struct packed_table));

    if (!new)
        return status_no_memory();

    struct shape values = table_values_shape(new, 0);
    struct status *status;
    if ((status = tensor_new(options->key_dtype, SHAPE_OF(0), &new->keys)) ||
        (status = tensor_new(options->value_dtype, &values, &new->values)))
        object_unref(new);
    else
        *table = new;
    return status;
}
