/* The ops that make lookup tables. */
#include "exec/kernel_resource.h"
#include "graph/tfra.h"
#include "kernels/registry.h"
#include "table/dense.h"

struct creator {
    struct table_options options;
    struct dense_options dense;
    struct tensor *handle; /* NULL if each run makes a table of its own */
};

static struct status *prepare_value_shape(const struct kernel_setup *setup, struct shape *shape)
{
    bool is_dense = setup->kernel->detail == &dense_table_kind;
    int64_t count;

    TRY(kernel_attr_shape(setup, "value_shape", shape));
    TRY(shape_count(shape, &count));
    if (shape->rank > 1 || (shape->rank == 0 && !is_dense))
        return invalid_argument("Default value must be a vector%s, but value_shape is %s",
                                is_dense ? " or a scalar" : "", SHAPE_STRING(shape));
    return NULL;
}

/* Whether the op is one of those with `word` in their names. An attribute would not tell, since a
 * node may carry any. */
static bool op_is(const struct kernel_setup *setup, const char *word)
{
    return strstr(setup->kernel->op, word);
}

static struct status *prepare(struct kernel_setup *setup)
{
    struct creator *creator = setup->state;

    creator->options.name = setup->name;
    creator->options.key_dtype = kernel_attr_type(setup, "key_dtype");
    creator->options.value_dtype = kernel_attr_type(setup, "value_dtype");
    if (op_is(setup, "Dense") || op_is(setup, "OfTensors"))
        TRY(prepare_value_shape(setup, &creator->options.value_shape));
    if (op_is(setup, "Dense")) {
        creator->dense.buckets = kernel_attr_int(setup, "initial_num_buckets");
        creator->dense.max_load = kernel_attr_float(setup, "max_load_factor");
    }
    if (op_is(setup, "Anonymous"))
        return NULL;
    TRY(kernel_prepare_handle(setup, &table_type, kernel_attr_bool(setup, "use_node_name_sharing"),
                              &creator->handle));
    if (creator->handle && kernel_attr_string(setup, "shared_name").size)
        creator->options.name = ((const struct handle *)tensor_box(creator->handle, 0))->name;
    return NULL;
}

static struct status *make_table(void *context, struct resource **resource)
{
    const struct kernel_call *call = context;
    struct creator creator = *(const struct creator *)call->state;
    struct table *table;

    if (call->kernel->detail == &dense_table_kind) {
        creator.options.key_shape = call->inputs[0]->shape;
        creator.dense.empty_key = call->inputs[0];
        creator.dense.deleted_key = call->input_count > 1 ? call->inputs[1] : NULL;
        TRY(dense_table_new(&creator.options, &creator.dense, &table));
    } else if (call->kernel->detail == &static_table_kind) {
        TRY(static_table_new(&creator.options, &table));
    } else {
        TRY(mutable_table_new(&creator.options, &table));
    }
    *resource = &table->resource;
    return NULL;
}

static struct status *create_anonymous(struct kernel_call *call)
{
    struct resource *table;
    struct tensor *handle;

    TRY(make_table(call, &table));
    TRY(kernel_keep(call, table));
    TRY(kernel_anonymous_handle(call, &table_type, table, &handle));
    TRY(kernel_keep(call, handle));
    return kernel_output_handle(call, 0, handle);
}

static struct status *create(struct kernel_call *call)
{
    const struct creator *creator = call->state;
    const struct table_options *wanted = &creator->options;
    struct table *table;

    if (!creator->handle)
        return create_anonymous(call);
    TRY(resource_open(call->resources, creator->handle, &table_type, make_table, call, &table));
    TRY(kernel_keep(call, table));
    if (table->options.key_dtype != wanted->key_dtype ||
        table->options.value_dtype != wanted->value_dtype)
        return invalid_argument("a table of this name maps %s to %s, not %s to %s",
                                dtype_name(table->options.key_dtype),
                                dtype_name(table->options.value_dtype),
                                dtype_name(wanted->key_dtype), dtype_name(wanted->value_dtype));
    return kernel_output_handle(call, 0, creator->handle);
}

#define CREATES(kind)                                                                              \
    create, prepare, sizeof(struct creator), &kind##_table_kind, KERNEL_SHARED,                    \
        .types = {{"key_dtype", TABLE_KEY_DTYPES}, {"value_dtype", TABLE_VALUE_DTYPES}}

static const struct kernel kernels[] = {
    {"HashTable", CREATES(static)},
    {"HashTableV2", CREATES(static)},
    {"AnonymousHashTable", CREATES(static)},
    {"MutableHashTable", CREATES(mutable)},
    {"MutableHashTableV2", CREATES(mutable)},
    {"AnonymousMutableHashTable", CREATES(mutable)},
    {"MutableHashTableOfTensors", CREATES(mutable)},
    {"MutableHashTableOfTensorsV2", CREATES(mutable)},
    {"AnonymousMutableHashTableOfTensors", CREATES(mutable)},
    {"MutableDenseHashTable", CREATES(dense)},
    {"MutableDenseHashTableV2", CREATES(dense)},
    {"AnonymousMutableDenseHashTable", CREATES(dense)},
    TFRA_ROWS("CuckooHashTableOfTensors", CREATES(mutable)),
};

const struct kernel_family table_creation_kernels = KERNEL_FAMILY("Lookup tables", kernels);
