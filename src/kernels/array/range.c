/* Evenly spaced numbers: start + i * step, with each operation rounded to the dtype. */
#include <inttypes.h>
#include <math.h>

#include "kernels/registry.h"
#include "tensor/numeric.h"

static struct status *check_direction(bool rises, bool falls, double delta)
{
    if (delta == 0)
        return invalid_argument("delta must not be zero");
    if (delta > 0 ? falls : rises)
        return invalid_argument("a delta of %g leads away from the limit", delta);
    return NULL;
}

static struct status *too_long(void)
{
    return invalid_argument("the range has too many elements");
}

#define DEFINE_INTEGER_RANGE(dtype, tag, ...)                                                      \
    static void count_##tag(struct tensor *output, int64_t start, int64_t delta)                   \
    {                                                                                              \
        tag##_stored *elements = output->data;                                                     \
        for (int64_t i = 0, count = output->count; i < count; i++)                                 \
            elements[i] = (tag##_stored)(start + i * delta);                                       \
    }
EACH_INDEX(DEFINE_INTEGER_RANGE, )

static struct status *integer_range(struct kernel_call *call)
{
    int64_t start = tensor_integer(call->inputs[0], 0), limit = tensor_integer(call->inputs[1], 0);
    int64_t delta = tensor_integer(call->inputs[2], 0);
    struct tensor *output;

    TRY(check_direction(start < limit, limit < start, (double)delta));

    uint64_t distance = (uint64_t)(delta > 0 ? limit - start : start - limit);
    uint64_t step = (uint64_t)(delta > 0 ? delta : -delta);
    uint64_t count = distance / step + (distance % step != 0);
    if (count > INT64_MAX)
        return too_long();
    TRY(kernel_output(call, 0, SHAPE_OF((int64_t)count), &output));
    (output->dtype == DT_INT32 ? count_i32 : count_i64)(output, start, delta);
    return NULL;
}

#define ROUNDED(tag, value) tag##_load(tag##_store(value))

#define DEFINE_FLOATING_RANGE(dtype, tag, ...)                                                     \
    static double steps_##tag(double start, double limit, double delta)                            \
    {                                                                                              \
        tag##_value distance = ROUNDED(tag, (tag##_value)limit - (tag##_value)start);              \
        return ROUNDED(tag, distance / (tag##_value)delta);                                        \
    }                                                                                              \
                                                                                                   \
    static void space_##tag(struct tensor *output, double start, double delta)                     \
    {                                                                                              \
        tag##_stored *elements = output->data;                                                     \
        for (int64_t i = 0, count = output->count; i < count; i++) {                               \
            tag##_value distance = ROUNDED(tag, (tag##_value)i) * (tag##_value)delta;              \
            elements[i] = tag##_store((tag##_value)start + ROUNDED(tag, distance));                \
        }                                                                                          \
    }
EACH_FLOATING(DEFINE_FLOATING_RANGE, )

static double (*const steps[DT_COUNT])(double, double, double) = {EACH_FLOATING(BY_DTYPE, steps)};
static void (*const space[DT_COUNT])(struct tensor *, double,
                                     double) = {EACH_FLOATING(BY_DTYPE, space)};

static struct status *floating_range(struct kernel_call *call)
{
    double start = tensor_real(call->inputs[0], 0), limit = tensor_real(call->inputs[1], 0);
    double delta = tensor_real(call->inputs[2], 0);
    enum dtype dtype = call->output_types[0];
    struct tensor *output;

    TRY(check_direction(start < limit, limit < start, delta));

    double count = ceil(fabs(steps[dtype](start, limit, delta)));
    if (!(count < 0x1p63))
        return too_long();
    TRY(kernel_output(call, 0, SHAPE_OF((int64_t)count), &output));
    space[dtype](output, start, delta);
    return NULL;
}

static struct status *run_range(struct kernel_call *call)
{
    static const char *const names[] = {"start", "limit", "delta"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (call->inputs[i]->count != 1 || call->inputs[i]->shape.rank > 1)
            return kernel_check_rank(call, i, 0, names[i]);
    return dtype_in(call->output_types[0], DTYPES_INDEX) ? integer_range(call)
                                                         : floating_range(call);
}

static struct status *run_lin_space(struct kernel_call *call)
{
    const struct tensor *start = call->inputs[0], *stop = call->inputs[1];
    struct tensor *output;
    int64_t count;

    TRY(kernel_check_rank(call, 0, 0, "start"));
    TRY(kernel_check_rank(call, 1, 0, "stop"));
    TRY(kernel_input_integer(call, 2, "num", &count));
    if (count <= 0)
        return invalid_argument("num must be positive, not %" PRId64, count);
    TRY(kernel_output(call, 0, SHAPE_OF(count), &output));

    double first = tensor_real(start, 0), last = tensor_real(stop, 0);
    space[output->dtype](output, first, steps[output->dtype](first, last, (double)(count - 1)));
    elements_copy(output->dtype, tensor_element(output, count - 1), stop->data, 1);
    elements_copy(output->dtype, output->data, start->data, 1);
    return NULL;
}

static const struct kernel kernels[] = {
    {"Range", run_range, .types = {{"Tidx", DTYPES_INDEX | DTYPES_FLOATING}}},
    {"LinSpace", run_lin_space, .types = {{"T", DTYPES_FLOATING}, {"Tidx", DTYPES_INDEX}}},
};

const struct kernel_family range_kernels = KERNEL_FAMILY("Making tensors", kernels);
