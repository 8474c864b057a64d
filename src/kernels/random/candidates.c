/* Candidate samplers: the classes that a sampled loss sets against the true ones, and how often
 * each of those is expected among them. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/map.h"
#include "kernels/random/classes.h"
#include "kernels/random/source.h"
#include "kernels/registry.h"

#define WORDS_PER_CANDIDATE 2048

/* Distinct classes can be too rare ever to be found. */
#define SPARE_TRIES (INT64_C(1) << 24)

struct sampler {
    struct seeded_state seeded; /* first, where source_reserve looks */
    int64_t true_count, sampled_count;
    bool unique;
    pthread_mutex_t lock; /* over classes that learn */
    struct classes classes;
};

struct sample {
    struct tensor *candidates, *true_counts, *sampled_counts;
    int64_t *truths;
    int64_t tries;
    struct map_entry *entries; /* one for each candidate */
    struct word_stream stream;
};

static struct status *prepare_sampler(struct kernel_setup *setup)
{
    const struct distribution *distribution = setup->kernel->detail;
    struct sampler *sampler = setup->state;

    sampler->true_count = kernel_attr_int(setup, "num_true");
    sampler->sampled_count = kernel_attr_int(setup, "num_sampled");
    sampler->unique = kernel_attr_bool(setup, "unique");
    sampler->classes.range =
        distribution ? kernel_attr_int(setup, "range_max") : sampler->sampled_count;
    pthread_mutex_init(&sampler->lock, NULL);
    if (sampler->classes.range < 1 ||
        (sampler->unique && sampler->sampled_count > sampler->classes.range))
        return invalid_argument("range_max is too small for num_sampled distinct classes");
    if (distribution && distribution->prepare)
        TRY(distribution->prepare(setup, &sampler->classes));
    return source_prepare(setup);
}

static struct status *check_true_classes(const struct kernel_call *call, int64_t true_count)
{
    const struct shape *shape = &call->inputs[0]->shape;

    if (shape->rank != 2 || shape->dims[1] != true_count)
        return invalid_argument("true_classes must be a matrix of num_true columns, not %s",
                                SHAPE_STRING(shape));
    return NULL;
}

static struct status *start_sample(struct kernel_call *call, struct sample *sample)
{
    const struct sampler *sampler = call->state;

    TRY(check_true_classes(call, sampler->true_count));
    TRY(kernel_output(call, 0, SHAPE_OF(sampler->sampled_count), &sample->candidates));
    TRY(kernel_output(call, 1, &call->inputs[0]->shape, &sample->true_counts));
    return kernel_output(call, 2, SHAPE_OF(sampler->sampled_count), &sample->sampled_counts);
}

static struct status *run_all(struct kernel_call *call)
{
    struct sample sample;

    TRY(start_sample(call, &sample));
    for (int64_t i = 0; i < sample.candidates->count; i++)
        ((int64_t *)sample.candidates->data)[i] = i;
    elements_fill(DT_FLOAT, sample.true_counts->data, &(float){1}, sample.true_counts->count);
    elements_fill(DT_FLOAT, sample.sampled_counts->data, &(float){1}, sample.candidates->count);
    return NULL;
}

static struct status *draw_candidates(struct kernel_call *call, struct sample *sample,
                                      struct map *drawn)
{
    const struct distribution *distribution = call->kernel->detail;
    const struct sampler *sampler = call->state;
    int64_t *candidates = sample->candidates->data;

    for (int64_t i = 0; i < sampler->sampled_count; sample->tries++) {
        TRY(object_ref(cancellation_reason(call->cancellation)));
        if (sample->tries > SPARE_TRIES + WORDS_PER_CANDIDATE * i)
            return invalid_argument("%" PRId64 " tries gave only %" PRId64 " distinct classes",
                                    sample->tries, i);
        candidates[i] = distribution->draw(&sampler->classes, &sample->stream);
        if (map_find(drawn, &candidates[i], sizeof *candidates))
            continue;
        if (sampler->unique)
            TRY(map_insert(drawn, &sample->entries[i], &candidates[i], sizeof *candidates));
        i++;
    }
    return NULL;
}

/* Where repeats were thrown away, a class counts once if any of the tries gave it. */
static void expect(const struct kernel_call *call, const struct sample *sample,
                   const int64_t *classes, struct tensor *counts)
{
    const struct distribution *distribution = call->kernel->detail;
    const struct sampler *sampler = call->state;
    float tries = (float)sample->tries;

    for (int64_t i = 0; i < counts->count; i++) {
        float chance = distribution->probability(&sampler->classes, classes[i]);

        ((float *)counts->data)[i] = sample->tries == sampler->sampled_count
                                         ? chance * tries
                                         : -expm1f(tries * log1pf(-chance));
    }
}

static struct status *fill_sample(struct kernel_call *call, struct sample *sample)
{
    const struct distribution *distribution = call->kernel->detail;
    struct sampler *sampler = call->state;
    struct map drawn = {0};
    struct status *status = draw_candidates(call, sample, &drawn);

    map_clear(&drawn);
    TRY(status);
    expect(call, sample, sample->truths, sample->true_counts);
    expect(call, sample, sample->candidates->data, sample->sampled_counts);
    for (int64_t i = 0; distribution->learn && i < sample->true_counts->count; i++)
        distribution->learn(&sampler->classes, sample->truths[i]);
    return NULL;
}

static struct status *run_sampler(struct kernel_call *call)
{
    const struct distribution *distribution = call->kernel->detail;
    struct sampler *sampler = call->state;
    struct sample sample = {0};

    TRY(start_sample(call, &sample));
    TRY(kernel_input_indices(call, 0, "true_classes", sampler->classes.range, &sample.truths));
    TRY(kernel_scratch(call, sampler->unique ? sampler->sampled_count : 0, sizeof *sample.entries,
                       &sample.entries));
    TRY(source_reserve(call, (struct source){FROM_ATTRIBUTES},
                       sampler->sampled_count * (WORDS_PER_CANDIDATE / PHILOX_WORDS),
                       &sample.stream.philox));
    if (!distribution->learn)
        return fill_sample(call, &sample);
    pthread_mutex_lock(&sampler->lock);
    struct status *status = fill_sample(call, &sample);
    pthread_mutex_unlock(&sampler->lock);
    return status;
}

static struct status *prepare_hits(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "num_true");
    return NULL;
}

/* Replaces each true class with the last position that it has among the candidates, or -1. */
static struct status *locate_classes(struct kernel_call *call, int64_t *truths)
{
    struct status *status = NULL;
    struct map_entry *entries;
    struct map index = {0};
    int64_t *candidates;

    TRY(kernel_input_integers(call, 1, "sampled_candidates", &candidates));
    TRY(kernel_scratch(call, call->inputs[1]->count, sizeof *entries, &entries));
    for (int64_t i = call->inputs[1]->count - 1; i >= 0 && !status; i--)
        if (!map_find(&index, &candidates[i], sizeof *candidates))
            status = map_insert(&index, &entries[i], &candidates[i], sizeof *candidates);
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        const struct map_entry *found = map_find(&index, &truths[i], sizeof *truths);

        truths[i] = found ? found - entries : -1;
    }
    map_clear(&index);
    return status;
}

static struct status *run_accidental_hits(struct kernel_call *call)
{
    const int64_t true_count = *(const int64_t *)call->state;
    int64_t *positions, *rows, hits = 0;
    struct tensor *weights;

    TRY(check_true_classes(call, true_count));
    TRY(kernel_check_rank(call, 1, 1, "sampled_candidates"));
    TRY(kernel_input_integers(call, 0, "true_classes", &positions));
    TRY(kernel_scratch(call, call->inputs[0]->count, sizeof *rows, &rows));
    TRY(locate_classes(call, positions));
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        if (positions[i] >= 0) {
            rows[hits] = i / true_count;
            positions[hits++] = positions[i];
        }
    }
    TRY(kernel_output(call, 2, SHAPE_OF(hits), &weights));
    elements_fill(DT_FLOAT, weights->data, &(float){-FLT_MAX}, hits);
    TRY(kernel_output_integers(call, 0, SHAPE_OF(hits), rows));
    return kernel_output_integers(call, 1, SHAPE_OF(hits), positions);
}

#define SAMPLER(op, distribution)                                                                  \
    {                                                                                              \
        op, run_sampler, prepare_sampler, sizeof(struct sampler), &(distribution), KERNEL_SHARED   \
    }

static const struct kernel kernels[] = {
    SAMPLER("UniformCandidateSampler", uniform_classes),
    SAMPLER("LogUniformCandidateSampler", log_uniform_classes),
    SAMPLER("FixedUnigramCandidateSampler", fixed_classes),
    SAMPLER("LearnedUnigramCandidateSampler", learned_classes),
    SAMPLER("ThreadUnsafeUnigramCandidateSampler", learned_classes),
    {"AllCandidateSampler", run_all, prepare_sampler, sizeof(struct sampler)},
    {"ComputeAccidentalHits", run_accidental_hits, prepare_hits, sizeof(int64_t)},
};

const struct kernel_family candidate_kernels = KERNEL_FAMILY("Candidate sampling", kernels);
