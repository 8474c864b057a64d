/* Reducing the rows of a tensor that have the same segment id. */
#include <float.h>
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/segments.h"
#include "tensor/numeric.h"

#define DEFINE_ONE(dtype, tag, ...)                                                                \
    static void fill_ones_##tag(struct tensor *tensor)                                             \
    {                                                                                              \
        elements_fill(dtype, tensor->data, &(tag##_stored){tag##_store(1)}, tensor->count);        \
    }
EACH_NUMBER(DEFINE_ONE, )
static void (*const fill_ones[DT_COUNT])(struct tensor *) = {EACH_NUMBER(BY_DTYPE, fill_ones)};

/* The lowest and the highest finite value of each dtype. */
static const void *const limits[DT_COUNT] = {
    [DT_INT8] = (const int8_t[]){INT8_MIN, INT8_MAX},
    [DT_INT16] = (const int16_t[]){INT16_MIN, INT16_MAX},
    [DT_INT32] = (const int32_t[]){INT32_MIN, INT32_MAX},
    [DT_INT64] = (const int64_t[]){INT64_MIN, INT64_MAX},
    [DT_UINT8] = (const uint8_t[]){0, UINT8_MAX},
    [DT_UINT16] = (const uint16_t[]){0, UINT16_MAX},
    [DT_UINT32] = (const uint32_t[]){0, UINT32_MAX},
    [DT_UINT64] = (const uint64_t[]){0, UINT64_MAX},
    [DT_HALF] = (const f16_stored[]){0xfbff, 0x7bff},
    [DT_BFLOAT16] = (const bf16_stored[]){0xff7f, 0x7f7f},
    [DT_FLOAT] = (const float[]){-FLT_MAX, FLT_MAX},
    [DT_DOUBLE] = (const double[]){-DBL_MAX, DBL_MAX},
};

static void fill_neutral(struct tensor *tensor, enum combination how)
{
    const char *lowest = limits[tensor->dtype];

    if (how == COMBINE_MULTIPLY)
        fill_ones[tensor->dtype](tensor);
    else if (how == COMBINE_MAX)
        elements_fill(tensor->dtype, tensor->data, lowest, tensor->count);
    else if (how == COMBINE_MIN)
        elements_fill(tensor->dtype, tensor->data, lowest + dtype_size(tensor->dtype),
                      tensor->count);
    else
        elements_zero(tensor->dtype, tensor->data, tensor->count);
}

/* Optimizers sum a sparse gradient by the ids that Unique gave its rows, and few of those repeat.
 * That needs no second buffer, and one pass instead of two. */
static bool only_merges_repeats(const struct kernel_call *call, const int64_t *ids,
                                int64_t segments)
{
    const struct tensor *data = call->inputs[0], *id_tensor = call->inputs[1];
    int64_t seen = 0;

    if (kernel_combination(call) != COMBINE_ADD || data->dtype != DT_FLOAT ||
        id_tensor->shape.rank != 1 || segments < id_tensor->count / 2 || !tensor_is_exclusive(data))
        return false;
    for (int64_t i = 0; i < id_tensor->count; i++) {
        if (ids[i] < 0 || ids[i] > seen)
            return false;
        seen += ids[i] == seen;
    }
    return seen == segments;
}

static struct status *merge_repeats(struct kernel_call *call, const int64_t *ids, int64_t segments)
{
    struct tensor *data = call->inputs[0];
    struct shape shape = data->shape;

    combine_repeats(data, &(struct row_pairs){shape.dims[0], row_width(data), ids});
    shape.dims[0] = segments;
    return kernel_output_view(call, 0, data, &shape, 0);
}

/* Rows with a negative id are dropped. */
static struct status *run_unsorted(struct kernel_call *call)
{
    const struct tensor *data = call->inputs[0], *id_tensor = call->inputs[1];
    struct shape leading = data->shape;
    struct tensor *output;
    int64_t segments, *ids;

    leading.rank = MIN(leading.rank, id_tensor->shape.rank);
    if (!shape_equal(&leading, &id_tensor->shape))
        return invalid_argument(
            "the shape of data, %s, does not start with that of segment_ids, %s",
            SHAPE_STRING(&data->shape), SHAPE_STRING(&id_tensor->shape));
    TRY(segments_input_count(call, 2, "num_segments", &segments));
    TRY(kernel_input_integers(call, 1, "segment_ids", &ids));
    if (only_merges_repeats(call, ids, segments))
        return merge_repeats(call, ids, segments);
    TRY(segments_output(call, segments, data, leading.rank, &output));
    fill_neutral(output, kernel_combination(call));
    if (!data->count)
        return NULL;

    for (int64_t i = 0; i < id_tensor->count; i++)
        if (ids[i] >= segments)
            return invalid_argument("segment_ids%s = %" PRId64 " is out of range [0, %" PRId64 ")",
                                    POSITION_STRING(&id_tensor->shape, i), ids[i], segments);
    combine_rows(call, kernel_combination(call), output, data,
                 &(struct row_pairs){id_tensor->count, row_width(output), ids});
    return NULL;
}

/* Here the least or greatest of no rows is zero, so other segments start from their first row. */
static void start_extremes(struct tensor *output, const struct tensor *data,
                           const struct row_pairs *pairs)
{
    elements_zero(output->dtype, output->data, output->count);
    for (int64_t i = 0; i < pairs->count; i++)
        if (i == 0 || pairs->targets[i] != pairs->targets[i - 1])
            elements_copy(data->dtype, tensor_element(output, pairs->targets[i] * pairs->width),
                          tensor_element(data, i * pairs->width), pairs->width);
}

static struct status *reduce_sorted(struct kernel_call *call, enum segment_divisor divisor)
{
    const struct tensor *data = call->inputs[0];
    enum combination how = kernel_combination(call);
    int64_t count = call->inputs[1]->count, segments, *ids;
    struct tensor *output;

    TRY(kernel_check_rank(call, 1, 1, "segment_ids"));
    if (data->shape.rank < 1 || data->shape.dims[0] != count)
        return invalid_argument("there are %" PRId64 " segment ids for data of shape %s", count,
                                SHAPE_STRING(&data->shape));
    TRY(kernel_input_integers(call, 1, "segment_ids", &ids));
    TRY(segments_check_sorted(ids, count, &segments));
    TRY(segments_output(call, segments, data, 1, &output));

    struct row_pairs pairs = {count, row_width(data), ids};
    if (how == COMBINE_MIN || how == COMBINE_MAX)
        start_extremes(output, data, &pairs);
    else
        fill_neutral(output, how);
    combine_rows(call, how, output, data, &pairs);
    return segments_divide(call, divisor, output, ids, count);
}

static struct status *run_sorted(struct kernel_call *call)
{
    return reduce_sorted(call, DIVIDE_BY_ONE);
}

static struct status *run_mean(struct kernel_call *call)
{
    return reduce_sorted(call, DIVIDE_BY_COUNT);
}

/* clang-format off */
#define REDUCE(op, run, how, dtypes) {op, run, .detail = COMBINATION(how), .types = {{"T", dtypes}}}
/* clang-format on */

/* The V2 ops give what the unsorted ones do; that their ids are sorted is only a hint. */
#define ALL_KINDS(name, how, dtypes)                                                               \
    REDUCE("Segment" name, run_sorted, how, dtypes),                                               \
        REDUCE("Segment" name "V2", run_unsorted, how, dtypes),                                    \
        REDUCE("UnsortedSegment" name, run_unsorted, how, dtypes)

static const struct kernel kernels[] = {
    ALL_KINDS("Sum", ADD, DTYPES_NUMBER),
    ALL_KINDS("Prod", MULTIPLY, DTYPES_NUMBER),
    ALL_KINDS("Min", MIN, DTYPES_REAL),
    ALL_KINDS("Max", MAX, DTYPES_REAL),
    REDUCE("SegmentMean", run_mean, ADD, DTYPES_NUMBER),
};

const struct kernel_family segment_kernels = KERNEL_FAMILY("Segments and sparse products", kernels);
