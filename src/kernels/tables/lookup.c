/* The ops that read and change lookup tables. Their inputs are the table, keys, and values. */
#include "graph/tfra.h"
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/tables/input.h"
#include "kernels/tables/restore.h"
#include "resource/update.h"
#include "table/dense.h"

struct operation {
    struct table *table;
    struct batch batch;
    struct shape shape; /* that one value for each key would have */
};

static struct status *describe_batch(struct kernel_call *call, struct operation *op)
{
    const struct table_options *options = &op->table->options;
    struct tensor *keys = call->inputs[1];
    int64_t key_width = op->table->keys.width;
    int rank = keys->shape.rank - options->key_shape.rank;

    op->batch = (struct batch){.keys = keys,
                               .values = call->input_count > 2 ? call->inputs[2] : NULL,
                               .count = keys->count / key_width,
                               .cancellation = call->cancellation};
    TRY(table_check_dtypes(op->table, keys->dtype,
                           op->batch.values ? op->batch.values->dtype : options->value_dtype));
    if (rank < 0 || shape_product(&keys->shape, rank, keys->shape.rank) != key_width)
        return invalid_argument("the keys' shape %s must end with the table's key shape %s",
                                SHAPE_STRING(&keys->shape), SHAPE_STRING(&options->key_shape));
    op->shape = keys->shape;
    op->shape.rank = rank;
    return shape_append_range(&op->shape, &options->value_shape, 0, options->value_shape.rank);
}

static struct status *input_batch(struct kernel_call *call, struct operation *op)
{
    TRY(kernel_input_resource(call, 0, &table_type, &op->table));
    return describe_batch(call, op);
}

/* For a change that reads its keys twice: they might be a reference variable's, and differ. */
static struct status *freeze_keys(struct kernel_call *call, struct batch *batch)
{
    if (batch->keys->dtype == DT_STRING || tensor_is_exclusive(batch->keys))
        return NULL;
    TRY(tensor_copy(call->inputs[1], &batch->keys));
    return kernel_keep(call, batch->keys);
}

static struct status *check_values(const struct operation *op)
{
    if (!shape_equal(&op->batch.values->shape, &op->shape))
        return invalid_argument("Expected shape %s for value, got %s", SHAPE_STRING(&op->shape),
                                SHAPE_STRING(&op->batch.values->shape));
    return NULL;
}

/* Looking up */

static struct status *wrong_default(const struct operation *op)
{
    return invalid_argument("Expected shape %s or %s for default value, got %s",
                            SHAPE_STRING(&op->table->options.value_shape), SHAPE_STRING(&op->shape),
                            SHAPE_STRING(&op->batch.values->shape));
}

static struct status *look_up(struct kernel_call *call, const struct operation *op)
{
    struct tensor *values, *exists = NULL;

    TRY(kernel_output(call, 0, &op->shape, &values));
    if (call->output_count > 1)
        TRY(kernel_output(call, 1, &op->batch.keys->shape, &exists));
    return table_find(op->table, &op->batch,
                      &(struct findings){values, exists ? exists->data : NULL});
}

static struct status *find(struct kernel_call *call)
{
    struct operation op;

    TRY(input_batch(call, &op));
    if (!shape_equal(&op.batch.values->shape, &op.shape) &&
        !shape_equal(&op.batch.values->shape, &op.table->options.value_shape))
        return wrong_default(&op);
    return look_up(call, &op);
}

/* TFRA takes defaults of any shape: one for each key if there are as many, or else the first. */
static struct status *find_loosely(struct kernel_call *call)
{
    struct operation op;
    int64_t count;

    TRY(input_batch(call, &op));
    TRY(shape_count(&op.shape, &count));

    const struct tensor *defaults = op.batch.values;
    int64_t width = op.table->values.width;
    if (count && (defaults->count < width || defaults->count % width))
        return wrong_default(&op);
    return look_up(call, &op);
}

static struct status *size(struct kernel_call *call)
{
    struct table *table;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(resource_acquire(&table->resource, LATCH_SHARED));
    int64_t count = table->size;
    resource_release(&table->resource);
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &count);
}

/* Changing */

static struct status *insert(struct kernel_call *call)
{
    struct operation op;

    TRY(input_batch(call, &op));
    TRY(check_values(&op));
    TRY(freeze_keys(call, &op.batch));
    op.batch.is_restore = insert_is_restore(call);
    return table_insert(op.table, &op.batch);
}

static void add_row(struct tensor *rows, int64_t row, const struct tensor *deltas, int64_t index,
                    int64_t width)
{
    struct stretches one;

    one.count = 1;
    one.length = width;
    one.target[0] = row * width;
    one.source[0] = index * width;
    combine_loop(COMBINE_ADD, rows->dtype)(&(struct operands){rows, deltas}, &one);
}

static struct status *accumulate(struct kernel_call *call)
{
    const struct tensor *exists = call->inputs[3];
    struct operation op;

    TRY(input_batch(call, &op));
    if (dtype_is_boxed(op.batch.values->dtype))
        return invalid_argument("values of type %s cannot be added",
                                dtype_name(op.batch.values->dtype));
    TRY(check_values(&op));
    if (exists->count != op.batch.count)
        return invalid_argument("exists has shape %s, but the keys %s",
                                SHAPE_STRING(&exists->shape), SHAPE_STRING(&op.batch.keys->shape));
    TRY(freeze_keys(call, &op.batch));
    return table_accumulate(op.table, &op.batch, &(struct accumulation){exists->data, add_row});
}

static struct status *remove_keys(struct kernel_call *call)
{
    struct operation op;

    TRY(input_batch(call, &op));
    TRY(freeze_keys(call, &op.batch));
    return table_change(op.table, &op.batch, op.table->kind->remove);
}

static struct status *clear(struct kernel_call *call)
{
    struct table *table;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(kernel_expect_work(table_bytes(table)));
    return table_change(table, NULL, table->kind->clear);
}

/* All of it */

static struct status *import_static(struct kernel_call *call, struct operation *op)
{
    TRY(kernel_resolve(&call->inputs[1]));
    TRY(kernel_resolve(&call->inputs[2]));
    TRY(describe_batch(call, op));
    TRY(check_values(op));
    return table_change(op->table, &op->batch, op->table->kind->import);
}

static struct status *import(struct kernel_call *call)
{
    struct operation op;

    TRY(kernel_input_resource(call, 0, &table_type, &op.table));
    if (op.table->kind == &static_table_kind)
        return import_static(call, &op);
    TRY(update_prepare_source(&call->inputs[1]));
    TRY(update_prepare_source(&call->inputs[2]));
    TRY(kernel_expect_work(table_bytes(op.table) + tensors_bytes(call->inputs, call->input_count)));
    TRY(describe_batch(call, &op));
    if (op.table->kind != &dense_table_kind) /* which imports buckets, not entries */
        TRY(check_values(&op));
    return table_change(op.table, &op.batch, op.table->kind->import);
}

static struct status *initialize(struct kernel_call *call)
{
    struct operation op;

    TRY(kernel_input_static_table(call, &op.table));
    TRY(kernel_check_rank(call, 1, 1, "keys"));
    return import_static(call, &op);
}

static struct status *export(struct kernel_call *call)
{
    struct table *table;

    TRY(kernel_input_resource(call, 0, &table_type, &table));
    TRY(table_check_dtypes(table, call->output_types[0], call->output_types[1]));
    return table_export(table, &call->outputs[0], &call->outputs[1]);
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
    TFRA_ROWS("CuckooHashTableFind", find_loosely),
    TFRA_ROWS("CuckooHashTableFindWithExists", find_loosely),
    TFRA_ROWS("CuckooHashTableInsert", insert),
    TFRA_ROWS("CuckooHashTableAccum", accumulate),
    TFRA_ROWS("CuckooHashTableRemove", remove_keys),
    TFRA_ROWS("CuckooHashTableClear", clear),
    TFRA_ROWS("CuckooHashTableImport", import, .flags = KERNEL_ASSIGNS),
    TFRA_ROWS("CuckooHashTableExport", export),
    TFRA_ROWS("CuckooHashTableSize", size),
};

const struct kernel_family table_lookup_kernels = KERNEL_FAMILY("Lookup tables", kernels);
