/* The ops that read and change lookup tables. Their inputs are the table, keys, and values. */
#include "kernels/registry.h"
#include "kernels/tables/table.h"
#include "resource/update.h"

#define LOOKAHEAD 4

static struct status *check_dtypes(const struct table *table, enum dtype keys, enum dtype values)
{
    const struct table_options *options = &table->options;

    if (keys != options->key_dtype || values != options->value_dtype)
        return invalid_argument("the table maps %s to %s, not %s to %s",
                                dtype_name(options->key_dtype), dtype_name(options->value_dtype),
                                dtype_name(keys), dtype_name(values));
    return NULL;
}

/* Also gives the shape that one value for each key would have. */
static struct status *describe_batch(struct kernel_call *call, const struct table *table,
                                     struct batch *batch, struct shape *values)
{
    const struct table_options *options = &table->options;
    struct tensor *keys = call->inputs[1];
    int rank = keys->shape.rank - options->key_shape.rank;

    *batch = (struct batch){.keys = keys,
                            .values = call->input_count > 2 ? call->inputs[2] : NULL,
                            .count = keys->count / table->key_width,
                            .cancellation = call->cancellation};
    TRY(check_dtypes(table, keys->dtype,
                     batch->values ? batch->values->dtype : options->value_dtype));
    if (rank < 0 || shape_product(&keys->shape, rank, keys->shape.rank) != table->key_width)
        return invalid_argument("the keys' shape %s must end with the table's key shape %s",
                                SHAPE_STRING(&keys->shape), SHAPE_STRING(&options->key_shape));
    *values = keys->shape;
    values->rank = rank;
    return shape_append_range(values, &options->value_shape, 0, options->value_shape.rank);
}

static struct status *input_batch(struct kernel_call *call, const struct table *table,
                                  struct batch *batch, struct shape *values)
{
    TRY(describe_batch(call, table, batch, values));
    /* They might be a reference variable's, and change between being hashed and being stored. */
    if (batch->keys->dtype != DT_STRING && !tensor_is_exclusive(batch->keys)) {
        TRY(tensor_copy(call->inputs[1], &batch->keys));
        TRY(kernel_keep(call, batch->keys));
    }
    return kernel_scratch(call, batch->count, sizeof *batch->rows, &batch->rows);
}

static struct status *check_values(const struct batch *batch, const struct shape *expected)
{
    if (!shape_equal(&batch->values->shape, expected))
        return invalid_argument("Expected shape %s for value, got %s", SHAPE_STRING(expected),
                                SHAPE_STRING(&batch->values->shape));
    return NULL;
}

static void gather(const struct table *table, const struct batch *batch, struct tensor *output)
{
    const int64_t *rows = batch->rows;
    bool default_per_key = batch->values->count == output->count;

    for (int64_t i = 0; i < batch->count; i++) {
        if (i + LOOKAHEAD < batch->count && rows[i + LOOKAHEAD] != NO_ROW)
            __builtin_prefetch(table_value(table, table->values, rows[i + LOOKAHEAD]));
        elements_copy(output->dtype, table_value(table, output, i),
                      rows[i] == NO_ROW ? table_value(table, batch->values, default_per_key ? i : 0)
                                        : table_value(table, table->values, rows[i]),
                      table->value_width);
    }
}

static struct status *find(struct kernel_call *call)
{
    struct tensor *output;
    struct table *table;
    struct batch batch;
    struct shape shape;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(input_batch(call, table, &batch, &shape));
    if (!shape_equal(&batch.values->shape, &shape) &&
        !shape_equal(&batch.values->shape, &table->options.value_shape))
        return invalid_argument("Expected shape %s or %s for default value, got %s",
                                SHAPE_STRING(&table->options.value_shape), SHAPE_STRING(&shape),
                                SHAPE_STRING(&batch.values->shape));
    TRY(kernel_output(call, 0, &shape, &output));

    TRY(resource_acquire(&table->resource, LATCH_SHARED));
    struct status *status = table->kind->find(table, &batch);
    if (!status)
        gather(table, &batch, output);
    resource_release(&table->resource);
    return status;
}

static struct status *insert(struct kernel_call *call)
{
    struct table *table;
    struct batch batch;
    struct shape shape;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(input_batch(call, table, &batch, &shape));
    TRY(check_values(&batch, &shape));
    return table_change(table, &batch, table->kind->insert);
}

static struct status *remove_keys(struct kernel_call *call)
{
    struct table *table;
    struct batch batch;
    struct shape shape;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(input_batch(call, table, &batch, &shape));
    return table_change(table, &batch, table->kind->remove);
}

static struct status *import_static(struct kernel_call *call, struct table *table)
{
    struct batch batch;
    struct shape shape;

    TRY(kernel_resolve(&call->inputs[1]));
    TRY(kernel_resolve(&call->inputs[2]));
    TRY(input_batch(call, table, &batch, &shape));
    TRY(check_values(&batch, &shape));
    return table_change(table, &batch, table->kind->import);
}

static struct status *import(struct kernel_call *call)
{
    struct table *table;
    struct batch batch;
    struct shape shape;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    if (table->kind == &static_table_kind)
        return import_static(call, table);
    TRY(update_prepare_source(&call->inputs[1]));
    TRY(update_prepare_source(&call->inputs[2]));
    TRY(kernel_expect_work(table->bytes + tensors_bytes(call->inputs, call->input_count)));
    TRY(describe_batch(call, table, &batch, &shape));
    if (table->kind != &dense_table_kind) /* which imports buckets, not entries */
        TRY(check_values(&batch, &shape));
    return table_change(table, &batch, table->kind->import);
}

static struct status *initialize(struct kernel_call *call)
{
    struct table *table;

    TRY(kernel_input_static_table(call, &table));
    TRY(kernel_check_rank(call, 1, 1, "keys"));
    return import_static(call, table);
}

static struct status *export(struct kernel_call *call)
{
    struct table *table;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(check_dtypes(table, call->output_types[0], call->output_types[1]));
    TRY(kernel_expect_work(table->bytes)); /* boxed columns are copied */
    TRY(resource_acquire(&table->resource, LATCH_EXCLUSIVE));
    struct status *status = table->kind->export(table, &call->outputs[0], &call->outputs[1]);
    resource_release(&table->resource);
    return status;
}

static struct status *size(struct kernel_call *call)
{
    struct table *table;
    int64_t count;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(table_size(table, &count));
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &count);
}

static const struct kernel kernels[] = {
    {"InitializeTable", initialize},
    {"InitializeTableV2", initialize},
    {"LookupTableFind", find},
    {"LookupTableFindV2", find},
    {"LookupTableInsert", insert},
    {"LookupTableInsertV2", insert},
    {"LookupTableRemoveV2", remove_keys},
    {"LookupTableImport", import, .flags = KERNEL_ASSIGNS},
    {"LookupTableImportV2", import, .flags = KERNEL_ASSIGNS},
    {"LookupTableExport", export},
    {"LookupTableExportV2", export},
    {"LookupTableSize", size},
    {"LookupTableSizeV2", size},
};

const struct kernel_family table_lookup_kernels = KERNEL_FAMILY("Lookup tables", kernels);
