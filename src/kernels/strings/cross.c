/* Feature crosses: for each example, every way to pick one feature from each column. */
#include <inttypes.h>

#include "kernels/ragged/splits.h"
#include "kernels/registry.h"
#include "kernels/strings/fingerprint.h"
#include "kernels/strings/output.h"

/* The inputs are the indices, values and shapes of the sparse columns, the dense columns, and then
 * whatever the op does not take as attributes. */
struct recipe {
    size_t sparse_count, column_count;
    struct span separator;
    int64_t buckets;     /* 0 for no limit */
    int64_t hash_key;    /* of SparseCross */
    const int64_t *salt; /* of SparseCrossHashed */
    bool strong;

    /* RaggedCross has the values and splits of its ragged columns before the other inputs. */
    size_t ragged_count;
    struct span order; /* a letter for the kind of each column; empty for the order of inputs */
};

struct column {
    const struct tensor *values;
    int64_t *indices;     /* NULL if it is dense */
    int64_t first, count; /* the features of the example at hand */
    int64_t picked;
};

struct crossing {
    struct recipe recipe;
    struct column *columns;
    int64_t example_count, example;
};

static struct status *prepare(struct kernel_setup *setup)
{
    struct recipe *recipe = setup->state;
    const enum dtype *types;
    size_t sparse, dense;

    TRY(kernel_attr_types(setup, "sparse_types", &types, &sparse));
    TRY(kernel_attr_types(setup, "dense_types", &types, &dense));
    if ((int64_t)sparse != kernel_attr_int(setup, "N"))
        return invalid_argument("each sparse column needs indices, values and a shape");
    *recipe = (struct recipe){.sparse_count = sparse, .column_count = sparse + dense};
    if (!string_equal(setup->kernel->op, "SparseCross"))
        return NULL;
    recipe->separator = span_of("_X_");
    recipe->buckets = kernel_attr_int(setup, "num_buckets");
    recipe->hash_key = kernel_attr_int(setup, "hash_key");
    return NULL;
}

static size_t count_letter(struct span text, char letter)
{
    size_t count = 0;

    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == letter;
    return count;
}

static struct status *prepare_ragged(struct kernel_setup *setup)
{
    const struct span order = kernel_attr_string(setup, "input_order");
    size_t ragged, splits, sparse, dense;
    const enum dtype *types;

    TRY(kernel_attr_types(setup, "ragged_values_types", &types, &ragged));
    TRY(kernel_attr_types(setup, "ragged_splits_types", &types, &splits));
    TRY(kernel_attr_types(setup, "sparse_values_types", &types, &sparse));
    TRY(kernel_attr_types(setup, "dense_types", &types, &dense));
    if (ragged != splits)
        return invalid_argument("ragged values and splits must have the same length");
    if ((int64_t)sparse != kernel_attr_int(setup, "Nsparse"))
        return invalid_argument("sparse indices and values must have the same length");
    if (order.size != ragged + sparse + dense || count_letter(order, 'R') != ragged ||
        count_letter(order, 'S') != sparse || count_letter(order, 'D') != dense)
        return invalid_argument("input_order '%.*s' must have %zu R, %zu S and %zu D",
                                SPAN_ARGS(order), ragged, sparse, dense);
    if (kernel_attr_bool(setup, "hashed_output") != (setup->output_types[0] == DT_INT64))
        return invalid_argument("hashed_output must be set if and only if the values are int64");
    *(struct recipe *)setup->state = (struct recipe){
        .sparse_count = sparse,
        .column_count = order.size,
        .separator = span_of("_X_"),
        .buckets = kernel_attr_int(setup, "num_buckets"),
        .hash_key = kernel_attr_int(setup, "hash_key"),
        .ragged_count = ragged,
        .order = order,
    };
    return NULL;
}

/* `index` is the input with the indices; the values and the shape each come `count` later. */
static struct status *read_sparse_column(struct kernel_call *call, size_t index, size_t count,
                                         struct column *column, int64_t *examples)
{
    column->values = call->inputs[count + index];
    TRY(kernel_check_rank(call, count + index, 1, "values"));
    if (!shape_equal(&call->inputs[index]->shape, SHAPE_OF(column->values->count, 2)) ||
        !shape_equal(&call->inputs[2 * count + index]->shape, SHAPE_OF(2)))
        return invalid_argument("sparse column %zu is not a matrix with an index for each value",
                                index);
    TRY(kernel_input_integers(call, index, "indices", &column->indices));
    *examples = tensor_integer(call->inputs[2 * count + index], 0);
    for (int64_t i = 0, last = 0; i < column->values->count; last = column->indices[2 * i++])
        if (column->indices[2 * i] < last || column->indices[2 * i] >= *examples)
            return invalid_argument("the rows of sparse column %zu are out of order or range",
                                    index);
    return NULL;
}

/* Gives the column the rows that a sparse one would have. Its splits come `count` inputs later. */
static struct status *read_ragged_column(struct kernel_call *call, size_t index, size_t count,
                                         struct column *column, int64_t *examples)
{
    struct splits splits;

    column->values = call->inputs[index];
    if (column->values->shape.rank != 1)
        return invalid_argument(
            "tf.ragged.cross only supports inputs with rank=2, not values of shape %s",
            SHAPE_STRING(&column->values->shape));
    TRY(splits_read(call, call->inputs[index + count], column->values->count, SPLITS_COVER_ALL,
                    &splits));
    TRY(kernel_scratch(call, column->values->count, 2 * sizeof(int64_t), &column->indices));
    for (int64_t row = 0; row < splits.rows; row++)
        for (int64_t i = splits.at[row]; i < splits.at[row + 1]; i++)
            column->indices[2 * i] = row;
    *examples = splits.rows;
    return NULL;
}

static struct status *read_columns(struct kernel_call *call, struct crossing *crossing)
{
    const struct recipe *recipe = &crossing->recipe;
    size_t ragged = 0, sparse = 2 * recipe->ragged_count, dense = sparse + 3 * recipe->sparse_count;

    TRY(kernel_scratch(call, (int64_t)recipe->column_count, sizeof(struct column),
                       &crossing->columns));
    for (size_t i = 0; i < recipe->column_count; i++) {
        struct column *column = &crossing->columns[i];
        int64_t examples = 0;

        *column = (struct column){0};
        if (recipe->order.size && recipe->order.data[i] == 'R') {
            TRY(read_ragged_column(call, ragged++, recipe->ragged_count, column, &examples));
        } else if (recipe->order.size ? recipe->order.data[i] == 'S' : i < recipe->sparse_count) {
            TRY(read_sparse_column(call, sparse++, recipe->sparse_count, column, &examples));
        } else {
            TRY(kernel_check_rank(call, dense, 2, "a dense column"));
            column->values = call->inputs[dense++];
            examples = column->values->shape.dims[0];
        }
        if (column->values->dtype != DT_INT64 && column->values->dtype != DT_STRING)
            return invalid_argument("features must be int64 or string");
        if (examples < 0 || (i && examples != crossing->example_count))
            return invalid_argument("column %zu has a batch size of %" PRId64 ", not %" PRId64, i,
                                    examples, crossing->example_count);
        crossing->example_count = examples;
    }
    return NULL;
}

static void rewind_examples(struct crossing *crossing)
{
    crossing->example = -1;
    for (size_t i = 0; i < crossing->recipe.column_count; i++)
        crossing->columns[i].first = crossing->columns[i].count = 0;
}

static void find_features(struct column *column, int64_t example)
{
    int64_t total = column->values->count, end = column->first + column->count;

    if (!column->indices) {
        column->count = column->values->shape.dims[1];
        column->first = example * column->count;
        return;
    }
    while (end < total && column->indices[2 * end] < example)
        end++;
    column->first = end;
    while (end < total && column->indices[2 * end] == example)
        end++;
    column->count = end - column->first;
}

/* Goes to the next example that the first column has features for, and counts its crosses. */
static bool next_example(struct crossing *crossing, int64_t *crosses)
{
    const struct column *lead = crossing->columns;

    if (!crossing->recipe.column_count || lead->first + lead->count == lead->values->count)
        return false;
    crossing->example =
        lead->indices ? lead->indices[2 * (lead->first + lead->count)] : crossing->example + 1;
    *crosses = 1;
    for (size_t i = 0; i < crossing->recipe.column_count; i++) {
        find_features(&crossing->columns[i], crossing->example);
        if (__builtin_mul_overflow(*crosses, crossing->columns[i].count, crosses))
            *crosses = INT64_MAX;
    }
    return true;
}

static void pick_features(struct crossing *crossing, int64_t cross)
{
    for (size_t i = crossing->recipe.column_count; i--;) {
        struct column *column = &crossing->columns[i];

        column->picked = column->first + cross % column->count;
        cross /= column->count;
    }
}

static uint64_t hash_feature(const struct recipe *recipe, const struct column *column)
{
    /* Where TensorFlow hashes an integer, it takes only the low four bytes. */
    struct span bytes = {tensor_element(column->values, column->picked), 4};

    if (column->values->dtype == DT_STRING)
        bytes = tensor_string(column->values, column->picked);
    else if (!recipe->strong && !(recipe->salt && column->indices))
        return (uint64_t)tensor_integer(column->values, column->picked);
    return recipe->strong ? fingerprint_keyed(bytes, recipe->salt) : fingerprint(bytes);
}

static int64_t hash_cross(const struct crossing *crossing)
{
    const struct recipe *recipe = &crossing->recipe;
    uint64_t hash = (uint64_t)recipe->hash_key;

    for (size_t i = 0; i < recipe->column_count; i++) {
        uint64_t feature = hash_feature(recipe, &crossing->columns[i]);

        hash = i == 0 && recipe->salt ? feature : fingerprint_pair(hash, feature);
    }
    return (int64_t)(hash % (uint64_t)(recipe->buckets > 0 ? recipe->buckets : INT64_MAX));
}

static struct status *join_cross(const struct crossing *crossing, struct tensor *values, int64_t at)
{
    struct buffer text = {0};

    for (size_t i = 0; i < crossing->recipe.column_count; i++) {
        const struct column *column = &crossing->columns[i];

        if (i)
            text_append_span(&text, crossing->recipe.separator);
        if (column->values->dtype == DT_STRING)
            text_append_span(&text, tensor_string(column->values, column->picked));
        else
            buffer_printf(&text, "%" PRId64, tensor_integer(column->values, column->picked));
    }

    struct status *status =
        text.failure ? buffer_status(&text) : tensor_set_string(values, at, buffer_span(&text));
    buffer_done(&text);
    return status;
}

/* Makes all the crosses an output, and gives their examples and positions if `indices` is set. */
static struct status *output_values(struct kernel_call *call, size_t index,
                                    struct crossing *crossing, int64_t total, int64_t *indices)
{
    int64_t crosses, at = 0;
    struct tensor *values;

    TRY(kernel_output(call, index, SHAPE_OF(total), &values));
    for (rewind_examples(crossing); next_example(crossing, &crosses);) {
        for (int64_t cross = 0; cross < crosses; cross++, at++) {
            TRY(object_ref(cancellation_reason(call->cancellation)));
            pick_features(crossing, cross);
            if (indices) {
                indices[2 * at] = crossing->example;
                indices[2 * at + 1] = cross;
            }
            if (values->dtype == DT_STRING)
                TRY(join_cross(crossing, values, at));
            else
                ((int64_t *)values->data)[at] = hash_cross(crossing);
        }
    }
    return NULL;
}

static struct status *output_crosses(struct kernel_call *call, struct crossing *crossing)
{
    int64_t crosses, total = 0, most = 0;
    struct tensor *indices;

    TRY(read_columns(call, crossing));
    for (rewind_examples(crossing); next_example(crossing, &crosses); most = MAX(most, crosses))
        total += MIN(crosses, INT64_MAX - total);
    TRY(kernel_output(call, 0, SHAPE_OF(total, 2), &indices));
    TRY(output_values(call, 1, crossing, total, indices->data));
    return kernel_output_integers(call, 2, SHAPE_OF(2), (int64_t[]){crossing->example_count, most});
}

static struct status *cross_ragged(struct kernel_call *call)
{
    struct crossing crossing = {.recipe = *(struct recipe *)call->state};
    int64_t crosses, *splits;

    TRY(read_columns(call, &crossing));

    const int64_t rows = MIN(crossing.example_count, INT64_MAX - 1);
    TRY(kernel_scratch(call, rows + 1, sizeof *splits, &splits));
    elements_zero(DT_INT64, splits, rows + 1);
    for (rewind_examples(&crossing); next_example(&crossing, &crosses);)
        splits[crossing.example + 1] = crosses;
    for (int64_t row = 0; row < rows; row++)
        splits[row + 1] = splits[row] + MIN(splits[row + 1], INT64_MAX - splits[row]);
    TRY(kernel_output_integers(call, 1, SHAPE_OF(rows + 1), splits));
    return output_values(call, 0, &crossing, splits[rows], NULL);
}

static struct status *cross(struct kernel_call *call)
{
    return output_crosses(call, &(struct crossing){.recipe = *(struct recipe *)call->state});
}

static struct status *cross_joined(struct kernel_call *call)
{
    struct crossing crossing = {.recipe = *(struct recipe *)call->state};
    size_t last = call->input_count - 1;

    TRY(kernel_check_rank(call, last, 0, "sep"));
    crossing.recipe.separator = tensor_string(call->inputs[last], 0);
    return output_crosses(call, &crossing);
}

static struct status *cross_hashed(struct kernel_call *call)
{
    struct crossing crossing = {.recipe = *(struct recipe *)call->state};
    size_t last = call->input_count - 1;
    int64_t *salt;

    TRY(kernel_input_integer(call, last - 2, "num_buckets", &crossing.recipe.buckets));
    TRY(kernel_check_rank(call, last - 1, 0, "strong_hash"));
    if (call->inputs[last]->count != 2)
        return invalid_argument("salt must have 2 elements");
    TRY(kernel_input_integers(call, last, "salt", &salt));
    crossing.recipe.strong = tensor_integer(call->inputs[last - 1], 0);
    crossing.recipe.salt = salt;
    return output_crosses(call, &crossing);
}

static const struct kernel kernels[] = {
    {"SparseCross", cross, prepare, sizeof(struct recipe),
     .types = {{"out_type", DT_BIT(DT_INT64) | DT_BIT(DT_STRING)}}},
    {"SparseCrossV2", cross_joined, prepare, sizeof(struct recipe)},
    {"SparseCrossHashed", cross_hashed, prepare, sizeof(struct recipe)},
    {"RaggedCross", cross_ragged, prepare_ragged, sizeof(struct recipe),
     .types = {{"out_values_type", DT_BIT(DT_INT64) | DT_BIT(DT_STRING)},
               {"out_row_splits_type", DTYPES_INDEX}}},
};

const struct kernel_family string_cross_kernels = KERNEL_FAMILY("Strings", kernels);
