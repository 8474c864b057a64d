#include "kernels/tables/table.h"

#include "base/memory.h"

const struct resource_type table_type = {"lookup table"};

static void table_destroy(void *self)
{
    struct table *table = self;

    table->kind->done(table);
    object_unref(table->keys);
    object_unref(table->values);
    pthread_rwlock_destroy(&table->lock);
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
    /* Or steady lookups could keep an insert waiting for ever. */
    table->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return table;
}

void table_set_row(struct table *table, int64_t row, const struct batch *batch, int64_t index)
{
    elements_copy(table->options.key_dtype, table_key(table, table->keys, row),
                  table_key(table, batch->keys, index), table->key_width);
    elements_copy(table->options.value_dtype, table_value(table, table->values, row),
                  table_value(table, batch->values, index), table->value_width);
}

struct status *kernel_input_static_table(struct kernel_call *call, struct table **table)
{
    TRY(kernel_input_resource(call, 0, &table_type, table));
    if ((*table)->kind != &static_table_kind)
        return invalid_argument("the table is mutable, and so is not initializable");
    return NULL;
}

struct status *table_change(struct table *table, const struct batch *batch,
                            struct status *(*change)(struct table *, const struct batch *))
{
    if (!change)
        return unimplemented("a static table cannot be changed");
    pthread_rwlock_wrlock(&table->lock);
    struct status *status = change(table, batch);
    pthread_rwlock_unlock(&table->lock);
    return status;
}

int64_t table_size(struct table *table)
{
    pthread_rwlock_rdlock(&table->lock);
    int64_t size = table->size;
    pthread_rwlock_unlock(&table->lock);
    return size;
}
