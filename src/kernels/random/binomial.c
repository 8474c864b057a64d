/* Binomial numbers, for counts and probabilities that broadcast together. Every sample has its own
 * place in the generator's sequence, which is TensorFlow's, and is computed in double. */
#include "kernels/math/broadcast.h"
#include "kernels/math/cast.h"
#include "kernels/random/draws.h"
#include "kernels/random/sample.h"
#include "kernels/random/source.h"
#include "kernels/registry.h"

/* Below this mean, successes are counted one by one, and a sample is given fewer blocks. */
#define FEW_SUCCESSES 10
#define BLOCKS_FOR_FEW 42

struct sampling {
    struct philox philox;
    enum dtype precision;                  /* of the inputs */
    struct tensor *counts, *probabilities; /* as doubles, both of one shape */
    struct tensor *output;
};

/* The gaps between successes are geometric. */
static double sample_by_gaps(struct draws *draws, double n, double p)
{
    double trials = 0;

    for (int successes = 0;; successes++) {
        trials += ceil(log(draw_uniform(draws)) / log1p(-p));
        if (!(trials <= n))
            return successes;
    }
}

/* What Stirling's formula leaves out of log(k!). */
static double stirling_error(double k)
{
    double next = k + 1, square = next * next;
    int sign;

    if (k <= 9)
        return lgamma_r(next, &sign) - (0.5 * log(2 * M_PI) + (k + 0.5) * log(next) - next);
    return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / square) / square) / next;
}

/* The logarithm of how likely k is beside the mode. */
static double log_odds_to_mode(double n, double p, double k)
{
    double mode = floor((n + 1) * p), odds = p / (1 - p);

    return (mode + 0.5) * log((mode + 1) / (odds * (n - mode + 1))) +
           (n + 1) * log((n - mode + 1) / (n - k + 1)) +
           (k + 0.5) * log(odds * (n - k + 1) / (k + 1)) + stirling_error(mode) +
           stirling_error(n - mode) - stirling_error(k) - stirling_error(n - k);
}

/* Hormann's transformed rejection with squeeze (1993), with that paper's names. The squeeze
 * accepts often whatever n is, even infinity. */
static double sample_by_rejection(struct draws *draws, double n, double p)
{
    double spread = sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * spread;
    double a = -0.0873 + 0.0248 * b + 0.01 * p, alpha = (2.83 + 5.1 / b) * spread;

    for (;;) {
        double u = draw_uniform(draws) - 0.5, v = draw_uniform(draws), us = 0.5 - fabs(u);
        double k = floor((2 * a / us + b) * u + (n * p + 0.5));

        if (us >= 0.07 && v <= 0.92 - 4.2 / b)
            return k;
        if (k >= 0 && k <= n && log(v * alpha / (a / (us * us) + b)) <= log_odds_to_mode(n, p, k))
            return k;
    }
}

static double rounded_to(enum dtype precision, double value)
{
    if (precision == DT_HALF)
        return f16_load(f16_store((float)value));
    return precision == DT_FLOAT ? (float)value : value;
}

static double sample_binomial(const struct sampling *job, uint64_t place, double n, double p)
{
    struct draws draws = {.philox = job->philox};

    if (n <= 0 || p <= 0)
        return 0;
    if (p >= 1)
        return n;
    if (isnan(n) || isnan(p))
        return NAN;

    double rarer = MIN(p, 1 - p);
    bool few = rounded_to(job->precision, n * rarer) < FEW_SUCCESSES;

    philox_skip(&draws.philox, place * (few ? BLOCKS_FOR_FEW : BLOCKS_PER_NUMBER));
    double k = (few ? sample_by_gaps : sample_by_rejection)(&draws, n, rarer);
    return p > 0.5 ? n - k : k;
}

static void sample_range(void *context, int64_t begin, int64_t end)
{
    const struct sampling *job = context;
    const double *counts = job->counts->data, *probabilities = job->probabilities->data;
    int64_t kinds = job->counts->count, samples_each = job->output->count / kinds;

    for (int64_t i = begin; i < end; i++) {
        int64_t kind = i / samples_each;

        store_sample(job->output, i % samples_each * kinds + kind,
                     sample_binomial(job, i, counts[kind], probabilities[kind]));
    }
}

static struct status *run_binomial(struct kernel_call *call)
{
    const struct source *source = call->kernel->detail;
    size_t shape_input = source->kind == FROM_SEED ? 0 : 2;
    struct tensor *counts = call->inputs[call->input_count - 2];
    struct tensor *probabilities = call->inputs[call->input_count - 1];
    struct sampling job = {.precision = counts->dtype};
    struct shape shape, tail = counts->shape;

    if (!broadcast_with(&tail, &probabilities->shape))
        return invalid_argument("counts and probs must have compatible batch dimensions: %s vs. %s",
                                SHAPE_STRING(&counts->shape), SHAPE_STRING(&probabilities->shape));
    TRY(kernel_check_rank(call, shape_input, 1, "shape"));
    TRY(kernel_input_shape(call, shape_input, "shape", &shape));

    int leading = shape.rank - tail.rank;
    if (leading < 0 || memcmp(shape.dims + leading, tail.dims, tail.rank * sizeof *tail.dims) != 0)
        return invalid_argument("shape %s must end with the broadcasted shape %s",
                                SHAPE_STRING(&shape), SHAPE_STRING(&tail));
    TRY(kernel_output(call, 0, &shape, &job.output));

    /* How far TensorFlow moves a generator. */
    uint64_t kinds = shape_product(&shape, leading, shape.rank);
    uint64_t numbers = 50 * kinds * ((uint64_t)shape_product(&shape, 0, leading) + 3);

    TRY(source_reserve(call, *source, numbers * BLOCKS_PER_NUMBER, &job.philox));
    if (!job.output->count)
        return NULL;
    TRY(kernel_temporary(call, DT_DOUBLE, &tail, &job.counts));
    TRY(kernel_temporary(call, DT_DOUBLE, &tail, &job.probabilities));
    TRY(cast_into(call, counts, job.counts));
    TRY(cast_into(call, probabilities, job.probabilities));
    kernel_split(call, job.output->count, 1000, sample_range, &job);
    return NULL;
}

#define PARAMETERS (DT_BIT(DT_HALF) | DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE))

static const struct kernel kernels[] = {
    {"StatefulRandomBinomial", run_binomial, .detail = &(const struct source){FROM_VARIABLE, 0},
     .types = {{"T", PARAMETERS}, {"dtype", PARAMETERS | DTYPES_INDEX}}},
    {"StatelessRandomBinomial", run_binomial, .detail = &(const struct source){FROM_SEED, 1},
     .types = {{"T", PARAMETERS}, {"dtype", PARAMETERS | DTYPES_INDEX}}},
};

const struct kernel_family random_binomial_kernels = KERNEL_FAMILY("Random numbers", kernels);
