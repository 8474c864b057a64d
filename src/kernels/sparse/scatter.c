/* Updating rows of a variable of either kind. An error leaves the variable as it was. */
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/variables/access.h"
#include "tensor/numeric.h"

#define DEFINE_HAS_ZERO(dtype, tag, ...)                                                           \
    static bool has_zero_##tag(const struct tensor *tensor)                                        \
    {                                                                                              \
        const tag##_stored *elements = tensor->data;                                               \
                                                                                                   \
        for (int64_t i = 0; i < tensor->count; i++)                                                \
            if (tag##_load(elements[i]) == 0)                                                      \
                return true;                                                                       \
        return false;                                                                              \
    }
EACH_NUMBER(DEFINE_HAS_ZERO, )
static bool (*const has_zero[DT_COUNT])(const struct tensor *) = {EACH_NUMBER(BY_DTYPE, has_zero)};

/* TensorFlow lets only a reference variable be divided by a floating zero. */
static struct status *check_divisors(const struct variable *variable, const struct tensor *updates)
{
    if (variable->is_reference && !dtype_in(updates->dtype, DTYPES_INTEGER))
        return NULL;
    return has_zero[updates->dtype](updates) ? invalid_argument("updates must not contain 0")
                                             : NULL;
}

static struct status *check_shapes(const struct shape *params, const struct shape *indices,
                                   const struct shape *updates)
{
    struct shape expected = {.rank = 0};

    if (params->rank < 1)
        return invalid_argument("the variable must have at least one dimension");
    if (updates->rank == 0)
        return NULL;
    TRY(shape_append_range(&expected, indices, 0, indices->rank));
    TRY(shape_append_range(&expected, params, 1, params->rank));
    if (!shape_equal(updates, &expected))
        return invalid_argument("updates is %s, but must be a scalar or, for indices %s into a "
                                "variable of shape %s, %s",
                                SHAPE_STRING(updates), SHAPE_STRING(indices), SHAPE_STRING(params),
                                SHAPE_STRING(&expected));
    return NULL;
}

/* Replaces a scalar update with one row of it, which every pair then reads. */
static struct status *spread_scalar(struct kernel_call *call, const struct tensor **updates,
                                    struct row_pairs *pairs)
{
    struct tensor *row;
    int64_t *sources;

    TRY(kernel_temporary(call, (*updates)->dtype, SHAPE_OF(pairs->width), &row));
    TRY(kernel_scratch(call, pairs->count, sizeof *sources, &sources));
    elements_fill(row->dtype, row->data, (*updates)->data, row->count);
    memset(sources, 0, (size_t)pairs->count * sizeof *sources);
    pairs->sources = sources;
    *updates = row;
    return NULL;
}

static struct status *scatter(struct kernel_call *call, struct variable *variable)
{
    const struct tensor *indices = call->inputs[1], *updates = call->inputs[2];
    const struct shape *shape = &variable->value->shape;
    int64_t *rows;

    TRY(check_shapes(shape, &indices->shape, &updates->shape));
    if (!indices->count)
        return NULL;
    TRY(kernel_input_indices(call, 1, "indices", shape->dims[0], &rows));
    if (kernel_combination(call) == COMBINE_DIVIDE)
        TRY(check_divisors(variable, updates));

    struct row_pairs pairs = {indices->count, shape_product(shape, 1, shape->rank), rows};
    if (updates->shape.rank == 0)
        TRY(spread_scalar(call, &updates, &pairs));
    TRY(variable_open_rows(variable, rows, pairs.count, pairs.width));
    combine_rows(call, kernel_combination(call), variable->value, updates, &pairs);
    return NULL;
}

static struct status *run_scatter(struct kernel_call *call)
{
    return change_variable(call, call->inputs[2]->dtype, scatter);
}

/* clang-format off */
#define SCATTER(op, how, attr, dtypes) \
    {op, run_scatter, .detail = COMBINATION(how), \
     .types = {{attr, dtypes}, {"Tindices", DTYPES_INDEX}}}
/* clang-format on */
#define BOTH_KINDS(op, how, dtypes)                                                                \
    SCATTER(op, how, "T", dtypes), SCATTER("Resource" op, how, "dtype", dtypes)

static const struct kernel kernels[] = {
    BOTH_KINDS("ScatterUpdate", ASSIGN, UINT64_MAX),
    BOTH_KINDS("ScatterAdd", ADD, DTYPES_NUMBER),
    BOTH_KINDS("ScatterSub", SUBTRACT, DTYPES_NUMBER),
    BOTH_KINDS("ScatterMul", MULTIPLY, DTYPES_NUMBER),
    BOTH_KINDS("ScatterDiv", DIVIDE, DTYPES_NUMBER),
    BOTH_KINDS("ScatterMin", MIN, DTYPES_REAL),
    BOTH_KINDS("ScatterMax", MAX, DTYPES_REAL),
};

const struct kernel_family scatter_kernels = KERNEL_FAMILY("Gather and scatter", kernels);
