/* What TensorFlow's debugger records of a tensor: a short vector whose layout depends on a mode. */
#include <inttypes.h>
#include <math.h>

#include "kernels/math/cast.h"
#include "kernels/registry.h"

/* The numbers of TensorDebugMode. */
enum {
    CURT_HEALTH = 2,
    CONCISE_HEALTH = 3,
    FULL_HEALTH = 4,
    SHAPE = 5,
    THREE_SLOTS = 8
};

enum {
    MINUS_INFINITY,
    PLUS_INFINITY,
    NOT_A_NUMBER,
    NEGATIVE,
    ZERO,
    POSITIVE,
    CLASSES
};

#define REPORTED_DIMS 6
#define UNKNOWN_DEVICE (-1)

struct summary {
    int64_t mode, tensor_id;
};

static int class_of(double x)
{
    if (isnan(x))
        return NOT_A_NUMBER;
    if (isinf(x))
        return x < 0 ? MINUS_INFINITY : PLUS_INFINITY;
    return x < 0 ? NEGATIVE : x > 0 ? POSITIVE : ZERO;
}

static void count_classes(const struct tensor *tensor, double counts[CLASSES])
{
    for (int64_t i = 0; i < tensor->count; i++)
        counts[class_of(tensor->dtype == DT_BOOL ? (double)tensor_integer(tensor, i)
                                                 : tensor_real(tensor, i))]++;
}

static struct status *output_slots(struct kernel_call *call, const double *slots, size_t count)
{
    struct tensor *out;

    TRY(cast_output_begin(call, 0, DT_DOUBLE, SHAPE_OF((int64_t)count), &out));
    memcpy(out->data, slots, count * sizeof *slots);
    return cast_output_end(call, 0, out);
}

#define OUTPUT_SLOTS(call, ...)                                                                    \
    output_slots(call, (double[]){__VA_ARGS__}, ARRAY_SIZE(((double[]){__VA_ARGS__})))

static struct status *prepare_summary(struct kernel_setup *setup)
{
    *(struct summary *)setup->state = (struct summary){kernel_attr_int(setup, "tensor_debug_mode"),
                                                       kernel_attr_int(setup, "tensor_id")};
    return NULL;
}

static struct status *run_summary(struct kernel_call *call)
{
    const struct summary *summary = call->state;
    const struct tensor *in = call->inputs[0];
    int digits = call->output_types[0] == DT_FLOAT ? 24 : 53, rank = in->shape.rank;
    double id = (double)summary->tensor_id, size = (double)in->count;
    double n[CLASSES] = {0}, dims[REPORTED_DIMS] = {0};

    if (summary->mode != THREE_SLOTS && summary->tensor_id > INT64_C(1) << digits)
        return invalid_argument("a %s summary requires tensor_id to be less than or equal to "
                                "(2^%d), not %" PRId64,
                                dtype_name(call->output_types[0]), digits, summary->tensor_id);
    if (summary->mode != SHAPE)
        count_classes(in, n);
    switch (summary->mode) {
    case CURT_HEALTH:
        return OUTPUT_SLOTS(call, id, n[MINUS_INFINITY] + n[PLUS_INFINITY] + n[NOT_A_NUMBER] > 0);
    case CONCISE_HEALTH:
        return OUTPUT_SLOTS(call, id, size, n[MINUS_INFINITY], n[PLUS_INFINITY], n[NOT_A_NUMBER]);
    case FULL_HEALTH:
        return OUTPUT_SLOTS(call, id, UNKNOWN_DEVICE, in->dtype, rank, size, n[MINUS_INFINITY],
                            n[PLUS_INFINITY], n[NOT_A_NUMBER], n[NEGATIVE], n[ZERO], n[POSITIVE]);
    case SHAPE:
        for (int i = 0; i < MIN(rank, REPORTED_DIMS); i++)
            dims[i] = (double)in->shape.dims[MAX(rank - REPORTED_DIMS, 0) + i];
        return OUTPUT_SLOTS(call, id, in->dtype, rank, size, dims[0], dims[1], dims[2], dims[3],
                            dims[4], dims[5]);
    case THREE_SLOTS:
        return OUTPUT_SLOTS(call, n[MINUS_INFINITY] > 0 ? -INFINITY : 0,
                            n[PLUS_INFINITY] > 0 ? INFINITY : 0, n[NOT_A_NUMBER] > 0 ? NAN : 0);
    default:
        return unimplemented("Unimplemented tensor debug mode: %" PRId64, summary->mode);
    }
}

/* A CPU has finished each op when the op ends, so there is never anything to wait for. */
static struct status *run_sync_device(struct kernel_call *call)
{
    (void)call;
    return NULL;
}

static const struct kernel kernels[] = {
    {"DebugNumericSummaryV2", run_summary, prepare_summary, sizeof(struct summary),
     .types = {{"T", DTYPES_REAL | DT_BIT(DT_BOOL)},
               {"output_dtype", DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE)}}},
    {"SyncDevice", run_sync_device, .flags = KERNEL_CHEAP},
};

const struct kernel_family numeric_summary_kernels = KERNEL_FAMILY("Debugging", kernels);
