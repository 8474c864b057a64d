/* Sums, products and extremes along axes. */
#include "kernels/math/formula.h"
#include "kernels/math/reduction.h"
#include "kernels/math/total.h"
#include "kernels/registry.h"

/* Each element becomes `term(element)`, and is `combine`d with a total that starts as `initial`. */
#define FOLD(dtype, tag, name, initial, term, combine)                                             \
    static void name##_start_##tag(void *totals, int64_t count)                                    \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((tag##_total *)totals)[i] = initial(tag);                                             \
    }                                                                                              \
    static inline tag##_total name##_take_##tag(tag##_total total, const void *xs, int64_t i)      \
    {                                                                                              \
        tag##_total x = tag##_load(((const tag##_stored *)xs)[i]);                                 \
                                                                                                   \
        return combine(total, term(x));                                                            \
    }                                                                                              \
    static void name##_run_##tag(void *total, const void *elements, int64_t count)                 \
    {                                                                                              \
        tag##_total running = *(tag##_total *)total;                                               \
                                                                                                   \
        for (int64_t i = 0; i < count; i++)                                                        \
            running = name##_take_##tag(running, elements, i);                                     \
        *(tag##_total *)total = running;                                                           \
    }                                                                                              \
    static void name##_row_##tag(void *totals, const void *elements, int64_t count)                \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((tag##_total *)totals)[i] =                                                           \
                name##_take_##tag(((tag##_total *)totals)[i], elements, i);                        \
    }                                                                                              \
    static void name##_merge_##tag(void *total, const void *other)                                 \
    {                                                                                              \
        *(tag##_total *)total = combine(*(tag##_total *)total, *(const tag##_total *)other);       \
    }

/* `formula` makes a result of `total` and `terms`. */
#define FINISH(dtype, tag, name, formula)                                                          \
    static void name##_##tag(void *out, const void *totals, int64_t count, UNUSED int64_t terms)   \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const tag##_total total = ((const tag##_total *)totals)[i];                            \
                                                                                                   \
            ((tag##_stored *)out)[i] = tag##_store(formula);                                       \
        }                                                                                          \
    }

#define ZERO(tag) 0
#define ONE(tag) 1
#define ITSELF(x) (x)
#define SQUARED(x) ((x)*CONJUGATE(x))
#define BOTH(a, b) ((a) & (b))
#define EITHER(a, b) ((a) | (b))
#define MAX_OR_NAN(a, b) ((b) > (a) || isnan(b) ? (b) : (a))
#define MIN_OR_NAN(a, b) ((b) < (a) || isnan(b) ? (b) : (a))

EACH_NUMBER(FOLD, sum, ZERO, ITSELF, PLUS)
EACH_NUMBER(FOLD, squares, ZERO, SQUARED, PLUS)
EACH_NUMBER(FOLD, product, ONE, ITSELF, TIMES)
EACH_INTEGER(FOLD, maximum, LOWEST, ITSELF, MAX)
EACH_INTEGER(FOLD, minimum, HIGHEST, ITSELF, MIN)
EACH_FLOATING(FOLD, maximum, LOWEST, ITSELF, MAX_OR_NAN)
EACH_FLOATING(FOLD, minimum, HIGHEST, ITSELF, MIN_OR_NAN)
EACH_BOOL(FOLD, all, ONE, ITSELF, BOTH)
EACH_BOOL(FOLD, any, ZERO, ITSELF, EITHER)

EACH_BOOL(FINISH, plain, total)
EACH_NUMBER(FINISH, plain, total)
EACH_INTEGER(FINISH, mean, terms ? total / terms : 0)
EACH_FLOATING(FINISH, mean, total / (double)terms)
EACH_COMPLEX(FINISH, mean, terms ? total / (double)terms : 0)
EACH_INTEGER(FINISH, root, total > 0 ? (int64_t)sqrt((double)total) : 0)
EACH_INEXACT(FINISH, root, sqrt(total))
EACH_FLOATING(FINISH, half, total / 2)

#define REDUCER(dtype, tag, fold, finish)                                                          \
    [dtype] = {sizeof(tag##_total),                                                                \
               fold##_start_##tag,                                                                 \
               {fold##_run_##tag, fold##_row_##tag},                                               \
               fold##_merge_##tag,                                                                 \
               finish##_##tag},

typedef const struct reducer reducer_table[DT_COUNT];

static reducer_table sums = {EACH_NUMBER(REDUCER, sum, plain)};
static reducer_table means = {EACH_NUMBER(REDUCER, sum, mean)};
static reducer_table norms = {EACH_NUMBER(REDUCER, squares, root)};
static reducer_table l2_losses = {EACH_FLOATING(REDUCER, squares, half)};
static reducer_table products = {EACH_NUMBER(REDUCER, product, plain)};
static reducer_table maxima = {EACH_REAL(REDUCER, maximum, plain)};
static reducer_table minima = {EACH_REAL(REDUCER, minimum, plain)};
static reducer_table conjunctions = {EACH_BOOL(REDUCER, all, plain)};
static reducer_table disjunctions = {EACH_BOOL(REDUCER, any, plain)};

/* The table's reducer, with vector loops where there are any. */
static struct reducer fastest(reducer_table table, enum dtype dtype)
{
    const struct arithmetic *vector = ISA_SELECT(arithmetic, isa_best());
    struct reducer reducer = table[dtype];

    if ((table == sums || table == means) && vector->sum[dtype].run)
        reducer.fold = vector->sum[dtype];
    if ((table == norms || table == l2_losses) && vector->sum_of_squares[dtype].run)
        reducer.fold = vector->sum_of_squares[dtype];
    return reducer;
}

struct reducer sum_reducer(enum dtype dtype)
{
    return fastest(sums, dtype);
}

struct reduce {
    struct reducer reducer;
    bool keep_dims;
};

static struct status *prepare_reduce(struct kernel_setup *setup)
{
    struct reduce *reduce = setup->state;

    reduce->reducer = fastest(setup->kernel->detail, setup->input_types[0]);
    reduce->keep_dims = kernel_has_attr(setup, "keep_dims") && kernel_attr_bool(setup, "keep_dims");
    return NULL;
}

static struct status *read_axes(const struct tensor *list, int rank, axis_set *axes)
{
    for (int64_t i = 0; i < list->count; i++) {
        int axis;

        TRY(shape_axis(rank, tensor_integer(list, i), &axis));
        if (*axes & AXIS(axis))
            return invalid_argument("Axes contains duplicate dimension: %d", axis);
        *axes |= AXIS(axis);
    }
    return NULL;
}

static struct status *run_reduce(struct kernel_call *call)
{
    const struct reduce *reduce = call->state;
    const struct tensor *in = call->inputs[0];
    struct shape shape = {0};
    struct tensor *out;
    axis_set axes = 0;

    TRY(read_axes(call->inputs[1], in->shape.rank, &axes));
    for (int axis = 0; axis < in->shape.rank; axis++)
        if (reduce->keep_dims || !(axes & AXIS(axis)))
            TRY(shape_append(&shape, axes & AXIS(axis) ? 1 : in->shape.dims[axis]));

    /* The gradients of broadcasts are mostly sums of one term. */
    if (call->kernel->detail != norms && shape_product(&shape, 0, shape.rank) == in->count)
        return kernel_output_view(call, 0, in, &shape, 0);
    TRY(kernel_output(call, 0, &shape, &out));
    return reduce_into(call, &reduce->reducer, in, axes, out);
}

static struct status *run_l2_loss(struct kernel_call *call)
{
    const struct reduce *reduce = call->state;
    struct tensor *out;

    TRY(kernel_output(call, 0, SHAPE_SCALAR, &out));
    return reduce_into(call, &reduce->reducer, call->inputs[0], ALL_AXES, out);
}

#define REDUCE(op, table) op, run_reduce, prepare_reduce, sizeof(struct reduce), table

static const struct kernel kernels[] = {
    {REDUCE("Sum", sums), .types = {{"T", DTYPES_NUMBER}, {"Tidx", DTYPES_INDEX}}},
    {REDUCE("Mean", means), .types = {{"T", DTYPES_NUMBER}, {"Tidx", DTYPES_INDEX}}},
    {REDUCE("Prod", products), .types = {{"T", DTYPES_NUMBER}, {"Tidx", DTYPES_INDEX}}},
    {REDUCE("EuclideanNorm", norms), .types = {{"T", DTYPES_NUMBER}, {"Tidx", DTYPES_INDEX}}},
    {REDUCE("Max", maxima), .types = {{"T", DTYPES_REAL}, {"Tidx", DTYPES_INDEX}}},
    {REDUCE("Min", minima), .types = {{"T", DTYPES_REAL}, {"Tidx", DTYPES_INDEX}}},
    {REDUCE("All", conjunctions), .types = {{"Tidx", DTYPES_INDEX}}},
    {REDUCE("Any", disjunctions), .types = {{"Tidx", DTYPES_INDEX}}},
    {"L2Loss", run_l2_loss, prepare_reduce, sizeof(struct reduce), l2_losses,
     .types = {{"T", DTYPES_FLOATING}}},
};

const struct kernel_family reduce_kernels = KERNEL_FAMILY("Reductions", kernels);
