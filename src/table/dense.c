/* MutableDenseHashTable. Checkpoints hold its buckets as they are, so the hash, the order of probes
 * and the two reserved keys are TensorFlow's. */
#include "table/dense.h"

#include <inttypes.h>

#include "base/hash.h"
#include "resource/update.h"
#include "table/roster.h"

#define BUCKETS_LIMIT (INT64_C(1) << 48)

struct dense_table {
    struct table table;
    struct tensor *empty_key, *deleted_key;
    float max_load;
    int64_t deleted; /* how many buckets have the deleted key */
};

static struct dense_table *dense_of(const struct table *table)
{
    return CONTAINER_OF(table, struct dense_table, table);
}

static uint64_t hash_element(const struct tensor *keys, int64_t index)
{
    if (keys->dtype != DT_STRING)
        return (uint64_t)tensor_integer(keys, index);

    struct span bytes = tensor_string(keys, index);
    return hash_bytes(bytes.data, bytes.size, HASH_TENSORFLOW_SEED);
}

static uint64_t hash_of_key(const struct table *table, const struct tensor *keys, int64_t row)
{
    uint64_t hash = 0;

    if (table->keys.width == 1)
        return hash_element(keys, row);
    for (int64_t i = 0; i < table->keys.width; i++)
        hash = hash_combine(hash, hash_element(keys, row * table->keys.width + i));
    return hash;
}

static bool is_key(const struct table *table, const void *key, const struct tensor *reserved)
{
    return reserved && keys_equal(table->options.key_dtype, key, reserved->data, table->keys.width);
}

static bool is_reserved(const struct table *table, const void *key)
{
    return is_key(table, key, dense_of(table)->empty_key) ||
           is_key(table, key, dense_of(table)->deleted_key);
}

struct probe {
    int64_t found, vacant; /* buckets, or NO_ROW */
};

/* Looks among `buckets` for a key of the batch. A client's keys can make this take long. */
static struct status *probe(const struct table *table, const struct tensor *buckets,
                            const struct batch *batch, int64_t index, struct probe *result)
{
    const void *key = column_row_in(&table->keys, batch->keys, index);
    int64_t count = buckets->shape.dims[0];
    int64_t at = (int64_t)(hash_of_key(table, batch->keys, index) & (uint64_t)(count - 1));

    *result = (struct probe){NO_ROW, NO_ROW};
    for (int64_t step = 1; step <= count; at = (at + step++) & (count - 1)) {
        const void *there = column_row_in(&table->keys, buckets, at);

        if (keys_equal(buckets->dtype, key, there, table->keys.width)) {
            result->found = at;
            break;
        }
        if (result->vacant == NO_ROW && is_reserved(table, there))
            result->vacant = at;
        if (is_key(table, there, dense_of(table)->empty_key))
            break;
        if (step % 1024 == 0)
            TRY(object_ref(cancellation_reason(batch->cancellation)));
    }
    return NULL;
}

static struct status *check_keys(const struct table *table, const struct batch *batch)
{
    for (int64_t i = 0; i < batch->count; i++)
        if (is_reserved(table, column_row_in(&table->keys, batch->keys, i)))
            return invalid_argument(
                "Using the empty_key or the deleted_key as a table key is not allowed");
    return NULL;
}

static void count_buckets(struct table *table)
{
    struct dense_table *dense = dense_of(table);
    int64_t size = 0;

    dense->deleted = 0;
    for (int64_t i = 0; i < column_rows(&table->keys); i++) {
        const void *key = column_row(&table->keys, i);

        size += !is_reserved(table, key);
        dense->deleted += is_key(table, key, dense->deleted_key);
    }
    table->size = size;
}

static void empty_buckets(const struct table *table, struct tensor *keys)
{
    for (int64_t i = 0; i < keys->shape.dims[0]; i++)
        elements_copy(keys->dtype, column_row_in(&table->keys, keys, i),
                      dense_of(table)->empty_key->data, table->keys.width);
}

static struct status *fill_buckets(const struct table *table, int64_t count,
                                   const struct cancellation *cancellation, struct tensor **keys,
                                   struct tensor **values)
{
    const struct table_options *options = &table->options;
    const struct batch old = {.keys = table->keys.tensor, .cancellation = cancellation};
    struct probe place;

    TRY(tensor_new(options->key_dtype, SHAPE_OF(count, table->keys.width), keys));
    TRY(tensor_zeros(options->value_dtype, SHAPE_OF(count, table->values.width), values));
    empty_buckets(table, *keys);

    for (int64_t i = 0; table->size && i < column_rows(&table->keys); i++) {
        if (is_reserved(table, column_row(&table->keys, i)))
            continue;
        TRY(probe(table, *keys, &old, i, &place));
        if (place.found != NO_ROW)
            continue; /* TensorFlow can leave a key in two buckets */
        elements_copy(options->key_dtype, column_row_in(&table->keys, *keys, place.vacant),
                      column_row(&table->keys, i), table->keys.width);
        elements_copy(options->value_dtype, column_row_in(&table->values, *values, place.vacant),
                      column_row(&table->values, i), table->values.width);
    }
    return NULL;
}

static struct status *rebuild(struct table *table, int64_t count,
                              const struct cancellation *cancellation)
{
    struct tensor *keys = NULL, *values = NULL;
    struct status *status = fill_buckets(table, count, cancellation, &keys, &values);

    if (status) {
        object_unref(keys);
        object_unref(values);
        return status;
    }
    column_set(&table->keys, keys);
    column_set(&table->values, values);
    count_buckets(table);
    return NULL;
}

static struct status *open_rows(struct column *column, int64_t count)
{
    return update_some(&column->tensor, false, count, column->row_bytes);
}

/* Deleted buckets are swept out before they crowd out the empty ones, at which searches end. */
static struct status *make_room(struct table *table, const struct batch *batch)
{
    const struct dense_table *dense = dense_of(table);
    int64_t needed = table->size + batch->count, now = column_rows(&table->keys), count = now;

    while ((float)needed > (float)count * dense->max_load && count < BUCKETS_LIMIT)
        count *= 2;
    if (count == now && dense->deleted <= (count - needed) * 3 / 4) {
        TRY(open_rows(&table->keys, batch->count));
        return open_rows(&table->values, batch->count);
    }
    TRY(kernel_expect_work(table_bytes(table) / (size_t)now * (size_t)count));
    return rebuild(table, count, batch->cancellation);
}

static struct status *find(struct table *table, const struct batch *batch,
                           const struct findings *findings)
{
    struct probe place;
    int64_t hits = 0;

    TRY(check_keys(table, batch));
    for (int64_t i = 0; i < batch->count; i++) {
        TRY(probe(table, table->keys.tensor, batch, i, &place));
        table_give(table, batch, i, place.found, findings);
        hits += place.found != NO_ROW;
    }
    table_count_hits(table, batch, hits);
    return NULL;
}

static struct status *write_rows(struct table *table, const struct batch *batch)
{
    struct dense_table *dense = dense_of(table);
    struct probe place;

    TRY(check_keys(table, batch));
    TRY(make_room(table, batch));
    for (int64_t i = 0; i < batch->count; i++) {
        TRY(probe(table, table->keys.tensor, batch, i, &place));
        if (place.found == NO_ROW) {
            place.found = place.vacant;
            dense->deleted -=
                is_key(table, column_row(&table->keys, place.vacant), dense->deleted_key);
            table->size++;
            table_count(table, TABLE_ADMISSIONS, 1);
            column_write(&table->keys, place.found, column_row_in(&table->keys, batch->keys, i));
        }
        column_write(&table->values, place.found, column_row_in(&table->values, batch->values, i));
    }
    return NULL;
}

static struct status *insert(struct table *table, const struct batch *batch)
{
    return table_change(table, batch, write_rows);
}

static struct status *remove_keys(struct table *table, const struct batch *batch)
{
    struct dense_table *dense = dense_of(table);
    struct probe place;

    if (!dense->deleted_key)
        return failed_precondition("a table without a deleted_key cannot remove keys");
    TRY(check_keys(table, batch));
    TRY(open_rows(&table->keys, batch->count));
    for (int64_t i = 0; i < batch->count; i++) {
        TRY(probe(table, table->keys.tensor, batch, i, &place));
        if (place.found == NO_ROW)
            continue;
        column_write(&table->keys, place.found, dense->deleted_key->data);
        table->size--;
        dense->deleted++;
    }
    return NULL;
}

static bool is_power_of_two(int64_t number)
{
    return number > 0 && (number & (number - 1)) == 0;
}

static struct status *check_buckets(const struct table *table, const struct batch *batch)
{
    int64_t count = batch->keys->shape.rank ? batch->keys->shape.dims[0] : 0;

    if (!is_power_of_two(count) ||
        !shape_equal(&batch->keys->shape, SHAPE_OF(count, table->keys.width)) ||
        !shape_equal(&batch->values->shape, SHAPE_OF(count, table->values.width)))
        return invalid_argument("a dense table imports buckets, a power of two of them, as keys "
                                "[N,%" PRId64 "] and values [N,%" PRId64 "], not %s and %s",
                                table->keys.width, table->values.width,
                                SHAPE_STRING(&batch->keys->shape),
                                SHAPE_STRING(&batch->values->shape));
    return NULL;
}

static struct status *import(struct table *table, const struct batch *batch)
{
    bool is_lost;

    TRY(check_buckets(table, batch));

    struct status *status =
        table_overwrite(table, batch, batch->keys->shape.dims[0], true, &is_lost);
    if (is_lost)
        empty_buckets(table, table->keys.tensor);
    if (is_lost || !status)
        count_buckets(table);
    return status;
}

static struct status *export(struct table *table, struct tensor **keys, struct tensor **values)
{
    int64_t count = column_rows(&table->keys);

    TRY(column_export(&table->keys, count, true, keys));
    return column_export(&table->values, count, true, values);
}

static void done(struct table *table)
{
    object_unref(dense_of(table)->empty_key);
    object_unref(dense_of(table)->deleted_key);
}

const struct table_kind dense_table_kind = {.name = "dense",
                                            .find = find,
                                            .insert = insert,
                                            .remove = remove_keys,
                                            .import = import,
                                            .export = export,
                                            .done = done};

static struct status *set_up(struct dense_table *dense, const struct dense_options *options)
{
    if (!(options->max_load > 0 && options->max_load < 1))
        return invalid_argument("max_load_factor must be between 0 and 1, not %g",
                                options->max_load);
    if (options->buckets < 4 || !is_power_of_two(options->buckets))
        return invalid_argument("Number of buckets must be a power of two from 4 on, but "
                                "initial_num_buckets is %" PRId64,
                                options->buckets);
    if (options->empty_key->shape.rank > 1 || !options->empty_key->count)
        return invalid_argument("empty_key must be a scalar or a vector, but has shape %s",
                                SHAPE_STRING(&options->empty_key->shape));
    TRY(tensor_copy(options->empty_key, &dense->empty_key));
    if (options->deleted_key) {
        TRY(tensor_copy(options->deleted_key, &dense->deleted_key));
        if (!shape_equal(&dense->deleted_key->shape, &dense->empty_key->shape))
            return invalid_argument("Empty and deleted keys must have same shape, not %s and %s",
                                    SHAPE_STRING(&dense->empty_key->shape),
                                    SHAPE_STRING(&dense->deleted_key->shape));
        if (is_key(&dense->table, dense->deleted_key->data, dense->empty_key))
            return invalid_argument("Empty and deleted keys cannot be equal");
    }
    dense->max_load = options->max_load;
    TRY(rebuild(&dense->table, options->buckets, NULL));
    roster_add(&dense->table);
    return NULL;
}

struct status *dense_table_new(const struct table_options *options,
                               const struct dense_options *dense, struct table **table)
{
    struct dense_table *new;

    TRY(table_new(&dense_table_kind, options, sizeof *new, &new));

    struct status *status = set_up(new, dense);
    if (status)
        object_unref(new);
    else
        *table = &new->table;
    return status;
}

/* In a snapshot, the layout is the greatest load and the rank of a value. */

struct status *dense_table_save(const struct table *table, struct tensor **parts)
{
    const struct dense_table *dense = dense_of(table);
    const float layout[] = {dense->max_load, (float)table->options.value_shape.rank};

    parts[PART_EMPTY_KEY] = object_ref(dense->empty_key);
    parts[PART_DELETED_KEY] = object_ref(dense->deleted_key);
    return tensor_of(DT_FLOAT, SHAPE_OF(2), layout, &parts[PART_LAYOUT]);
}

struct status *dense_table_load(const char *name, struct tensor *const *parts, struct table **table)
{
    const struct tensor *layout = parts[PART_LAYOUT], *values = parts[PART_VALUES];
    struct dense_options dense = {parts[PART_EMPTY_KEY], parts[PART_DELETED_KEY], .buckets = 4};
    struct table_options options = {name, parts[PART_KEYS]->dtype, values->dtype};

    if (layout->dtype != DT_FLOAT || layout->count != 2 || values->shape.rank != 2 ||
        !dense.empty_key || dense.empty_key->dtype != options.key_dtype ||
        (dense.deleted_key && dense.deleted_key->dtype != options.key_dtype))
        return invalid_argument("these are not the parts of a dense table");
    dense.max_load = (float)tensor_real(layout, 0);
    options.key_shape = dense.empty_key->shape;
    if (tensor_real(layout, 1) != 0)
        options.value_shape = *SHAPE_OF(values->shape.dims[1]);
    return dense_table_new(&options, &dense, table);
}

struct status *dense_table_adopt(struct table *table, struct tensor *keys, struct tensor *values)
{
    TRY(check_buckets(table, &(struct batch){keys, values}));
    column_set(&table->keys, object_ref(keys));
    column_set(&table->values, object_ref(values));
    count_buckets(table);
    return NULL;
}
