/* Normal numbers between any two bounds, by rejection (Robert, 1995).
 *
 * All samples of a call draw on one sequence. That is what TensorFlow does on one thread; on
 * several its numbers depend on how many. The 16-bit floats are drawn as floats. */
#include <inttypes.h>

#include "kernels/random/normal.h"
#include "kernels/random/sample.h"
#include "kernels/random/source.h"
#include "kernels/registry.h"

#define MOST_REJECTIONS 1000
#define SHARED_BATCH_SIZE 100 /* when all samples have the same parameters */
#define WIDE_ENOUGH 1.3       /* standard deviations on one side, for plain normal proposals */

enum parameter {
    MEAN,
    DEVIATION,
    LOWEST,
    HIGHEST,
    PARAMETER_COUNT
};

struct sampler {
    struct philox philox;
    int per_block;
    double low, high; /* in standard deviations */
};

/* Stores some candidates, NaN for each that was rejected, and returns how many. */
typedef int propose_fn(struct sampler *sampler, double candidates[PHILOX_WORDS]);

static void draw_uniforms(struct sampler *sampler, double *uniforms)
{
    uint32_t words[PHILOX_WORDS];

    philox_next(&sampler->philox, words);
    for (int i = 0; i < sampler->per_block; i++)
        uniforms[i] = sampler->per_block == 2 ? unit_double(words[2 * i], words[2 * i + 1])
                                              : unit_float(words[i]);
}

static int propose_normal(struct sampler *sampler, double candidates[PHILOX_WORDS])
{
    uint32_t words[PHILOX_WORDS];
    float pair[2];

    philox_next(&sampler->philox, words);
    if (sampler->per_block == 2)
        normal_doubles(words, candidates);
    for (int i = 0; sampler->per_block == 4 && i < 4; i += 2) {
        normal_floats(words + i, pair);
        candidates[i] = pair[0];
        candidates[i + 1] = pair[1];
    }
    for (int i = 0; i < sampler->per_block; i++)
        if (candidates[i] < sampler->low || candidates[i] > sampler->high)
            candidates[i] = NAN;
    return sampler->per_block;
}

static int propose_uniform(struct sampler *sampler, double candidates[PHILOX_WORDS])
{
    double peak = MAX(sampler->low, 0), chances[PHILOX_WORDS] = {0};

    draw_uniforms(sampler, candidates);
    draw_uniforms(sampler, chances);
    for (int i = 0; i < sampler->per_block; i++) {
        double z = candidates[i] * (sampler->high - sampler->low) + sampler->low;

        candidates[i] = chances[i] <= exp((peak * peak - z * z) / 2) ? z : NAN;
    }
    return sampler->per_block;
}

static int propose_exponential(struct sampler *sampler, double candidates[PHILOX_WORDS])
{
    double rate = (sampler->low + hypot(sampler->low, 2)) / 2, uniforms[PHILOX_WORDS] = {0};

    draw_uniforms(sampler, uniforms);
    for (int i = 0; i < sampler->per_block / 2; i++) {
        double z = sampler->low - log(uniforms[2 * i]) / rate;
        bool accepted =
            z < sampler->high && uniforms[2 * i + 1] <= exp(-(z - rate) * (z - rate) / 2);

        candidates[i] = accepted ? z : NAN;
    }
    return sampler->per_block / 2;
}

static propose_fn *best_proposal(double low, double high)
{
    double root = hypot(low, 2);

    if ((low < -WIDE_ENOUGH && high >= 0) || (high > WIDE_ENOUGH && low <= 0))
        return propose_normal;
    if (high - low < 2 * exp(0.5 + low * (low - root) / 4) / (low + root))
        return propose_uniform;
    return propose_exponential;
}

static struct status *sample_batch(struct sampler *sampler, const double *given,
                                   struct tensor *output, int64_t next, int64_t end)
{
    double mean = given[MEAN], lowest = given[LOWEST], highest = given[HIGHEST];
    /* Mirrored if need be, so that the lower bound is the finite or the nearer one. */
    bool mirrored = lowest == -INFINITY || highest < mean;
    double scale = mirrored ? -given[DEVIATION] : given[DEVIATION], candidates[PHILOX_WORDS] = {0};

    if (!(given[DEVIATION] > 0 && lowest < highest) || (isinf(lowest) && isinf(highest)))
        return invalid_argument("stddev must be positive, minval below maxval, and one finite");
    sampler->low = ((mirrored ? highest : lowest) - mean) / scale;
    sampler->high = ((mirrored ? lowest : highest) - mean) / scale;

    propose_fn *propose = best_proposal(sampler->low, sampler->high);
    for (int rejections = 0; next < end;) {
        int count = propose(sampler, candidates);

        for (int i = 0; i < count && next < end; i++) {
            rejections = isnan(candidates[i]) ? rejections + 1 : 0;
            if (!rejections)
                store_sample(output, next++,
                             fmin(fmax(candidates[i] * scale + mean, lowest), highest));
        }
        if (rejections > MOST_REJECTIONS)
            return status_new(STATUS_INTERNAL, "no sample fell between %g and %g", lowest, highest);
    }
    return NULL;
}

/* Each parameter is one number, or one for each row of the output. */
static struct status *count_batches(const struct kernel_call *call, const struct tensor *output,
                                    int64_t *batches, int64_t *batch_size)
{
    *batch_size = SHARED_BATCH_SIZE;
    *batches = DIVIDE_UP(output->count, SHARED_BATCH_SIZE);
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        const struct tensor *given = call->inputs[1 + i];

        if (given->shape.rank > 1 || (given->count != 1 && given->count != output->shape.dims[0]))
            return invalid_argument("a parameter has shape %s, but needs 1 or %" PRId64 " elements",
                                    SHAPE_STRING(&given->shape), output->shape.dims[0]);
        if (given->count != 1) {
            *batches = given->count;
            *batch_size = shape_product(&output->shape, 1, output->shape.rank);
        }
    }
    return NULL;
}

static struct status *run_bounded_normal(struct kernel_call *call)
{
    struct sampler sampler = {.per_block = call->output_types[0] == DT_DOUBLE ? 2 : 4};
    int64_t batches, batch_size;
    struct tensor *output;
    struct shape shape;

    TRY(kernel_check_rank(call, 0, 1, "shape"));
    TRY(kernel_input_shape(call, 0, "shape", &shape));
    if (!shape.rank)
        return invalid_argument("shape must have at least one dimension");
    TRY(kernel_output(call, 0, &shape, &output));
    TRY(count_batches(call, output, &batches, &batch_size));
    TRY(source_reserve(call, (struct source){FROM_ATTRIBUTES},
                       batches * 2 * MOST_REJECTIONS * (batch_size + 3) / 4, &sampler.philox));
    for (int64_t batch = 0; batch < batches; batch++) {
        double given[PARAMETER_COUNT];

        for (int i = 0; i < PARAMETER_COUNT; i++)
            given[i] =
                tensor_real(call->inputs[1 + i], call->inputs[1 + i]->count == 1 ? 0 : batch);
        TRY(sample_batch(&sampler, given, output, batch * batch_size,
                         MIN((batch + 1) * batch_size, output->count)));
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"ParameterizedTruncatedNormal", run_bounded_normal, SEEDED_KERNEL,
     .types = {{"dtype", DTYPES_FLOATING}}},
};

const struct kernel_family random_bounded_kernels = KERNEL_FAMILY("Random numbers", kernels);
