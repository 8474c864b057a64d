/* Gamma and Poisson numbers: a tensor of parameters, and several samples for each. Every sample has
 * its own place in the generator's sequence, and is computed in double. */
#include "kernels/random/draws.h"
#include "kernels/random/sample.h"
#include "kernels/random/source.h"
#include "kernels/registry.h"

struct parametric_op {
    double (*sample)(struct draws *draws, double parameter);
    struct source source;
};

struct sampling {
    const struct parametric_op *op;
    struct philox philox;
    const struct tensor *parameters;
    struct tensor *output;
};

/* Marsaglia and Tsang (2000). A shape below 1 is raised by 1 and made up for at the end. */
static double sample_gamma(struct draws *draws, double alpha)
{
    double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3), c = 1.0 / 3 / sqrt(d);

    if (alpha == 1)
        return -log1p(-draw_uniform(draws));
    if (!(d > 0) || isinf(d)) /* no candidate need ever be accepted */
        return d > 0 ? d : NAN;
    for (;;) {
        double x = draw_normal(draws), root = 1 + c * x, v = root * root * root;

        if (root <= 0)
            continue;

        double u = draw_uniform(draws);
        if (u < 1 - 0.0331 * (x * x) * (x * x) || log(u) < 0.5 * x * x + d * (1 - v + log(v)))
            return alpha < 1 ? d * v * pow(draw_uniform(draws), 1 / alpha) : d * v;
    }
}

/* Knuth: counts the arrivals within one unit of time. */
static double sample_rare_events(struct draws *draws, double rate)
{
    double product = draw_uniform(draws), threshold = exp(-rate);
    int count = 0;

    for (; product > threshold; count++)
        product *= draw_uniform(draws);
    return count;
}

/* Hormann's transformed rejection (1993), with that paper's names. */
static double sample_poisson(struct draws *draws, double rate)
{
    if (rate < 10)
        return sample_rare_events(draws, rate);
    if (!isfinite(rate))
        return rate;

    double b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;
    double inverse_alpha = 1.1239 + 1.1328 / (b - 3.4);
    for (;;) {
        double u = draw_uniform(draws) - 0.5, v = draw_uniform(draws), us = 0.5 - fabs(u);
        double k = floor((2 * a / us + b) * u + rate + 0.43);
        int sign;

        if (us >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2))
            return k;
        if (k < 0 || (us < 0.013 && v > us))
            continue;
        if (log(v * inverse_alpha / (a / (us * us) + b)) <=
            -rate + k * log(rate) - lgamma_r(k + 1, &sign))
            return k;
    }
}

static void sample_range(void *context, int64_t begin, int64_t end)
{
    const struct sampling *job = context;
    int64_t kinds = job->parameters->count, samples_each = job->output->count / kinds;

    for (int64_t i = begin; i < end; i++) {
        struct draws draws = {.philox = job->philox};
        int64_t kind = i / samples_each;

        philox_skip(&draws.philox, i * BLOCKS_PER_NUMBER);
        store_sample(job->output, i % samples_each * kinds + kind,
                     job->op->sample(&draws, tensor_real(job->parameters, kind)));
    }
}

/* The seeded ops are given the shape of the samples for one parameter, the others that of all. */
static struct status *output_shape(const struct kernel_call *call, const struct sampling *job,
                                   struct shape *shape)
{
    const struct shape *tail = &job->parameters->shape;

    TRY(kernel_check_rank(call, 0, 1, "shape"));
    TRY(kernel_input_shape(call, 0, "shape", shape));
    if (job->op->source.kind == FROM_ATTRIBUTES)
        return shape_append_range(shape, tail, 0, tail->rank);
    if (shape->rank < tail->rank || memcmp(shape->dims + shape->rank - tail->rank, tail->dims,
                                           tail->rank * sizeof tail->dims[0]) != 0)
        return invalid_argument("shape %s must end with the parameters' shape %s",
                                SHAPE_STRING(shape), SHAPE_STRING(tail));
    return NULL;
}

static struct status *run_parametric(struct kernel_call *call)
{
    struct sampling job = {call->kernel->detail, .parameters = call->inputs[call->input_count - 1]};
    struct shape shape;

    TRY(output_shape(call, &job, &shape));
    TRY(kernel_output(call, 0, &shape, &job.output));
    TRY(source_reserve(call, job.op->source, job.output->count * BLOCKS_PER_NUMBER, &job.philox));
    if (job.output->count)
        kernel_split(call, job.output->count, 1000, sample_range, &job);
    return NULL;
}

#define COUNTS (DTYPES_FLOATING | DTYPES_INDEX)
#define SAMPLES(sample, ...)                                                                       \
    run_parametric, .detail = &(const struct parametric_op)                                        \
    {                                                                                              \
        sample,                                                                                    \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static const struct kernel kernels[] = {
    {"RandomGamma", SAMPLES(sample_gamma, FROM_ATTRIBUTES), SEEDED_KERNEL,
     .types = {{"T", DTYPES_FLOATING}}},
    {"StatelessRandomGammaV2", SAMPLES(sample_gamma, FROM_SEED, 1),
     .types = {{"dtype", DTYPES_FLOATING}}},
    {"StatelessRandomGammaV3", SAMPLES(sample_gamma, FROM_KEY_AND_COUNTER, 1),
     .types = {{"dtype", DTYPES_FLOATING}}},
    {"RandomPoisson", SAMPLES(sample_poisson, FROM_ATTRIBUTES), SEEDED_KERNEL,
     .types = {{"dtype", DTYPES_FLOATING}}},
    {"RandomPoissonV2", SAMPLES(sample_poisson, FROM_ATTRIBUTES), SEEDED_KERNEL,
     .types = {{"R", COUNTS}, {"dtype", COUNTS}}},
    {"StatelessRandomPoisson", SAMPLES(sample_poisson, FROM_SEED, 1),
     .types = {{"Rtype", COUNTS}, {"dtype", COUNTS}}},
};

const struct kernel_family random_parametric_kernels = KERNEL_FAMILY("Random numbers", kernels);
