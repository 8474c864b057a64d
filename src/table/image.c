/* A restart takes a store's columns as they are, with their index and their spare rows. A file
 * could hold anything, so from a snapshot it takes only the entries and their ages, and indexes
 * them anew.
 */
#include "table/image.h"

#include "base/clock.h"
#include "base/hash.h"
#include "table/dense.h"
#include "table/link.h"
#include "table/mutable.h"
#include "table/roster.h"

void table_lend_tensors(struct resource *resource, struct tensor *tensors[RESOURCE_MAX_PARTS])
{
    struct table *table = CONTAINER_OF(resource, struct table, resource);

    *tensors++ = table->keys.tensor;
    *tensors++ = table->values.tensor;
    if (table->kind == &dense_table_kind)
        return;
    *tensors++ = row_store_of(table)->links.tensor;
    *tensors++ = row_store_of(table)->heads.tensor;
    if (table->kind == &mutable_table_kind)
        *tensors = mutable_of(table)->admission.sets;
}

/* Saving */

static void save_dense(struct image_writer *writer, struct table *table)
{
    struct tensor *parts[TABLE_PARTS] = {object_ref(table->keys.tensor),
                                         object_ref(table->values.tensor)};

    image_check(writer, dense_table_save(table, parts));
    for (size_t i = 0; i < TABLE_PARTS; i++)
        image_put_part(writer, (struct image_part){&table->resource, i}, parts[i]);
    tensors_release(parts, TABLE_PARTS);
}

/* `part` is TABLE_PARTS if no checkpoint has it. */
static void put_column(struct image_writer *writer, struct table *table, enum table_part part,
                       const struct column *column)
{
    struct shape shape = column->tensor->shape;
    struct tensor *rows = NULL;

    shape.dims[0] = table->size;
    if (image_writer_shares_memory(writer))
        rows = object_ref(column->tensor);
    else
        image_check(writer, tensor_view(column->tensor, &shape, 0, &rows));
    image_put_part(writer, (struct image_part){&table->resource, part}, rows);
    object_unref(rows);
}

static void save_store(struct image_writer *writer, struct table *table)
{
    struct row_store *store = row_store_of(table);

    image_put_shape(writer, &table->options.value_shape);
    image_put_number(writer, (uint64_t)table->size);
    image_put_number(writer, (uint64_t)clock_now());
    put_column(writer, table, PART_KEYS, &table->keys);
    put_column(writer, table, PART_VALUES, &table->values);
    put_column(writer, table, TABLE_PARTS, &store->links);
    image_put_tensor(writer, image_writer_shares_memory(writer) ? store->heads.tensor : NULL);
    image_put_number(writer, (uint64_t)store->buckets);
}

static void save_writes(struct image_writer *writer, struct mutable_table *mutable)
{
    image_put_tensor(writer, mutable->admission.sets);
    image_put_number(writer, mutable->admission.keys);
    for (size_t i = 0; i < RECENT_WRITES; i++)
        image_put_number(writer, mutable->recent_writes[(mutable->writes + i) % RECENT_WRITES]);
}

static void save(struct image_writer *writer, void *object)
{
    struct table *table = object;

    image_put_bytes(writer, (struct span){(const char *)&hash_key, sizeof hash_key});
    image_put_string(writer, table->kind->name);
    image_put_bytes(writer, span_of(table->options.name));
    image_put_number(writer, table->options.key_dtype);
    image_put_number(writer, table->options.value_dtype);

    latch_wait_for(&table->resource.latch, LATCH_EXCLUSIVE);
    if (table->kind == &dense_table_kind)
        save_dense(writer, table);
    else
        save_store(writer, table);
    if (table->kind == &mutable_table_kind)
        save_writes(writer, mutable_of(table));
    latch_release(&table->resource.latch);
}

/* Loading. The evictor may look at a table as soon as it exists, so that is filled under its latch.
 */

static struct status *load_dense(struct image_reader *reader, const struct table_options *options,
                                 struct table **table)
{
    struct tensor *parts[TABLE_PARTS];

    TRY(image_get_tensor(reader, options->key_dtype, &parts[PART_KEYS]));
    TRY(image_get_tensor(reader, options->value_dtype, &parts[PART_VALUES]));
    for (size_t i = PART_LAYOUT; i < TABLE_PARTS; i++)
        TRY(image_get_tensor(reader, DT_INVALID, &parts[i]));
    if (!parts[PART_KEYS] || !parts[PART_VALUES] || !parts[PART_LAYOUT])
        return image_malformed("dense table");
    TRY(dense_table_load(options->name, parts, table));

    latch_wait_for(&(*table)->resource.latch, LATCH_EXCLUSIVE);
    struct status *status = dense_table_adopt(*table, parts[PART_KEYS], parts[PART_VALUES]);
    table_release(*table);
    return status;
}

static struct status *take_column(struct column *column, struct tensor *tensor, int64_t rows)
{
    struct shape shape = column->tensor->shape;

    shape.dims[0] = SHAPE_UNKNOWN;
    if (!tensor || !shape_is_compatible(&tensor->shape, &shape) || tensor->shape.dims[0] < rows)
        return image_malformed("column of a table");
    column_set(column, object_ref(tensor));
    return NULL;
}

static struct status *load_column(struct image_reader *reader, struct column *column, int64_t rows)
{
    struct tensor *tensor;

    TRY(image_get_own_tensor(reader, column->tensor->dtype, &tensor));
    return take_column(column, tensor, rows);
}

static struct status *fill_store(struct image_reader *reader, struct row_store *store)
{
    int64_t size = (int64_t)image_get_below(reader, ROW_STORE_MOST_ROWS + 1);
    int64_t then = (int64_t)image_get_below(reader, INT64_MAX / 2);
    struct tensor *heads;

    TRY(load_column(reader, &store->table.keys, size));
    TRY(load_column(reader, &store->table.values, size));
    TRY(load_column(reader, &store->links, size));
    TRY(image_get_own_tensor(reader, DT_UINT32, &heads));

    int64_t buckets = (int64_t)image_get_below(reader, UINT32_MAX);
    if (!image_reader_shares_memory(reader))
        return row_store_adopt(store, size, 0, then);
    if (buckets < MAX(size, FEWEST_BUCKETS))
        return image_malformed("index of a table");
    TRY(take_column(&store->heads, heads, buckets));
    return row_store_adopt(store, size, buckets, then);
}

static struct status *load_writes(struct image_reader *reader, struct mutable_table *mutable)
{
    struct tensor *sets;

    TRY(image_get_own_tensor(reader, DT_UINT64, &sets));

    size_t keys = image_get_below(reader, UINT32_MAX);
    for (size_t i = 0; i < RECENT_WRITES; i++)
        mutable->recent_writes[i] = image_get_number(reader);
    if (sets && !admission_adopt(&mutable->admission, sets, keys))
        return image_malformed("count of writes");
    return NULL;
}

static struct status *load_store(struct image_reader *reader, struct table_options *options,
                                 bool is_mutable, struct table **table)
{
    int64_t width;

    options->value_shape = image_get_shape(reader);
    TRY(shape_count(&options->value_shape, &width));
    if (options->value_shape.rank > is_mutable)
        return image_malformed("shape of a table");
    TRY(is_mutable ? mutable_table_new(options, table) : static_table_new(options, table));

    latch_wait_for(&(*table)->resource.latch, LATCH_EXCLUSIVE);
    struct status *status = fill_store(reader, row_store_of(*table));
    if (!status && is_mutable)
        status = load_writes(reader, mutable_of(*table));
    table_release(*table);
    return status;
}

/* The first table of a process brings the key of all their hashes. */
static struct status *load_hash_key(struct image_reader *reader)
{
    struct hash_key key = hash_key;

    image_get_exactly(reader, &key, sizeof key);
    if (!roster_totals().tables)
        hash_key = key;
    if (image_reader_shares_memory(reader) && memcmp(&key, &hash_key, sizeof key) != 0)
        return image_malformed("key of the hashes");
    return NULL;
}

static struct status *load(struct image_reader *reader, void **object)
{
    struct arena *arena = image_reader_scope(reader)->arena;
    struct table_options options = {0};

    TRY(load_hash_key(reader));

    const char *kind = image_get_string(reader);
    if (!(options.name = arena_string(arena, image_get_bytes(reader))))
        return arena_failure(arena);
    options.key_dtype = image_get_dtype(reader);
    options.value_dtype = image_get_dtype(reader);
    if (!dtype_in(options.key_dtype, TABLE_KEY_DTYPES) ||
        !dtype_in(options.value_dtype, TABLE_VALUE_DTYPES))
        return image_malformed("dtype of a table");

    bool is_mutable = string_equal(kind, mutable_table_kind.name);
    if (is_mutable || string_equal(kind, static_table_kind.name))
        return load_store(reader, &options, is_mutable, (struct table **)object);
    if (string_equal(kind, dense_table_kind.name))
        return load_dense(reader, &options, (struct table **)object);
    return image_malformed("kind of table");
}

const struct image_type table_image = {"table", save, load};
