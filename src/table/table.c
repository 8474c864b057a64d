#include "table/table.h"

#include "base/memory.h"
#include "resource/update.h"
#include "table/dense.h"
#include "table/image.h"
#include "table/roster.h"

static struct table *table_of(const struct resource *resource)
{
    return CONTAINER_OF(resource, struct table, resource);
}

static void table_destroy(void *self)
{
    struct table *table = self;

    roster_remove(table);
    table->kind->done(table);
    column_set(&table->keys, NULL);
    column_set(&table->values, NULL);
    resource_done(&table->resource);
    mem_free(table);
}

struct status *table_new(const struct table_kind *kind, const struct table_options *options,
                         size_t size, void *table)
{
    size_t name_size = strlen(options->name) + 1;
    struct table *new = mem_zalloc(1, size + name_size);

    if (!new)
        return status_no_memory();
    resource_init(&new->resource, &table_type, table_destroy);
    list_init(&new->link);
    new->kind = kind;
    new->options = *options;
    new->options.name = memcpy((char *)new + size, options->name, name_size);

    struct status *status = column_init(&new->keys, options->key_dtype, &options->key_shape);
    if (status || (status = column_init(&new->values, options->value_dtype, &options->value_shape)))
        object_unref(new);
    else
        memcpy(table, &new, sizeof(void *));
    return status;
}

/* For the kinds */

void table_give(const struct table *table, const struct batch *batch, int64_t index, int64_t row,
                const struct findings *findings)
{
    const struct column *values = &table->values;
    bool has_own_default = batch->values->count == findings->values->count;

    column_copy_out(values, column_row_in(values, findings->values, index),
                    row == NO_ROW
                        ? column_row_in(values, batch->values, has_own_default ? index : 0)
                        : column_row(values, row));
    if (findings->exists)
        findings->exists[index] = row != NO_ROW;
}

struct status *table_overwrite(struct table *table, const struct batch *batch, int64_t rows,
                               bool must_fit_exactly, bool *is_lost)
{
    struct tensor *keys = NULL, *values = NULL;
    struct status *status =
        column_choose_target(&table->keys, batch->keys, rows, must_fit_exactly, &keys);

    *is_lost = false;
    if (!status)
        status =
            column_choose_target(&table->values, batch->values, rows, must_fit_exactly, &values);
    if (!status) {
        if (!(status = update_overwrite(keys, batch->keys)))
            status = update_overwrite(values, batch->values);
        *is_lost = status && (keys == table->keys.tensor || values == table->values.tensor);
    }
    if (status && !*is_lost) {
        object_unref(keys);
        object_unref(values);
        return status;
    }
    column_set(&table->keys, keys);
    column_set(&table->values, values);
    return status_prefix(status, "the table was half restored, and so is empty: ");
}

void table_measure(struct table *table)
{
    table->fixed_bytes = tensor_bytes(table->keys.tensor) + tensor_bytes(table->values.tensor) +
                         (table->kind->index_bytes ? table->kind->index_bytes(table) : 0);
}

void table_release(struct table *table)
{
    table_measure(table);
    resource_release(&table->resource);
}

/* Operations */

struct status *table_check_dtypes(const struct table *table, enum dtype keys, enum dtype values)
{
    const struct table_options *options = &table->options;

    if (keys != options->key_dtype || values != options->value_dtype)
        return invalid_argument("the table maps %s to %s, not %s to %s",
                                dtype_name(options->key_dtype), dtype_name(options->value_dtype),
                                dtype_name(keys), dtype_name(values));
    return NULL;
}

static struct status *unsupported(const struct table *table)
{
    return unimplemented("a %s table cannot be changed in this way", table->kind->name);
}

struct status *table_find(struct table *table, const struct batch *batch,
                          const struct findings *findings)
{
    TRY(resource_acquire(&table->resource, LATCH_SHARED));
    struct status *status = table->kind->find(table, batch, findings);
    resource_release(&table->resource);
    return status;
}

struct status *table_insert(struct table *table, const struct batch *batch)
{
    return table->kind->insert ? table->kind->insert(table, batch) : unsupported(table);
}

struct status *table_accumulate(struct table *table, const struct batch *batch,
                                const struct accumulation *accumulation)
{
    return table->kind->accumulate ? table->kind->accumulate(table, batch, accumulation)
                                   : unsupported(table);
}

struct status *table_change(struct table *table, const struct batch *batch, table_change_fn *change)
{
    if (!change)
        return unsupported(table);
    TRY(resource_acquire(&table->resource, LATCH_EXCLUSIVE));
    struct status *status = change(table, batch);
    table_release(table);
    return status;
}

struct status *table_export(struct table *table, struct tensor **keys, struct tensor **values)
{
    TRY(kernel_expect_work(table_bytes(table))); /* boxed columns are copied */
    TRY(resource_acquire(&table->resource, LATCH_EXCLUSIVE));
    struct status *status = table->kind->export(table, keys, values);
    resource_release(&table->resource);
    return status;
}

/* As a kind of resource */

static size_t count_bytes(struct resource *resource)
{
    return table_bytes(table_of(resource));
}

static void describe(const struct resource *resource, struct resource_description *description)
{
    const struct table *table = table_of(resource);
    const struct column *values = &table->values;
    int64_t size = table->size;

    *description = (struct resource_description){
        .dtype = table->options.value_dtype,
        .has_shape = true,
        .shape = *SHAPE_OF(size, values->width),
        .elements = values->tensor->data,
        .count = table->kind == &dense_table_kind ? values->tensor->count : size * values->width};
    description->shape.rank = 1 + table->options.value_shape.rank;
}

static struct status *save(struct resource *resource, struct tensor **parts)
{
    struct table *table = table_of(resource);

    if (table->kind == &static_table_kind)
        return unimplemented("its initializer fills it");
    TRY(table->kind->export(table, &parts[PART_KEYS], &parts[PART_VALUES]));
    return table->kind == &dense_table_kind ? dense_table_save(table, parts) : NULL;
}

static struct status *load_mutable(const char *name, const struct tensor *keys,
                                   const struct tensor *values, struct table **table)
{
    struct table_options options = {name, keys->dtype, values->dtype};

    if (keys->shape.rank != 1 || values->shape.rank < 1 || values->shape.rank > 2 ||
        values->shape.dims[0] != keys->count)
        return invalid_argument("keys of shape %s and values of shape %s are not a table's",
                                SHAPE_STRING(&keys->shape), SHAPE_STRING(&values->shape));
    TRY(shape_append_range(&options.value_shape, &values->shape, 1, values->shape.rank));
    return mutable_table_new(&options, table);
}

static struct status *load(const char *name, struct tensor *const *parts,
                           struct resource **resource)
{
    struct batch batch = {parts[PART_KEYS], parts[PART_VALUES], parts[PART_KEYS]->count};
    struct table *table;

    if (!batch.values || !dtype_in(batch.keys->dtype, TABLE_KEY_DTYPES) ||
        !dtype_in(batch.values->dtype, TABLE_VALUE_DTYPES))
        return invalid_argument("these are not a table's keys and values");
    TRY(parts[PART_LAYOUT] ? dense_table_load(name, parts, &table)
                           : load_mutable(name, batch.keys, batch.values, &table));

    /* The evictor may have it for a moment. */
    latch_wait_for(&table->resource.latch, LATCH_EXCLUSIVE);
    struct status *status = table->kind->import(table, &batch);
    table_release(table);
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
    .load = load,
    .image = &table_image,
    .lend_tensors = table_lend_tensors};
