/* Updating the slices that tuples of coordinates pick: in a variable, in a copy of a tensor or in
 * zeros. An error leaves a variable as it was. */
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/coordinates.h"
#include "kernels/variables/access.h"

static struct status *mismatch(const struct shape *target, const struct shape *indices,
                               const struct shape *updates)
{
    return invalid_argument("indices %s and updates %s do not fit an output of shape %s",
                            SHAPE_STRING(indices), SHAPE_STRING(updates), SHAPE_STRING(target));
}

static struct status *pair_slices(struct kernel_call *call, const struct tensor *target,
                                  const struct tensor *indices, const struct tensor *updates,
                                  struct row_pairs *pairs)
{
    const struct shape *shape = &target->shape;
    /* A vector of indices counts as tuples of one. */
    int outer_rank = MAX(indices->shape.rank - 1, 1);
    int64_t depth = indices->shape.rank > 1 ? indices->shape.dims[outer_rank] : 1, *rows;
    struct shape expected = {.rank = 0};

    if (shape->rank < 1)
        return invalid_argument("Output must be at least 1-D, but is a scalar");
    if (indices->shape.rank < 1 || depth > shape->rank)
        return mismatch(shape, &indices->shape, &updates->shape);
    TRY(shape_append_range(&expected, &indices->shape, 0, outer_rank));
    TRY(shape_append_range(&expected, shape, depth, shape->rank));
    if (!shape_equal(&updates->shape, &expected))
        return mismatch(shape, &indices->shape, &updates->shape);

    if (!indices->count && !updates->count) {
        *pairs = (struct row_pairs){.count = 0};
        return NULL;
    }
    if (!target->count)
        return invalid_argument("Indices and updates specified for empty output of shape %s",
                                SHAPE_STRING(shape));
    if (!indices->count)
        return mismatch(shape, &indices->shape, &updates->shape);
    TRY(coordinates_to_rows(call, indices, indices->count / depth, depth, shape, &rows));
    *pairs =
        (struct row_pairs){indices->count / depth, shape_product(shape, depth, shape->rank), rows};
    return NULL;
}

/* Adding strings joins them. */
static struct status *append_strings(struct tensor *target, const struct tensor *updates,
                                     const struct row_pairs *pairs)
{
    for (int64_t i = 0; i < updates->count; i++) {
        int64_t row = pairs->targets[i / pairs->width],
                place = row * pairs->width + i % pairs->width;
        struct buffer joined = {0};

        if (row < 0)
            continue;

        struct span head = tensor_string(target, place), tail = tensor_string(updates, i);
        buffer_append(&joined, head.data, head.size);
        buffer_append(&joined, tail.data, tail.size);
        struct status *status = buffer_status(&joined);
        if (!status)
            status = tensor_set_string(target, place, buffer_span(&joined));
        buffer_done(&joined);
        TRY(status);
    }
    return NULL;
}

static struct status *combine_slices(struct kernel_call *call, struct tensor *target,
                                     const struct tensor *updates, const struct row_pairs *pairs)
{
    if (!pairs->count)
        return NULL;
    if (target->dtype == DT_STRING && kernel_combination(call) == COMBINE_ADD)
        return append_strings(target, updates, pairs);
    combine_rows(call, kernel_combination(call), target, updates, pairs);
    return NULL;
}

static struct status *scatter_slices(struct kernel_call *call, struct tensor *target,
                                     const struct tensor *indices, const struct tensor *updates)
{
    struct row_pairs pairs = {.count = 0};

    TRY(pair_slices(call, target, indices, updates, &pairs));
    return combine_slices(call, target, updates, &pairs);
}

static struct status *scatter_variable(struct kernel_call *call, struct variable *variable)
{
    struct row_pairs pairs = {.count = 0};

    TRY(pair_slices(call, variable->value, call->inputs[1], call->inputs[2], &pairs));
    TRY(variable_open_rows(variable, pairs.targets, pairs.count, pairs.width));
    return combine_slices(call, variable->value, call->inputs[2], &pairs);
}

static struct status *run_on_variable(struct kernel_call *call)
{
    return change_variable(call, call->inputs[2]->dtype, scatter_variable);
}

static struct status *run_on_copy(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct tensor *output;

    TRY(kernel_output_in_place(call, 0, &input->shape, 1 << 0, &output));
    if (output->data != input->data)
        combine_all(call, COMBINE_ASSIGN, output, input);
    return scatter_slices(call, output, call->inputs[1], call->inputs[2]);
}

/* The newer ops refuse a vector of indices, which could as well be one tuple. */
static struct status *check_tuples(const struct tensor *indices)
{
    if (indices->shape.rank < 2 && indices->count)
        return invalid_argument("indices must have at least two dimensions, but is %s",
                                SHAPE_STRING(&indices->shape));
    return NULL;
}

static struct status *run_on_tensor(struct kernel_call *call)
{
    TRY(check_tuples(call->inputs[1]));
    return run_on_copy(call);
}

static struct status *run_on_zeros(struct kernel_call *call)
{
    struct shape shape;

    TRY(check_tuples(call->inputs[0]));
    TRY(kernel_check_rank(call, 2, 1, "shape"));
    TRY(kernel_input_shape(call, 2, "shape", &shape));
    TRY(tensor_zeros(call->output_types[0], &shape, &call->outputs[0]));
    return scatter_slices(call, call->outputs[0], call->inputs[0], call->inputs[1]);
}

#define SUMMABLE (DTYPES_NUMBER | DT_BIT(DT_BOOL))

/* clang-format off */
#define SCATTER(op, run, how, dtypes) \
    {op, run, prepare_coordinate_policy, sizeof(struct coordinate_policy), COMBINATION(how), \
     .types = {{"T", dtypes}, {"Tindices", DTYPES_INDEX}}}
/* clang-format on */
#define ALL_KINDS(name, how, dtypes)                                                               \
    SCATTER("ScatterNd" name, run_on_variable, how, dtypes),                                       \
        SCATTER("ResourceScatterNd" name, run_on_variable, how, dtypes),                           \
        SCATTER("TensorScatter" name, run_on_tensor, how, dtypes)

static const struct kernel kernels[] = {
    ALL_KINDS("Update", ASSIGN, UINT64_MAX),
    ALL_KINDS("Add", ADD, SUMMABLE),
    ALL_KINDS("Sub", SUBTRACT, SUMMABLE),
    ALL_KINDS("Min", MIN, DTYPES_REAL),
    ALL_KINDS("Max", MAX, DTYPES_REAL),
    SCATTER("ScatterNdNonAliasingAdd", run_on_copy, ADD, SUMMABLE),
    SCATTER("ScatterNd", run_on_zeros, ADD, SUMMABLE | DT_BIT(DT_STRING)),
};

const struct kernel_family scatter_nd_kernels = KERNEL_FAMILY("Gather and scatter", kernels);
