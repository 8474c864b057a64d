/* Conditional accumulators, in which SyncReplicasOptimizer gathers the gradients of one step.
 * Applying drops a gradient from an earlier step; taking waits for enough, and starts the next. */
#include <inttypes.h>

#include "base/memory.h"
#include "kernels/containers/pieces.h"
#include "kernels/queues/accumulator.h"
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "tensor/numeric.h"

struct declaration {
    struct accumulator_settings settings;
    struct tensor *handle;
};

struct taker {
    struct waiter waiter;
    int64_t required;
};

static size_t count_bytes(struct resource *resource)
{
    struct accumulator *accumulator = CONTAINER_OF(resource, struct accumulator, waitable.resource);
    const struct sum *sum = &accumulator->sum;

    pthread_mutex_lock(&accumulator->waitable.lock);
    size_t bytes = tensors_bytes((struct tensor *[]){sum->values, sum->indices, sum->counts}, 3);
    pthread_mutex_unlock(&accumulator->waitable.lock);
    return bytes;
}

const struct resource_type accumulator_type = {"accumulator", "accumulator", count_bytes,
                                               .image = &accumulator_image};

static bool is_sparse_op(const struct kernel *kernel)
{
    return *(const bool *)kernel->detail;
}

static void sum_done(struct sum *sum)
{
    object_unref(sum->values);
    object_unref(sum->indices);
    object_unref(sum->counts);
    *sum = (struct sum){0};
}

static void accumulator_free(struct waitable *waitable)
{
    sum_done(&((struct accumulator *)waitable)->sum);
    bulk_free(waitable, sizeof(struct accumulator));
}

struct status *accumulator_new(const struct accumulator_settings *settings,
                               struct resource **resource)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct accumulator), &block));
    *(struct accumulator *)block = (struct accumulator){.settings = *settings};
    waitable_init(block, &accumulator_type, accumulator_free);
    *resource = block;
    return NULL;
}

static struct status *accumulator_create(void *context, struct resource **resource)
{
    const struct declaration *declaration = ((struct kernel_call *)context)->state;

    return accumulator_new(&declaration->settings, resource);
}

static struct status *prepare_accumulator(struct kernel_setup *setup)
{
    struct declaration *declaration = setup->state;
    struct accumulator_settings *settings = &declaration->settings;
    struct span reduction = kernel_attr_string(setup, "reduction_type");

    settings->dtype = kernel_attr_type(setup, "dtype");
    settings->is_sparse = is_sparse_op(setup->kernel);
    settings->averages = span_equal(reduction, span_of("MEAN"));
    if (!settings->averages && !span_equal(reduction, span_of("SUM")))
        return invalid_argument("reduction_type is '%.*s', not MEAN or SUM", SPAN_ARGS(reduction));
    TRY(kernel_attr_shape(setup, "shape", &settings->shape));
    return kernel_prepare_handle(setup, &accumulator_type, false, &declaration->handle);
}

static struct status *provide_accumulator(struct kernel_call *call)
{
    const struct declaration *declaration = call->state;
    struct accumulator *accumulator;

    return waitable_provide(call, declaration->handle, &accumulator_type, accumulator_create,
                            &accumulator);
}

static struct status *check_use(const struct kernel_call *call,
                                const struct accumulator_settings *settings, enum dtype dtype)
{
    if (is_sparse_op(call->kernel) != settings->is_sparse || dtype != settings->dtype)
        return invalid_argument("the accumulator holds %s %s gradients, not %s %s ones",
                                settings->is_sparse ? "sparse" : "dense",
                                dtype_name(settings->dtype),
                                is_sparse_op(call->kernel) ? "sparse" : "dense", dtype_name(dtype));
    return NULL;
}

/* Applying */

static struct status *check_shape(const struct shape *expected, const struct shape *given)
{
    if (!shape_is_compatible(expected, given))
        return invalid_argument("Shape mismatch: expected %s, got %s",
                                PARTIAL_SHAPE_STRING(expected), PARTIAL_SHAPE_STRING(given));
    return NULL;
}

static struct status *add_dense(struct kernel_call *call, struct accumulator *accumulator)
{
    const struct tensor *gradient = call->inputs[2];
    struct tensor **sum = &accumulator->sum.values;

    TRY(check_shape(*sum ? &(*sum)->shape : &accumulator->settings.shape, &gradient->shape));
    if (!*sum)
        return tensor_take(gradient, sum);
    combine_all(call, COMBINE_ADD, *sum, gradient);
    return NULL;
}

/* A sparse gradient may have more dimensions than the accumulator declares. */
static struct status *check_leading(const struct shape *declared, struct shape given)
{
    if (declared->rank != SHAPE_UNKNOWN)
        given.rank = MIN(given.rank, declared->rank);
    return check_shape(declared, &given);
}

static struct status *check_sparse(struct kernel_call *call, const struct accumulator *accumulator,
                                   int64_t **indices)
{
    const struct shape *declared = &accumulator->settings.shape;
    const struct tensor *so_far = accumulator->sum.values;
    struct shape shape = call->inputs[3]->shape, whole;
    int64_t count = call->inputs[2]->count, limit = declared->rank > 0 ? declared->dims[0] : -1;
    bool has_known_shape = *(const bool *)call->state;

    if (call->inputs[2]->shape.rank != 1)
        return invalid_argument("Input indices should be vector but received shape: %s",
                                SHAPE_STRING(&call->inputs[2]->shape));
    TRY(kernel_input_integers(call, 2, "gradient_indices", indices));
    if (!shape.rank)
        return invalid_argument("Values cannot be 0-dimensional: each index needs a row");
    if (shape.dims[0] != count)
        return invalid_argument("the indices need %" PRId64 " non-empty input values, got shape %s",
                                count, SHAPE_STRING(&shape));
    for (int64_t i = 0; limit != SHAPE_UNKNOWN && i < count; i++)
        if ((*indices)[i] >= limit)
            return invalid_argument("index %" PRId64 " is past the accumulator's %" PRId64 " rows",
                                    (*indices)[i], limit);
    if (has_known_shape) {
        TRY(kernel_input_shape(call, 4, "gradient_shape", &whole));
        TRY(check_leading(declared, whole));
    }
    shape.dims[0] = SHAPE_UNKNOWN;
    return so_far ? check_shape(&so_far->shape, &shape) : check_leading(declared, shape);
}

/* Where the rows of the sum so far and of a new gradient go in their sum. */
struct merger {
    int64_t row_count;
    int64_t *old_rows, *new_rows;
};

/* Merges as if both lists of indices were sorted. If they are not, an index can come out twice and
 * is averaged in parts, as in TensorFlow. */
static void plan_merger(struct merger *merger, const int64_t *old, int64_t old_count,
                        const int64_t *new, int64_t new_count)
{
    for (int64_t i = 0, j = 0; i < old_count || j < new_count; merger->row_count++) {
        bool takes_old = i < old_count && (j == new_count || old[i] <= new[j]);
        bool takes_new = j < new_count && (i == old_count || new[j] <= old[i]);

        if (takes_old)
            merger->old_rows[i++] = merger->row_count;
        if (takes_new)
            merger->new_rows[j++] = merger->row_count;
    }
}

static struct status *merge(struct kernel_call *call, const struct sum *old, const int64_t *indices,
                            struct sum *sum)
{
    const struct tensor *gradient = call->inputs[3];
    struct shape shape = gradient->shape;
    int64_t old_count = old->values ? old->indices->count : 0, new_count = shape.dims[0];
    int64_t width = shape_product(&shape, 1, shape.rank);
    struct merger merger = {0};

    TRY(kernel_scratch(call, old_count, sizeof(int64_t), &merger.old_rows));
    TRY(kernel_scratch(call, new_count, sizeof(int64_t), &merger.new_rows));
    plan_merger(&merger, old_count ? old->indices->data : NULL, old_count, indices, new_count);

    shape.dims[0] = merger.row_count;
    TRY(tensor_zeros(gradient->dtype, &shape, &sum->values));
    TRY(tensor_new(DT_INT64, SHAPE_OF(merger.row_count), &sum->indices));
    TRY(tensor_zeros(DT_INT64, SHAPE_OF(merger.row_count), &sum->counts));

    int64_t *merged = sum->indices->data, *counts = sum->counts->data;
    for (int64_t i = 0; i < old_count; i++) {
        merged[merger.old_rows[i]] = tensor_integer(old->indices, i);
        counts[merger.old_rows[i]] = tensor_integer(old->counts, i);
    }
    for (int64_t j = 0; j < new_count; j++) {
        merged[merger.new_rows[j]] = indices[j];
        counts[merger.new_rows[j]]++;
    }
    if (old_count)
        combine_rows(call, COMBINE_ASSIGN, sum->values, old->values,
                     &(struct row_pairs){old_count, width, merger.old_rows});
    combine_rows(call, COMBINE_ADD, sum->values, gradient,
                 &(struct row_pairs){new_count, width, merger.new_rows});
    return NULL;
}

static struct status *add_sparse(struct kernel_call *call, struct accumulator *accumulator)
{
    struct sum sum = {0};
    int64_t *indices;

    TRY(check_sparse(call, accumulator, &indices));

    struct status *status = merge(call, &accumulator->sum, indices, &sum);
    sum_done(status ? &sum : &accumulator->sum);
    if (!status)
        accumulator->sum = sum;
    return status;
}

static struct status *prepare_sparse_apply(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "has_known_shape");
    return NULL;
}

static struct status *input_scalar(const struct kernel_call *call, const char *what, int64_t *value)
{
    TRY(kernel_check_rank(call, 1, 0, what));
    return kernel_input_integer(call, 1, what, value);
}

static struct status *apply_gradient(struct kernel_call *call)
{
    bool is_sparse = is_sparse_op(call->kernel);
    struct accumulator *accumulator;
    struct status *status = NULL;
    int64_t step;

    TRY(kernel_input_resource(call, 0, &accumulator_type, &accumulator));
    TRY(check_use(call, &accumulator->settings, call->inputs[is_sparse ? 3 : 2]->dtype));
    TRY(input_scalar(call, "local_step", &step));
    waitable_lock(&accumulator->waitable);
    if (step >= accumulator->step) {
        status = is_sparse ? add_sparse(call, accumulator) : add_dense(call, accumulator);
        accumulator->gradient_count += !status;
    }
    waitable_unlock(&accumulator->waitable);
    return status;
}

/* Taking */

typedef void divide_fn(void *elements, int64_t count, int64_t divisor);

#define DEFINE_DIVIDE(dtype, tag, ...)                                                             \
    static void divide_##tag(void *elements, int64_t count, int64_t divisor)                       \
    {                                                                                              \
        tag##_stored *x = elements;                                                                \
        tag##_value by = tag##_load(tag##_store((tag##_value)divisor));                            \
                                                                                                   \
        for (int64_t i = 0; i < count; i++)                                                        \
            x[i] = tag##_store(tag##_load(x[i]) / by);                                             \
    }
EACH_FLOATING(DEFINE_DIVIDE, )

static void average(const struct accumulator *accumulator)
{
    static divide_fn *const divide[DT_COUNT] = {EACH_FLOATING(BY_DTYPE, divide)};
    const struct tensor *values = accumulator->sum.values, *counts = accumulator->sum.counts;
    int64_t rows = counts ? counts->count : 1, width = rows ? values->count / rows : 0;

    for (int64_t row = 0; row < rows; row++)
        divide[values->dtype](tensor_element(values, row * width), width,
                              counts ? tensor_integer(counts, row) : accumulator->gradient_count);
}

static struct status *await_gradients(struct waiter *waiter, UNUSED bool *progress)
{
    const struct accumulator *accumulator = (struct accumulator *)waiter->waitable;

    return accumulator->gradient_count < ((struct taker *)waiter)->required ? KERNEL_PENDING : NULL;
}

static struct status *hand_over_sum(struct waiter *waiter)
{
    struct accumulator *accumulator = (struct accumulator *)waiter->waitable;
    const struct accumulator_settings *settings = &accumulator->settings;
    struct sum *sum = &accumulator->sum;

    if (settings->is_sparse) {
        struct shape whole = sum->values->shape;

        whole.dims[0] = settings->shape.rank > 0 ? settings->shape.dims[0] : SHAPE_UNKNOWN;
        TRY(kernel_output_integers(waiter->call, 2, SHAPE_OF(whole.rank), whole.dims));
        kernel_forward(waiter->call, 0, sum->indices);
    }
    if (settings->averages)
        average(accumulator);
    kernel_forward(waiter->call, settings->is_sparse ? 1 : 0, sum->values);
    sum_done(sum);
    accumulator->gradient_count = 0;
    accumulator->step++;
    return NULL;
}

static struct status *take_gradient(struct kernel_call *call)
{
    static const struct wait_rules rules = {LINE_TAKERS, sizeof(struct taker), await_gradients,
                                            hand_over_sum};
    struct taker *taker;

    TRY(waiter_new(call, &accumulator_type, NULL, &rules, &taker));
    TRY(check_use(call, &((struct accumulator *)taker->waiter.waitable)->settings,
                  call->output_types[is_sparse_op(call->kernel) ? 1 : 0]));
    TRY(input_scalar(call, "num_required", &taker->required));
    if (taker->required <= 0)
        return invalid_argument("num_required must be positive, not %" PRId64, taker->required);
    return waiter_wait(&taker->waiter);
}

static struct status *set_step(struct kernel_call *call)
{
    struct accumulator *accumulator;
    int64_t step;

    TRY(kernel_input_resource(call, 0, &accumulator_type, &accumulator));
    TRY(input_scalar(call, "new_global_step", &step));
    waitable_lock(&accumulator->waitable);
    accumulator->step = step;
    waitable_unlock(&accumulator->waitable);
    return NULL;
}

static struct status *count_gradients(struct kernel_call *call)
{
    struct accumulator *accumulator;

    TRY(kernel_input_resource(call, 0, &accumulator_type, &accumulator));
    waitable_lock(&accumulator->waitable);
    int64_t count = accumulator->gradient_count;
    waitable_unlock(&accumulator->waitable);
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &count);
}

#define DENSE                                                                                      \
    .detail = &(const bool)                                                                        \
    {                                                                                              \
        false                                                                                      \
    }
#define SPARSE                                                                                     \
    .detail = &(const bool)                                                                        \
    {                                                                                              \
        true                                                                                       \
    }
#define DECLARES                                                                                   \
    provide_accumulator, prepare_accumulator, sizeof(struct declaration),                          \
        .flags = KERNEL_CHEAP | KERNEL_SHARED, .types = {{"dtype", DTYPES_FLOATING}}
/* clang-format off */
#define BOTH_HANDLES(op, ...) {op, __VA_ARGS__}, {"Resource" op, __VA_ARGS__}
/* clang-format on */

static const struct kernel kernels[] = {
    BOTH_HANDLES("ConditionalAccumulator", DECLARES, DENSE),
    BOTH_HANDLES("AccumulatorApplyGradient", apply_gradient, DENSE),
    BOTH_HANDLES("AccumulatorTakeGradient", take_gradient, DENSE, .flags = KERNEL_WAITS),
    BOTH_HANDLES("AccumulatorSetGlobalStep", set_step),
    BOTH_HANDLES("AccumulatorNumAccumulated", count_gradients),
    {"SparseConditionalAccumulator", DECLARES, SPARSE},
    {"SparseAccumulatorApplyGradient", apply_gradient, prepare_sparse_apply, sizeof(bool), SPARSE},
    {"SparseAccumulatorTakeGradient", take_gradient, SPARSE, .flags = KERNEL_WAITS},
};

const struct kernel_family accumulator_kernels =
    KERNEL_FAMILY("Queues, accumulators and mutexes", kernels);
