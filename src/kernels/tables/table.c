#include "kernels/tables/table.h"

#include "base/memory.h"
#include "resource/update.h"

static struct table *table_of(const struct resource *resource)
{
    return CONTAINER_OF(resource, struct table, resource);
}

static void table_destroy(void *self)
{
    struct table *table = self;

    table->kind->done(table);
    object_unref(table->keys);
    object_unref(table->values);
    resource_done(&table->resource);
    mem_free(table);
}

void *table_new(const struct table_kind *kind, const struct table_options *options, size_t size)
{
    struct table *table = mem_zalloc(1, size);

    if (!table)
        return NULL;
    resource_init(&table->resource, &table_type, table_destroy);
    table->kind = kind;
    table->options = *options;
    table->key_width = shape_product(&options->key_shape, 0, options->key_shape.rank);
    table->value_width = shape_product(&options->value_shape, 0, options->value_shape.rank);
    return table;
}

/* Columns */

struct shape table_values_shape(const struct table *table, int64_t rows)
{
    struct shape shape = *SHAPE_OF(rows, table->value_width);

    shape.rank = 1 + table->options.value_shape.rank;
    return shape;
}

static int64_t width_of(const struct table *table, const struct tensor *column)
{
    return column == table->keys ? table->key_width : table->value_width;
}

static size_t row_bytes(const struct table *table, const struct tensor *column)
{
    return (size_t)width_of(table, column) * dtype_size(column->dtype);
}

struct status *table_open_rows(struct table *table, int64_t keys, int64_t values)
{
    if (keys)
        TRY(update_some(&table->keys, false, keys, row_bytes(table, table->keys)));
    return values ? update_some(&table->values, false, values, row_bytes(table, table->values))
                  : NULL;
}

static size_t strings_size(struct string *const *strings, int64_t count)
{
    size_t size = 0;

    for (int64_t i = 0; strings && i < count; i++)
        size += string_span(strings[i]).size;
    return size;
}

void table_write(struct table *table, struct tensor *column, int64_t row, const void *elements)
{
    int64_t width = width_of(table, column);
    void *place = tensor_element(column, row * width);

    if (column->dtype == DT_STRING)
        table->string_bytes += strings_size(elements, width) - strings_size(place, width);
    if (elements && column->history)
        moments_keep(column, &row, 1, row_bytes(table, column));
    if (elements)
        elements_copy(column->dtype, place, elements, width);
    else if (dtype_is_boxed(column->dtype))
        elements_zero(column->dtype, place, width);
}

void table_set_columns(struct table *table, struct tensor *keys, struct tensor *values)
{
    object_unref(table->keys);
    object_unref(table->values);
    table->keys = keys;
    table->values = values;
    table->string_bytes = tensor_footprint(keys) - tensor_bytes(keys) + tensor_footprint(values) -
                          tensor_bytes(values);
}

/* A column that is too short for a checkpoint grows, so that it is not there twice. */
static struct status *choose_target(struct tensor **column, struct tensor *source,
                                    const struct shape *shape, bool must_fit_exactly,
                                    struct tensor **target)
{
    int64_t rows = shape->dims[0], old_rows = (*column)->shape.dims[0];

    TRY(update_make_way(*column, source));
    if (!must_fit_exactly && old_rows < rows && tensor_is_deferred(source) &&
        tensor_is_exclusive(*column)) {
        TRY(tensor_grow(column, rows));
        old_rows = rows;
    }
    return update_choose_target(*column, must_fit_exactly ? old_rows == rows : old_rows >= rows,
                                source, shape, target);
}

struct status *table_overwrite(struct table *table, const struct batch *batch,
                               const struct shape *key_shape, const struct shape *value_shape,
                               bool *is_lost)
{
    bool exactly = table->kind == &dense_table_kind;
    struct tensor *keys = NULL, *values = NULL;
    struct status *status;

    *is_lost = false;
    if (!(status = choose_target(&table->keys, batch->keys, key_shape, exactly, &keys)) &&
        !(status = choose_target(&table->values, batch->values, value_shape, exactly, &values))) {
        if (!(status = update_overwrite(keys, batch->keys)))
            status = update_overwrite(values, batch->values);
        *is_lost = status && (keys == table->keys || values == table->values);
    }
    if (status && !*is_lost) {
        object_unref(keys);
        object_unref(values);
        return status;
    }
    table_set_columns(table, keys, values);
    return status_prefix(status, "the table was half restored, and so is empty: ");
}

struct status *column_export(struct tensor *column, int64_t rows, bool is_whole,
                             struct tensor **exported)
{
    struct shape shape = column->shape;

    shape.dims[0] = rows;
    if (moment_is_possible(column, &shape))
        return moment_take(column, &shape, is_whole, exported);
    TRY(tensor_of(column->dtype, &shape, column->data, exported));
    return deferred_wrap(exported);
}

void table_measure(struct table *table)
{
    table->bytes = tensor_bytes(table->keys) + tensor_bytes(table->values) + table->string_bytes +
                   table->index_bytes;
}

/* For the kernels */

struct status *kernel_input_static_table(struct kernel_call *call, struct table **table)
{
    TRY(kernel_input_resource(call, 0, &table_type, table));
    if ((*table)->kind != &static_table_kind)
        return invalid_argument("the table is mutable, and so is not initializable");
    return NULL;
}

struct status *table_change(struct table *table, const struct batch *batch, table_change_fn *change)
{
    if (!change)
        return unimplemented("a static table cannot be changed");
    TRY(resource_acquire(&table->resource, LATCH_EXCLUSIVE));
    struct status *status = change(table, batch);
    table_measure(table);
    resource_release(&table->resource);
    return status;
}

struct status *table_size(struct table *table, int64_t *size)
{
    TRY(resource_acquire(&table->resource, LATCH_SHARED));
    *size = table->size;
    resource_release(&table->resource);
    return NULL;
}

/* As a kind of resource */

static size_t count_bytes(struct resource *resource)
{
    return table_of(resource)->bytes;
}

static void describe(const struct resource *resource, struct resource_description *description)
{
    const struct table *table = table_of(resource);

    *description = (struct resource_description){table->options.value_dtype, true,
                                                 table_values_shape(table, table->size)};
    description->elements = table->values->data;
    description->count =
        table->kind == &dense_table_kind ? table->values->count : table->size * table->value_width;
}

static struct status *save(struct resource *resource, struct tensor **parts)
{
    struct table *table = table_of(resource);

    if (table->kind == &static_table_kind)
        return unimplemented("its initializer fills it");
    TRY(table->kind->export(table, &parts[PART_KEYS], &parts[PART_VALUES]));
    return table->kind == &dense_table_kind ? dense_table_save(table, parts) : NULL;
}

static struct status *load_packed(const struct tensor *keys, const struct tensor *values,
                                  struct table **table)
{
    struct table_options options = {keys->dtype, values->dtype};

    if (keys->shape.rank != 1 || values->shape.rank < 1 || values->shape.rank > 2 ||
        values->shape.dims[0] != keys->count)
        return invalid_argument("keys of shape %s and values of shape %s are not a table's",
                                SHAPE_STRING(&keys->shape), SHAPE_STRING(&values->shape));
    TRY(shape_append_range(&options.value_shape, &values->shape, 1, values->shape.rank));
    return packed_table_new(&mutable_table_kind, &options, table);
}

static struct status *load(UNUSED const char *name, struct tensor *const *parts,
                           struct resource **resource)
{
    struct batch batch = {parts[PART_KEYS], parts[PART_VALUES], parts[PART_KEYS]->count};
    struct table *table;

    if (!batch.values || !dtype_in(batch.keys->dtype, TABLE_KEY_DTYPES) ||
        !dtype_in(batch.values->dtype, TABLE_VALUE_DTYPES))
        return invalid_argument("these are not a table's keys and values");
    TRY(parts[PART_LAYOUT] ? dense_table_load(parts, &table)
                           : load_packed(batch.keys, batch.values, &table));

    struct status *status = table_change(table, &batch, table->kind->import);
    if (status)
        object_unref(table);
    else
        *resource = &table->resource;
    return status;
}

const struct resource_type table_type = {
    .name = "lookup table",
    .kind = "table",
    .bytes = count_bytes,
    .describe = describe,
    .suffixes = {"-keys", "-values", "-layout", "-empty_key", "-deleted_key"},
    .save = save,
    .load = load};
