/* HashTable, MutableHashTable and MutableHashTableOfTensors. The entries fill the first rows, and
 * an array of slots, at most half full and probed linearly, leads to them. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/memory.h"
#include "kernels/tables/table.h"

#define SIZE_LIMIT (INT64_C(1) << 31)
#define LOOKAHEAD 8

struct slot {
    uint32_t hash;
    uint32_t number; /* the row plus one; 0 in a free slot */
};

struct packed_table {
    struct table table;
    struct slot *slots;
    size_t slot_count; /* twice the number of rows: zero or a power of two */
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

/* The key's slot, or the free one where it would go. */
static struct slot *probe(const struct table *table, const void *key, uint32_t hash)
{
    const struct packed_table *packed = packed_of(table);
    size_t mask = packed->slot_count - 1;

    for (size_t at = hash & mask;; at = (at + 1) & mask) {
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

/* `count` rows, of which the first are copies of the table's entries. */
static struct status *copy_rows(const struct table *table, int64_t count, struct tensor **keys,
                                struct tensor **values)
{
    const struct table_options *options = &table->options;
    struct shape shape = *SHAPE_OF(count);

    TRY(tensor_new(options->key_dtype, &shape, keys));
    TRY(shape_append_range(&shape, &options->value_shape, 0, options->value_shape.rank));
    TRY(tensor_new(options->value_dtype, &shape, values));
    if (table->size) {
        elements_copy(options->key_dtype, (*keys)->data, table->keys->data, table->size);
        elements_copy(options->value_dtype, (*values)->data, table->values->data,
                      table->size * table->value_width);
    }
    return NULL;
}

static void free_slots(struct table *table)
{
    struct packed_table *packed = packed_of(table);

    bulk_free(packed->slots, packed->slot_count * sizeof *packed->slots);
}

static struct status *grow_slots(struct packed_table *packed, size_t count)
{
    void *block;

    TRY(bulk_alloc(count * sizeof(struct slot), &block));

    struct slot *slots = memset(block, 0, count * sizeof *slots);
    for (size_t i = 0; i < packed->slot_count; i++) {
        size_t at = packed->slots[i].hash & (count - 1);

        if (!packed->slots[i].number)
            continue;
        while (slots[at].number)
            at = (at + 1) & (count - 1);
        slots[at] = packed->slots[i];
    }
    free_slots(&packed->table);
    packed->slots = slots;
    packed->slot_count = count;
    return NULL;
}

/* Makes room for `more` entries, after which adding them cannot fail. */
static struct status *reserve(struct table *table, int64_t more)
{
    int64_t needed = table->size + more, rows = 1;
    struct tensor *keys = NULL, *values = NULL;
    struct status *status;

    if ((size_t)needed <= packed_of(table)->slot_count / 2)
        return NULL;
    if (needed > SIZE_LIMIT)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "a table holds at most %" PRId64 " keys",
                          SIZE_LIMIT);
    while (rows < needed)
        rows *= 2;
    if ((status = copy_rows(table, rows, &keys, &values)) ||
        (status = grow_slots(packed_of(table), 2 * (size_t)rows))) {
        object_unref(keys);
        object_unref(values);
        return status;
    }
    object_unref(table->keys);
    object_unref(table->values);
    table->keys = keys;
    table->values = values;
    return NULL;
}

/* The row of a key of the batch, which is added last if it is new. */
static int64_t claim_row(struct table *table, const struct batch *batch, int64_t index)
{
    uint32_t hash = hash_key(batch->keys, index);
    struct slot *slot = probe(table, tensor_element(batch->keys, index), hash);

    if (!slot->number)
        *slot = (struct slot){hash, (uint32_t)++table->size};
    return (int64_t)slot->number - 1;
}

static void clear(struct table *table)
{
    struct packed_table *packed = packed_of(table);

    if (!table->size)
        return;
    elements_zero(table->options.key_dtype, table->keys->data, table->size);
    elements_zero(table->options.value_dtype, table->values->data,
                  table->size * table->value_width);
    memset(packed->slots, 0, packed->slot_count * sizeof *packed->slots);
    table->size = 0;
}

static struct status *find(const struct table *table, const struct batch *batch, int64_t *rows)
{
    const struct packed_table *packed = packed_of(table);

    /* Until a key's turn comes, its row holds its hash. */
    for (int64_t i = 0; i < batch->count; i++)
        rows[i] = table->size ? (int64_t)hash_key(batch->keys, i) : NO_ROW;
    for (int64_t i = 0; i < batch->count && table->size; i++) {
        if (i + LOOKAHEAD < batch->count)
            __builtin_prefetch(&packed->slots[rows[i + LOOKAHEAD] & (packed->slot_count - 1)]);
        rows[i] = (int64_t)probe(table, tensor_element(batch->keys, i), rows[i])->number - 1;
    }
    return NULL;
}

static struct status *insert(struct table *table, const struct batch *batch)
{
    TRY(reserve(table, batch->count));
    for (int64_t i = 0; i < batch->count; i++)
        table_set_row(table, claim_row(table, batch, i), batch, i);
    return NULL;
}

/* Later slots move up where they may, so that no probe ends early at the gap. */
static void vacate(struct packed_table *packed, size_t gap)
{
    size_t mask = packed->slot_count - 1;

    for (size_t at = (gap + 1) & mask; packed->slots[at].number; at = (at + 1) & mask) {
        if (((at - packed->slots[at].hash) & mask) >= ((at - gap) & mask)) {
            packed->slots[gap] = packed->slots[at];
            gap = at;
        }
    }
    packed->slots[gap].number = 0;
}

static struct status *remove_keys(struct table *table, const struct batch *batch)
{
    const struct batch own = {.keys = table->keys, .values = table->values};

    for (int64_t i = 0; i < batch->count && table->size; i++) {
        struct slot *slot = slot_of(table, batch->keys, i);
        uint32_t number = slot->number;

        if (!number)
            continue;

        /* The last entry takes over the row. */
        int64_t last = --table->size;
        slot_of(table, table->keys, last)->number = number;
        table_set_row(table, number - 1, &own, last);
        elements_zero(table->options.key_dtype, table_key(table, table->keys, last), 1);
        elements_zero(table->options.value_dtype, table_value(table, table->values, last),
                      table->value_width);
        vacate(packed_of(table), (size_t)(slot - packed_of(table)->slots));
    }
    return NULL;
}

static struct status *import(struct table *table, const struct batch *batch)
{
    TRY(reserve(table, MAX(batch->count - table->size, 0)));
    clear(table);
    return insert(table, batch);
}

static struct status *export(const struct table *table, struct tensor **keys,
                             struct tensor **values)
{
    return copy_rows(table, table->size, keys, values);
}

const struct table_kind mutable_table_kind = {find,   insert, remove_keys,
                                              import, export, free_slots};

/* A static table cannot be filled with nothing, so it is initialized once it has a size. */

static struct status *check_initialized(const struct table *table)
{
    return table->size ? NULL : failed_precondition("Table not initialized.");
}

static struct status *find_static(const struct table *table, const struct batch *batch,
                                  int64_t *rows)
{
    TRY(check_initialized(table));
    return find(table, batch, rows);
}

static struct status *export_static(const struct table *table, struct tensor **keys,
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
        int64_t before = table->size, row = claim_row(table, batch, i);

        if (row < before && !has_value(table, row, batch, i)) {
            clear(table);
            return conflict(batch->keys, i);
        }
        table_set_row(table, row, batch, i);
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
    *table = new;
    return NULL;
}
