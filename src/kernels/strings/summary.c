/* Summaries for TensorBoard: strings that hold a Summary message. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/registry.h"
#include "kernels/strings/output.h"
#include "tensor/codec.h"

/* The fields of Summary, Summary.Value, HistogramProto and TensorProto. */
enum {
    SUMMARY_VALUE = 1,

    VALUE_TAG = 1,
    VALUE_NUMBER = 2,
    VALUE_HISTOGRAM = 5,
    VALUE_NODE_NAME = 7,
    VALUE_TENSOR = 8,
    VALUE_METADATA = 9,

    HISTOGRAM_MIN = 1,
    HISTOGRAM_MAX = 2,
    HISTOGRAM_COUNT = 3,
    HISTOGRAM_SUM = 4,
    HISTOGRAM_SUM_OF_SQUARES = 5,
    HISTOGRAM_LIMITS = 6,
    HISTOGRAM_BUCKETS = 7,

    TENSOR_DTYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    TENSOR_STRING = 8
};

/* Both empty the writer that they are given. */
static struct status *output_summary(struct kernel_call *call, struct wire_writer *summary)
{
    struct buffer flat = {0};

    wire_writer_flatten(summary, &flat);
    wire_writer_done(summary);
    return output_text(call, &flat);
}

static struct status *output_value(struct kernel_call *call, struct wire_writer *value)
{
    struct wire_writer summary = {0};

    wire_write_nested(&summary, SUMMARY_VALUE, value);
    return output_summary(call, &summary);
}

static struct status *scalar_summary(struct kernel_call *call)
{
    const struct tensor *tags = call->inputs[0], *values = call->inputs[1];
    struct wire_writer summary = {0}, value = {0};

    if (!shape_equal(&tags->shape, &values->shape))
        return invalid_argument("tags and values differ in shape: %s and %s",
                                SHAPE_STRING(&tags->shape), SHAPE_STRING(&values->shape));
    for (int64_t i = 0; i < tags->count; i++) {
        wire_write_bytes_field(&value, VALUE_TAG, tensor_string(tags, i));
        wire_write_varint(&value, VALUE_NUMBER << 3 | WIRE_FIXED32);
        wire_write(&value, &(float){(float)tensor_real(values, i)}, sizeof(float));
        wire_write_nested(&summary, SUMMARY_VALUE, &value);
    }
    return output_summary(call, &summary);
}

/* On each side of zero, the limits of buckets grow by a tenth from 1e-12 to 1e20; then comes the
 * largest double. A bucket holds what is below its limit and not below the one before. */
#define POSITIVE_LIMITS 775
#define BUCKETS (2 * POSITIVE_LIMITS + 1)

static double limits[BUCKETS];

static void compute_limits(void)
{
    double limit = 1e-12;

    for (int i = 1; i <= POSITIVE_LIMITS; i++) {
        limits[POSITIVE_LIMITS + i] = i < POSITIVE_LIMITS ? limit : DBL_MAX;
        limits[POSITIVE_LIMITS - i] = -limits[POSITIVE_LIMITS + i];
        limit *= 1.1;
    }
}

static size_t bucket_of(double value)
{
    size_t first = 0;

    for (size_t count = BUCKETS; count > 1; count -= count / 2)
        first += limits[first + count / 2 - 1] <= value ? count / 2 : 0;
    return first;
}

struct histogram {
    double min, max, count, sum, sum_of_squares;
    double buckets[BUCKETS];
};

static void write_double(struct wire_writer *writer, uint32_t number, double value)
{
    wire_write_varint(writer, number << 3 | WIRE_FIXED64);
    wire_write(writer, &value, sizeof value);
}

/* A run of empty buckets is written as one. */
static void write_buckets(struct wire_writer *writer, uint32_t number, const double *buckets,
                          const double *column)
{
    struct wire_writer packed = {0};

    for (size_t i = 0; i < BUCKETS; i++)
        if (i + 1 == BUCKETS || buckets[i] > 0 || buckets[i + 1] > 0)
            wire_write(&packed, &column[i], sizeof column[i]);
    wire_write_nested(writer, number, &packed);
}

static struct status *histogram_summary(struct kernel_call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct histogram histogram = {.min = DBL_MAX, .max = -DBL_MAX};
    struct wire_writer value = {0}, message = {0};

    TRY(kernel_check_rank(call, 0, 0, "tag"));
    pthread_once(&once, compute_limits);
    for (int64_t i = 0; i < call->inputs[1]->count; i++) {
        double x = tensor_real(call->inputs[1], i);

        if (!isfinite(x))
            return invalid_argument("%s in summary histogram for: %s",
                                    isnan(x) ? "Nan" : "Infinity", call->name);
        histogram.min = MIN(histogram.min, x);
        histogram.max = MAX(histogram.max, x);
        histogram.count++;
        histogram.sum += x;
        histogram.sum_of_squares += x * x;
        histogram.buckets[bucket_of(x)]++;
    }
    write_double(&message, HISTOGRAM_MIN, histogram.min);
    write_double(&message, HISTOGRAM_MAX, histogram.max);
    write_double(&message, HISTOGRAM_COUNT, histogram.count);
    write_double(&message, HISTOGRAM_SUM, histogram.sum);
    write_double(&message, HISTOGRAM_SUM_OF_SQUARES, histogram.sum_of_squares);
    write_buckets(&message, HISTOGRAM_LIMITS, histogram.buckets, limits);
    write_buckets(&message, HISTOGRAM_BUCKETS, histogram.buckets, histogram.buckets);
    wire_write_bytes_field(&value, VALUE_TAG, tensor_string(call->inputs[0], 0));
    wire_write_nested(&value, VALUE_HISTOGRAM, &message);
    return output_value(call, &value);
}

/* Unlike on the wire, a scalar has a shape, and strings are not in tensor_content. */
static void write_tensor(struct wire_writer *value, const struct tensor *tensor)
{
    struct wire_writer message = {0};

    if (tensor->dtype != DT_STRING && dtype_is_boxed(tensor->dtype)) {
        tensor_encode(value, VALUE_TENSOR, tensor);
        return;
    }
    wire_write_varint_field(&message, TENSOR_DTYPE, tensor->dtype);
    shape_encode(&message, TENSOR_SHAPE, &tensor->shape);
    if (tensor->dtype != DT_STRING)
        wire_write_bytes_field(&message, TENSOR_CONTENT,
                               (struct span){tensor->data, tensor_bytes(tensor)});
    for (int64_t i = 0; tensor->dtype == DT_STRING && i < tensor->count; i++)
        wire_write_bytes_field(&message, TENSOR_STRING, tensor_string(tensor, i));
    wire_write_nested(value, VALUE_TENSOR, &message);
}

static struct status *tensor_summary(struct kernel_call *call)
{
    struct wire_writer value = {0};

    wire_write_bytes_field(&value, VALUE_NODE_NAME, span_of(call->name));
    write_tensor(&value, call->inputs[0]);
    return output_value(call, &value);
}

static struct status *tensor_summary_v2(struct kernel_call *call)
{
    struct wire_writer value = {0};

    TRY(kernel_check_rank(call, 0, 0, "tag"));
    TRY(kernel_check_rank(call, 2, 0, "serialized_summary_metadata"));
    wire_write_bytes_field(&value, VALUE_TAG, tensor_string(call->inputs[0], 0));
    write_tensor(&value, call->inputs[1]);
    wire_write_bytes_field(&value, VALUE_METADATA, tensor_string(call->inputs[2], 0));
    return output_value(call, &value);
}

/* Appends a `struct span` for each tag that is not empty. Returns false if it is no summary. */
static bool collect_tags(struct span summary, struct buffer *tags)
{
    struct wire_field value, field;

    for (struct wire_reader values = wire_reader_of(summary); values.left;) {
        if (!wire_read_field(&values, &value))
            return false;
        while (wire_field_is(&value, SUMMARY_VALUE, WIRE_BYTES) && value.bytes.left) {
            if (!wire_read_field(&value.bytes, &field))
                return false;
            if (wire_field_is(&field, VALUE_TAG, WIRE_BYTES) && field.bytes.left)
                buffer_append(tags, &(struct span){field.bytes.current.data, field.bytes.left},
                              sizeof(struct span));
        }
    }
    return true;
}

/* Messages merge by being put end to end. */
static struct status *concatenate(const struct kernel_call *call, struct buffer *merged,
                                  struct buffer *tags)
{
    for (size_t input = 0; input < call->input_count; input++) {
        for (int64_t i = 0; i < call->inputs[input]->count; i++) {
            if (!collect_tags(tensor_string(call->inputs[input], i), tags))
                return invalid_argument("input %zu is not a summary", input);
            text_append_span(merged, tensor_string(call->inputs[input], i));
        }
    }

    struct span *sorted = (void *)tags->data;
    size_t count = tags->size / sizeof *sorted;
    if (count)
        qsort(sorted, count, sizeof *sorted, span_order);
    for (size_t i = 1; i < count; i++)
        if (span_equal(sorted[i - 1], sorted[i]))
            return invalid_argument("Duplicate tag %.*s found in summary inputs",
                                    SPAN_ARGS(sorted[i]));
    return buffer_status(tags);
}

static struct status *merge_summary(struct kernel_call *call)
{
    struct buffer merged = {0}, tags = {0};
    struct status *status = concatenate(call, &merged, &tags);

    if (!status)
        status = output_text(call, &merged);
    buffer_done(&merged);
    buffer_done(&tags);
    return status;
}

static const struct kernel kernels[] = {
    {"ScalarSummary", scalar_summary, .types = {{"T", DTYPES_REAL}}},
    {"HistogramSummary", histogram_summary, .types = {{"T", DTYPES_REAL}}},
    {"TensorSummary", tensor_summary},
    {"TensorSummaryV2", tensor_summary_v2},
    {"MergeSummary", merge_summary},
};

const struct kernel_family summary_kernels = KERNEL_FAMILY("Printing and summaries", kernels);
