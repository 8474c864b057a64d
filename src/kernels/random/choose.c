/* Ops that choose at random among what they are given: an order of rows, or a class by its odds. */
#include <inttypes.h>
#include <math.h>

#include "kernels/random/sample.h"
#include "kernels/random/source.h"
#include "kernels/registry.h"

struct reordering {
    const struct tensor *input;
    struct tensor *output;
    int64_t *order, row_size;
};

static void copy_rows(void *context, int64_t begin, int64_t end)
{
    const struct reordering *job = context;

    for (int64_t row = begin; row < end; row++)
        elements_copy(job->input->dtype, tensor_element(job->output, row * job->row_size),
                      tensor_element(job->input, job->order[row] * job->row_size), job->row_size);
}

/* Fisher and Yates's shuffle, from the front. */
static void permute(int64_t *order, int64_t count, struct word_stream *stream)
{
    for (int64_t i = 0; i < count; i++)
        order[i] = i;
    for (int64_t i = 0; i < count - 1; i++) {
        int64_t other = i + stream_word(stream) % (count - i), chosen = order[other];

        order[other] = order[i];
        order[i] = chosen;
    }
}

static struct status *shuffle(struct kernel_call *call)
{
    const struct source *source = call->kernel->detail;
    struct reordering job = {.input = call->inputs[0]};
    int64_t rows = job.input->count > 1 ? job.input->shape.dims[0] : 1;
    struct word_stream stream = {0};

    TRY(source_reserve(call, *source, DIVIDE_UP(rows - 1, PHILOX_WORDS), &stream.philox));
    if (rows == 1) {
        kernel_forward(call, 0, job.input);
        return NULL;
    }
    TRY(kernel_scratch(call, rows, sizeof *job.order, &job.order));
    TRY(kernel_output(call, 0, &job.input->shape, &job.output));
    permute(job.order, rows, &stream);
    job.row_size = job.input->count / rows;
    kernel_split(call, rows, 64 + job.row_size * dtype_size(job.input->dtype), copy_rows, &job);
    return NULL;
}

struct sampling {
    const struct tensor *logits;
    struct tensor *output;
    double *cumulative; /* as large as the logits */
    int64_t classes, samples;
    struct philox philox;
};

/* The running sum of a row's odds, in which a logit that is not finite has none. */
static void accumulate_odds(const struct sampling *job, int64_t row, double *cumulative)
{
    double largest = -INFINITY, sum = 0;

    for (int64_t i = 0; i < job->classes; i++) {
        cumulative[i] = tensor_real(job->logits, row * job->classes + i);
        if (isfinite(cumulative[i]))
            largest = MAX(largest, cumulative[i]);
    }
    for (int64_t i = 0; i < job->classes; i++) {
        if (isfinite(cumulative[i]))
            sum += exp(cumulative[i] - largest);
        cumulative[i] = sum;
    }
}

static int64_t first_above(const double *ascending, int64_t count, double value)
{
    int64_t low = 0, high = count;

    while (low < high) {
        int64_t middle = low + (high - low) / 2;

        if (ascending[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Gives what TensorFlow does on one thread; on several, its samples depend on how many. */
static void sample_rows(void *context, int64_t begin, int64_t end)
{
    const struct sampling *job = context;
    struct word_stream stream = {.philox = job->philox};
    double *cumulative = job->cumulative + begin * job->classes;
    int64_t next = begin * job->samples;

    philox_skip(&stream.philox, next / 2);
    if (next % 2)
        stream_double(&stream);
    for (int64_t row = begin; row < end; row++) {
        accumulate_odds(job, row, cumulative);
        for (int64_t i = 0; i < job->samples; i++, next++) {
            double target = stream_double(&stream) * cumulative[job->classes - 1];

            store_sample(job->output, next, (double)first_above(cumulative, job->classes, target));
        }
    }
}

static struct status *multinomial(struct kernel_call *call)
{
    const struct source *source = call->kernel->detail;
    struct sampling job = {.logits = call->inputs[0]};

    TRY(kernel_check_rank(call, 0, 2, "logits"));
    TRY(kernel_check_rank(call, 1, 0, "num_samples"));
    TRY(kernel_input_integer(call, 1, "num_samples", &job.samples));

    int64_t rows = job.logits->shape.dims[0];
    job.classes = job.logits->shape.dims[1];
    if (job.classes < 1 || job.classes > INT32_MAX)
        return invalid_argument(
            "num_classes should be positive and below 2^31, but the logits have %" PRId64,
            job.classes);
    TRY(kernel_output(call, 0, SHAPE_OF(rows, job.samples), &job.output));

    uint64_t words_per_row = 2 * PHILOX_WORDS * DIVIDE_UP(job.samples, PHILOX_WORDS);
    TRY(source_reserve(call, *source, rows * words_per_row * BLOCKS_PER_NUMBER, &job.philox));
    if (!job.output->count)
        return NULL;
    TRY(kernel_scratch(call, job.logits->count, sizeof *job.cumulative, &job.cumulative));
    kernel_split(call, rows, 100 * (job.classes + job.samples), sample_rows, &job);
    return NULL;
}

#define SOURCE(...)                                                                                \
    .detail = &(const struct source)                                                               \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define LOGITS .types = {{"T", DTYPES_FLOATING}, {"output_dtype", DTYPES_INDEX}}

static const struct kernel kernels[] = {
    {"RandomShuffle", shuffle, SOURCE(FROM_ATTRIBUTES), SEEDED_KERNEL},
    {"StatelessShuffle", shuffle, SOURCE(FROM_KEY_AND_COUNTER, 1)},
    {"Multinomial", multinomial, SOURCE(FROM_ATTRIBUTES), SEEDED_KERNEL, LOGITS},
    {"StatelessMultinomial", multinomial, SOURCE(FROM_SEED, 2), LOGITS},
};

const struct kernel_family random_choice_kernels = KERNEL_FAMILY("Random numbers", kernels);
