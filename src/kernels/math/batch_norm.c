/* Batch normalisation and its gradient. Both are a sum for each channel followed by an affine map
 * of each element. The first two reserve spaces hold the mean and the variance that were used. */
#include <inttypes.h>
#include <math.h>

#include "kernels/math/cast.h"
#include "kernels/registry.h"

#define DEFAULT_LEAK 0.2F

struct settings {
    float epsilon, average_factor;
    float leak; /* the slope below zero, if `rectifies` */
    bool is_training, channels_first, rectifies;
};

struct channel {
    double center;        /* is taken from x */
    double other_center;  /* and this from `other`, in the sums */
    double sum, products; /* of `other`, and of `other` times x */
    float x_weight, other_weight, bias;
};

/* Tensors are seen as [outer, channel_count, inner]. */
struct batch {
    const struct settings *settings;
    int64_t outer, channel_count, inner;
    struct channel *channels;
    const float *x, *other; /* for the map, either may be NULL */
    float *out;
};

static void sum_channels(void *context, int64_t begin, int64_t end)
{
    const struct batch b = *(const struct batch *)context;

    for (int64_t row = 0; row < b.outer; row++) {
        for (int64_t c = begin; c < end; c++) {
            struct channel *channel = &b.channels[c];
            int64_t first = (row * b.channel_count + c) * b.inner;

            for (int64_t i = first; i < first + b.inner; i++) {
                double other = b.other[i] - channel->other_center;

                channel->sum += other;
                channel->products += other * (b.x[i] - channel->center);
            }
        }
    }
}

static void map_rows(void *context, int64_t begin, int64_t end)
{
    const struct batch b = *(const struct batch *)context;
    const struct settings settings = *b.settings;

    for (int64_t row = begin, i = begin * b.channel_count * b.inner; row < end; row++) {
        for (int64_t c = 0; c < b.channel_count; c++) {
            const struct channel *channel = &b.channels[c];

            for (int64_t stop = i + b.inner; i < stop; i++) {
                float y = channel->bias;

                if (b.x)
                    y += (float)(b.x[i] - channel->center) * channel->x_weight;
                if (b.other)
                    y += b.other[i] * channel->other_weight;
                if (settings.rectifies && y < 0)
                    y = settings.leak == 0 ? 0 : y * settings.leak;
                b.out[i] = y;
            }
        }
    }
}

static double samples_of(const struct batch *batch)
{
    return (double)batch->outer * (double)batch->inner;
}

static void add_up(const struct kernel_call *call, struct batch *batch)
{
    kernel_split(call, batch->channel_count, 16 * batch->outer * batch->inner, sum_channels, batch);
}

static struct status *output_mapped(struct kernel_call *call, struct batch *batch)
{
    struct tensor *out;

    TRY(cast_output_begin(call, 0, DT_FLOAT, &call->inputs[0]->shape, &out));
    batch->out = out->data;
    if (out->count)
        kernel_split(call, batch->outer, 16 * batch->channel_count * batch->inner, map_rows, batch);
    return cast_output_end(call, 0, out);
}

static struct status *input_floats(struct kernel_call *call, size_t index, const float **floats)
{
    struct tensor *cast;

    TRY(cast_temporary(call, call->inputs[index], DT_FLOAT, &cast));
    *floats = cast->data;
    return NULL;
}

static struct status *input_channels(struct kernel_call *call, const struct batch *batch,
                                     size_t index, const char *what, const float **floats)
{
    const struct tensor *vector = call->inputs[index];

    if (vector->shape.rank != 1)
        return invalid_argument("%s must be 1-dimensional, not %s", what,
                                SHAPE_STRING(&vector->shape));
    if (vector->count != batch->channel_count)
        return invalid_argument("%s must have the same number of elements as x has channels, not "
                                "%" PRId64 " for %" PRId64,
                                what, vector->count, batch->channel_count);
    return input_floats(call, index, floats);
}

/* Reads x and the scale, which follows it. An empty batch has no rows. */
static struct status *open_batch(struct kernel_call *call, size_t index, struct batch *batch,
                                 const float **scale)
{
    const struct settings *settings = call->state;
    const struct shape *shape = &call->inputs[index]->shape;

    if (shape->rank != 4 && shape->rank != 5)
        return invalid_argument("input must be 4 or 5-dimensional, not %s", SHAPE_STRING(shape));

    int axis = settings->channels_first ? 1 : shape->rank - 1;
    *batch =
        (struct batch){settings, call->inputs[index]->count ? shape_product(shape, 0, axis) : 0,
                       shape->dims[axis], shape_product(shape, axis + 1, shape->rank)};
    TRY(input_channels(call, batch, index + 1, "scale", scale));
    TRY(kernel_scratch(call, batch->channel_count, sizeof *batch->channels, &batch->channels));
    for (int64_t c = 0; c < batch->channel_count; c++)
        batch->channels[c] = (struct channel){0};
    return input_floats(call, index, &batch->x);
}

/* Outputs 1 to `count` have an element for each channel. Any after them only hold a place. */
static struct status *output_channels(struct kernel_call *call, const struct batch *batch,
                                      size_t count, const struct shape *placeholder, float **floats)
{
    for (size_t i = 1; i < call->output_count; i++) {
        TRY(tensor_zeros(DT_FLOAT, i <= count ? SHAPE_OF(batch->channel_count) : placeholder,
                         &call->outputs[i]));
        if (i <= count)
            floats[i - 1] = call->outputs[i]->data;
    }
    return NULL;
}

/* One pass is enough, because sums about a channel's first element cancel little. */
static void measure(const struct kernel_call *call, struct batch batch, float *mean,
                    float *variance)
{
    for (int64_t c = 0; c < batch.channel_count && batch.outer; c++) {
        float first = batch.x[c * batch.inner];

        batch.channels[c].center = batch.channels[c].other_center = isfinite(first) ? first : 0;
    }
    batch.other = batch.x;
    add_up(call, &batch);
    for (int64_t c = 0; c < batch.channel_count; c++) {
        struct channel *channel = &batch.channels[c];
        double shift = channel->sum / samples_of(&batch);
        double spread = channel->products / samples_of(&batch) - shift * shift;

        mean[c] = (float)(channel->center + shift);
        variance[c] = spread < 0 ? 0 : (float)spread;
    }
}

static struct status *input_estimates(struct kernel_call *call, const struct batch *batch,
                                      const float **mean, const float **variance)
{
    const char *when =
        batch->settings->is_training ? "exponential_avg_factor != 1" : "is_training=false";

    if (batch->settings->is_training && batch->settings->average_factor == 1) {
        TRY(kernel_check_rank(call, 3, 1, "mean"));
        return kernel_check_rank(call, 4, 1, "variance");
    }
    TRY(status_prefix(input_channels(call, batch, 3, "mean", mean), "When %s, ", when));
    return status_prefix(input_channels(call, batch, 4, "variance", variance), "When %s, ", when);
}

static float moving_average(const float *old, int64_t c, float factor, double new)
{
    return (float)(old ? (1 - factor) * old[c] + factor * new : new);
}

static struct status *run_batch_norm(struct kernel_call *call)
{
    enum {
        NEW_MEAN,
        NEW_VARIANCE,
        MEAN,
        VARIANCE,
        STATISTICS
    };
    const struct settings *settings = call->state;
    const float *scale, *offset, *old_mean = NULL, *old_variance = NULL;
    float *out[STATISTICS] = {0};
    struct batch batch;

    TRY(open_batch(call, 0, &batch, &scale));
    TRY(input_channels(call, &batch, 2, "offset", &offset));
    TRY(input_estimates(call, &batch, &old_mean, &old_variance));
    if (call->input_count > 5) {
        if (!shape_equal(&call->inputs[5]->shape, &call->inputs[0]->shape))
            return invalid_argument("side_input shape must be equal to input shape");
        TRY(input_floats(call, 5, &batch.other));
    }
    TRY(output_channels(call, &batch, STATISTICS, SHAPE_SCALAR, out));

    double samples = samples_of(&batch), unbias = samples / MAX(samples - 1, 1.0);
    if (settings->is_training && batch.outer)
        measure(call, batch, out[MEAN], out[VARIANCE]);
    for (int64_t c = 0; c < batch.channel_count; c++) {
        if (!batch.outer) {
            out[NEW_MEAN][c] = out[NEW_VARIANCE][c] = NAN;
        } else if (settings->is_training) {
            out[NEW_MEAN][c] = moving_average(old_mean, c, settings->average_factor, out[MEAN][c]);
            out[NEW_VARIANCE][c] = moving_average(old_variance, c, settings->average_factor,
                                                  out[VARIANCE][c] * unbias);
        } else {
            out[NEW_MEAN][c] = out[MEAN][c] = old_mean[c];
            out[NEW_VARIANCE][c] = out[VARIANCE][c] = old_variance[c];
        }
        batch.channels[c] =
            (struct channel){.center = out[MEAN][c],
                             .x_weight = scale[c] / sqrtf(out[VARIANCE][c] + settings->epsilon),
                             .other_weight = 1,
                             .bias = offset[c]};
    }
    return output_mapped(call, &batch);
}

static struct status *run_gradient(struct kernel_call *call)
{
    enum {
        OF_SCALE,
        OF_OFFSET,
        GRADIENTS
    };
    const struct settings *settings = call->state;
    const float *scale, *mean, *variance;
    float *out[GRADIENTS] = {0};
    struct batch batch;

    TRY(open_batch(call, 1, &batch, &scale));
    if (!shape_equal(&call->inputs[0]->shape, &call->inputs[1]->shape))
        return invalid_argument("x and y_backprop must have same shape, not %s and %s",
                                SHAPE_STRING(&call->inputs[1]->shape),
                                SHAPE_STRING(&call->inputs[0]->shape));
    TRY(input_channels(call, &batch, 3, "reserve_space_1", &mean));
    TRY(input_channels(call, &batch, 4, "reserve_space_2", &variance));
    TRY(input_floats(call, 0, &batch.other));
    TRY(output_channels(call, &batch, GRADIENTS, SHAPE_OF(0), out));
    if (!batch.outer)
        return output_mapped(call, &batch);

    for (int64_t c = 0; c < batch.channel_count; c++)
        batch.channels[c].center = mean[c];
    add_up(call, &batch);
    for (int64_t c = 0; c < batch.channel_count; c++) {
        struct channel *channel = &batch.channels[c];
        double shrink = 1 / sqrt((double)variance[c] + settings->epsilon);
        double share = -scale[c] * shrink / samples_of(&batch);

        out[OF_SCALE][c] = (float)(channel->products * shrink);
        out[OF_OFFSET][c] = (float)channel->sum;
        channel->other_weight = (float)(scale[c] * shrink);
        channel->x_weight = (float)(share * channel->products * shrink * shrink);
        channel->bias = settings->is_training ? (float)(share * channel->sum) : 0;
    }
    /* Only in training do the mean and the variance depend on x. */
    if (!settings->is_training)
        batch.x = NULL;
    return output_mapped(call, &batch);
}

static struct status *prepare_activation(const struct kernel_setup *setup,
                                         struct settings *settings)
{
    struct span mode = kernel_attr_string(setup, "activation_mode");

    if (setup->input_count > 6)
        return invalid_argument("num_side_inputs allows at most one side input");
    settings->rectifies = !span_equal(mode, span_of("Identity"));
    if (span_equal(mode, span_of("LeakyRelu")))
        settings->leak = kernel_has_attr(setup, "leakyrelu_alpha")
                             ? kernel_attr_float(setup, "leakyrelu_alpha")
                             : DEFAULT_LEAK;
    else if (settings->rectifies && !span_equal(mode, span_of("Relu")))
        return invalid_argument("Unsupported activation mode: %.*s", SPAN_ARGS(mode));
    return NULL;
}

static struct status *prepare_gradient(struct kernel_setup *setup)
{
    struct settings *settings = setup->state;
    struct span format = kernel_attr_string(setup, "data_format");

    settings->epsilon = kernel_attr_float(setup, "epsilon");
    settings->is_training = kernel_attr_bool(setup, "is_training");
    settings->channels_first =
        span_equal(format, span_of("NCHW")) || span_equal(format, span_of("NCDHW"));
    if (!settings->channels_first && !span_equal(format, span_of("NHWC")) &&
        !span_equal(format, span_of("NDHWC")))
        return invalid_argument("Invalid data format: data_format is '%.*s'", SPAN_ARGS(format));
    return NULL;
}

static struct status *prepare_batch_norm(struct kernel_setup *setup)
{
    ((struct settings *)setup->state)->average_factor =
        kernel_attr_float(setup, "exponential_avg_factor");
    return prepare_gradient(setup);
}

static struct status *prepare_extended(struct kernel_setup *setup)
{
    TRY(prepare_activation(setup, setup->state));
    return prepare_batch_norm(setup);
}

#define ONLY_FLOAT sizeof(struct settings), .types = {{"T", DT_BIT(DT_FLOAT)}}
#define MIXED                                                                                      \
    sizeof(struct settings),                                                                       \
        .types = {{"T", DTYPES_FLOATING & ~DT_BIT(DT_DOUBLE)}, {"U", DT_BIT(DT_FLOAT)}}

static const struct kernel kernels[] = {
    {"FusedBatchNorm", run_batch_norm, prepare_batch_norm, ONLY_FLOAT},
    {"FusedBatchNormV2", run_batch_norm, prepare_batch_norm, MIXED},
    {"FusedBatchNormV3", run_batch_norm, prepare_batch_norm, MIXED},
    {"_FusedBatchNormEx", run_batch_norm, prepare_extended, MIXED},
    {"FusedBatchNormGrad", run_gradient, prepare_gradient, ONLY_FLOAT},
    {"FusedBatchNormGradV2", run_gradient, prepare_gradient, MIXED},
    {"FusedBatchNormGradV3", run_gradient, prepare_gradient, MIXED},
};

const struct kernel_family batch_norm_kernels = KERNEL_FAMILY("Normalisation", kernels);
