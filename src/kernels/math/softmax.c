/* Ops on rows of class scores: softmax, cross entropy and top-k accuracy. */
#include <inttypes.h>
#include <math.h>

#include "kernels/math/broadcast.h"
#include "kernels/math/cast.h"
#include "kernels/math/elementwise.h"
#include "kernels/math/reduction.h"
#include "kernels/registry.h"
#include "tensor/numeric.h"

/* The vector loops that a row goes through: a kernel's state. */
struct row_loops {
    struct loop subtract, exp, multiply;
    struct fold sum;
};

/* Matrices of float or of double, with a row for each example. */
struct rows {
    const struct row_loops *loops;
    int64_t classes;
    const void *logits;
    void *out;
    const void *labels;     /* a probability for each class, */
    const int64_t *targets; /* or the one right class of each row */
    void *losses;
};

/* Several maxima at a time, so that no comparison waits for the one before. */
#define LANES 8

#define DEFINE_PEAK(dtype, tag, ...)                                                               \
    static tag##_value peak_##tag(const tag##_value *x, int64_t count)                             \
    {                                                                                              \
        tag##_value lanes[LANES], peak = x[0];                                                     \
        int64_t i = 0;                                                                             \
                                                                                                   \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            lanes[lane] = peak;                                                                    \
        for (; i + LANES <= count; i += LANES)                                                     \
            for (int lane = 0; lane < LANES; lane++)                                               \
                lanes[lane] = MAX(lanes[lane], x[i + lane]);                                       \
        for (; i < count; i++)                                                                     \
            peak = MAX(peak, x[i]);                                                                \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            peak = MAX(peak, lanes[lane]);                                                         \
        return peak;                                                                               \
    }

EACH_NATIVE_FLOAT(DEFINE_PEAK, )

/* Softmax is exp(x - peak) / sum, where the row's highest score as `peak` keeps exp in range. For
 * each row this leaves those exponentials in `out`, and then runs `finish`. */
#define ROW_OP(dtype, tag, name, finish)                                                           \
    static void name##_##tag(void *context, int64_t begin, int64_t end)                            \
    {                                                                                              \
        const struct rows *rows = context;                                                         \
        const int64_t classes = rows->classes;                                                     \
                                                                                                   \
        for (int64_t row = begin; row < end; row++) {                                              \
            const tag##_value *x = (const tag##_value *)rows->logits + row * classes;              \
            const tag##_value peak = peak_##tag(x, classes);                                       \
            tag##_value *out = (tag##_value *)rows->out + row * classes;                           \
            double sum = 0;                                                                        \
                                                                                                   \
            rows->loops->subtract.run(&(struct strip){out, {x, &peak}, {1, 0}, classes});          \
            rows->loops->exp.run(&(struct strip){out, {out}, {1}, classes});                       \
            rows->loops->sum.run(&sum, out, classes);                                              \
            finish(tag##_value)                                                                    \
        }                                                                                          \
    }

#define SOFTMAX(type)                                                                              \
    rows->loops->multiply.run(&(struct strip){out, {out, &(type){1 / sum}}, {1, 0}, classes});

#define LOG_SOFTMAX(type)                                                                          \
    const double log_sum = log(sum);                                                               \
    for (int64_t i = 0; i < classes; i++)                                                          \
        out[i] = x[i] - peak - log_sum;

#define DENSE_ENTROPY(type)                                                                        \
    const type *labels = (const type *)rows->labels + row * classes;                               \
    double log_sum = log(sum), loss = 0;                                                           \
    SOFTMAX(type)                                                                                  \
    for (int64_t i = 0; i < classes; i++) {                                                        \
        loss += labels[i] * (log_sum - (x[i] - peak));                                             \
        out[i] -= labels[i];                                                                       \
    }                                                                                              \
    ((type *)rows->losses)[row] = loss;

#define SPARSE_ENTROPY(type)                                                                       \
    SOFTMAX(type)                                                                                  \
    out[rows->targets[row]] -= 1;                                                                  \
    ((type *)rows->losses)[row] = log(sum) - (x[rows->targets[row]] - peak);

#define DEFINE_ROW_OP(name, finish)                                                                \
    EACH_NATIVE_FLOAT(ROW_OP, name, finish)                                                        \
    static range_fn *const name[DT_COUNT] = {EACH_NATIVE_FLOAT(BY_DTYPE, name)}

DEFINE_ROW_OP(softmax, SOFTMAX);
DEFINE_ROW_OP(log_softmax, LOG_SOFTMAX);
DEFINE_ROW_OP(dense_entropy, DENSE_ENTROPY);
DEFINE_ROW_OP(sparse_entropy, SPARSE_ENTROPY);

static enum dtype working_dtype(const enum dtype *output_types)
{
    return output_types[0] == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
}

static struct status *prepare_rows(struct kernel_setup *setup)
{
    enum dtype dtype = working_dtype(setup->output_types);
    struct row_loops *loops = setup->state;

    loops->sum = sum_reducer(dtype).fold;
    TRY(loop_named("Sub", dtype, &loops->subtract));
    TRY(loop_named("Mul", dtype, &loops->multiply));
    return loop_named("Exp", dtype, &loops->exp);
}

/* The last output has the shape of `logits`. If there are two, the first has the losses. */
static struct status *run_rows(struct kernel_call *call, struct tensor *logits, struct rows rows)
{
    range_fn *const *by_dtype = call->kernel->detail;
    const struct shape *shape = &logits->shape;
    int64_t count = shape_product(shape, 0, shape->rank - 1);
    enum dtype dtype = working_dtype(call->output_types);
    struct tensor *out, *losses = NULL;

    TRY(cast_temporary(call, logits, dtype, &logits));
    TRY(cast_output_begin(call, call->output_count - 1, dtype, shape, &out));
    if (call->output_count == 2) {
        TRY(cast_output_begin(call, 0, dtype, SHAPE_OF(count), &losses));
        elements_zero(dtype, losses->data, count);
        rows.losses = losses->data;
    }
    rows.loops = call->state;
    rows.classes = shape->dims[shape->rank - 1];
    rows.logits = logits->data;
    rows.out = out->data;
    if (rows.classes)
        kernel_split(call, count, rows.classes * COST_OF_FUNCTION, by_dtype[dtype], &rows);
    if (losses)
        TRY(cast_output_end(call, 0, losses));
    return cast_output_end(call, call->output_count - 1, out);
}

static struct status *run_softmax(struct kernel_call *call)
{
    if (call->inputs[0]->shape.rank == 0)
        return invalid_argument("logits must have at least one dimension");
    return run_rows(call, call->inputs[0], (struct rows){0});
}

/* An input in the working dtype, repeated to `shape`. */
static struct status *spread_input(struct kernel_call *call, size_t index,
                                   const struct shape *shape, struct tensor **spread)
{
    struct tensor *input = call->inputs[index];

    if (shape_equal(&input->shape, shape))
        return cast_temporary(call, input, working_dtype(call->output_types), spread);
    TRY(kernel_temporary(call, working_dtype(call->output_types), shape, spread));
    return cast_into(call, input, *spread);
}

static struct status *run_dense_entropy(struct kernel_call *call)
{
    struct shape shape = call->inputs[0]->shape;
    struct tensor *logits, *labels;

    if (!broadcast_with(&shape, &call->inputs[1]->shape) || shape.rank != 2)
        return invalid_argument("logits %s and labels %s do not broadcast to a matrix",
                                SHAPE_STRING(&call->inputs[0]->shape),
                                SHAPE_STRING(&call->inputs[1]->shape));
    TRY(spread_input(call, 0, &shape, &logits));
    TRY(spread_input(call, 1, &shape, &labels));
    return run_rows(call, logits, (struct rows){.labels = labels->data});
}

/* Input 0 must be a matrix, and input 1 must name a class for each of its rows. */
static struct status *check_targets(const struct kernel_call *call)
{
    TRY(kernel_check_rank(call, 0, 2, "scores"));
    TRY(kernel_check_rank(call, 1, 1, "labels"));
    if (call->inputs[1]->count != call->inputs[0]->shape.dims[0])
        return invalid_argument("there are %" PRId64 " labels for scores of shape %s",
                                call->inputs[1]->count, SHAPE_STRING(&call->inputs[0]->shape));
    return NULL;
}

static struct status *run_sparse_entropy(struct kernel_call *call)
{
    struct tensor *logits = call->inputs[0];
    int64_t *targets;

    TRY(check_targets(call));
    if (logits->shape.dims[1] == 0)
        return invalid_argument("there must be at least one class");
    TRY(kernel_input_indices(call, 1, "labels", logits->shape.dims[1], &targets));
    return run_rows(call, logits, (struct rows){.targets = targets});
}

/* Ties count in the target's favour. A row with a score that is not finite has no top. */
static bool is_in_top(const float *scores, int64_t classes, int64_t target, int64_t k)
{
    int64_t better = 0;

    if (target < 0 || target >= classes)
        return false;
    for (int64_t i = 0; i < classes; i++) {
        if (!isfinite(scores[i]))
            return false;
        better += scores[i] > scores[target];
    }
    return better < k;
}

static struct status *prepare_in_top_k(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "k");
    return NULL;
}

static struct status *run_in_top_k(struct kernel_call *call)
{
    const struct tensor *scores = call->inputs[0], *targets = call->inputs[1];
    struct tensor *out;
    int64_t k;

    if (call->input_count == 3) {
        TRY(kernel_check_rank(call, 2, 0, "k"));
        TRY(kernel_input_integer(call, 2, "k", &k));
    } else {
        k = *(const int64_t *)call->state;
    }
    TRY(check_targets(call));
    TRY(kernel_output(call, 0, &targets->shape, &out));
    for (int64_t row = 0, classes = scores->shape.dims[1]; row < out->count; row++)
        ((b8_stored *)out->data)[row] = is_in_top(tensor_element(scores, row * classes), classes,
                                                  tensor_integer(targets, row), k);
    return NULL;
}

#define ROWS(op, run, table)                                                                       \
    op, run, prepare_rows, sizeof(struct row_loops), table, .types = {{"T", DTYPES_FLOATING}}
#define INDICES .types = {{"T", DTYPES_INDEX}}

static const struct kernel kernels[] = {
    {ROWS("Softmax", run_softmax, softmax)},
    {ROWS("LogSoftmax", run_softmax, log_softmax)},
    {ROWS("SoftmaxCrossEntropyWithLogits", run_dense_entropy, dense_entropy)},
    {ROWS("SparseSoftmaxCrossEntropyWithLogits", run_sparse_entropy, sparse_entropy)},
    {"InTopK", run_in_top_k, prepare_in_top_k, sizeof(int64_t), INDICES},
    {"InTopKV2", run_in_top_k, INDICES},
};

const struct kernel_family softmax_kernels = KERNEL_FAMILY("Activations and losses", kernels);
