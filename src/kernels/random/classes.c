#include "kernels/random/classes.h"

#include <inttypes.h>
#include <math.h>

#include "exec/device.h"
#include "kernels/files/lines.h"
#include "kernels/strings/number.h"

static uint64_t stream_bits(struct word_stream *stream, uint64_t mask)
{
    uint32_t low = stream_word(stream);

    return mask == UINT32_MAX ? low : join_words(low, stream_word(stream));
}

/* In [0, count) without bias, from numbers up to `mask`: UINT32_MAX or UINT64_MAX. */
static int64_t draw_below(struct word_stream *stream, uint64_t count, uint64_t mask)
{
    uint64_t surplus = (mask % count + 1) % count, bits;

    do
        bits = stream_bits(stream, mask);
    while (bits < surplus);
    return (int64_t)(bits % count);
}

static int64_t draw_uniform(const struct classes *classes, struct word_stream *stream)
{
    return draw_below(stream, classes->range, UINT64_MAX);
}

static float uniform_probability(const struct classes *classes, UNUSED int64_t class)
{
    return (float)(1 / (double)classes->range);
}

const struct distribution uniform_classes = {NULL, draw_uniform, uniform_probability};

/* Zipf's law. Rounding can reach the end of the range, which then wraps. */
static int64_t draw_log_uniform(const struct classes *classes, struct word_stream *stream)
{
    uint64_t rank = (uint64_t)exp(stream_double(stream) * log1p((double)classes->range));

    return (int64_t)((rank - 1) % classes->range);
}

static float log_uniform_probability(const struct classes *classes, int64_t class)
{
    return (float)(log(((double)class + 2) / ((double)class + 1)) / log1p((double)classes->range));
}

const struct distribution log_uniform_classes = {NULL, draw_log_uniform, log_uniform_probability};

static struct status *check_table_size(const struct classes *classes)
{
    return classes->range < INT32_MAX ? NULL : invalid_argument("range_max must be below 2^31 - 1");
}

/* Walker's alias method: a class that is drawn uniformly is kept with the chance `share`, and
 * otherwise gives way to its alias. */
struct unigram {
    double share;
    float weight;
    int32_t alias;
};

/* Vose's construction. The classes under and over a full share are stacked from the two ends of
 * `stacks`. */
static void choose_aliases(struct unigram *unigrams, int32_t count, int32_t *stacks)
{
    int32_t under = 0, over = count;
    double sum = 0;

    for (int32_t i = 0; i < count; i++)
        sum += unigrams[i].weight;
    for (int32_t i = 0; i < count; i++) {
        unigrams[i].share = unigrams[i].weight * (float)count / sum;
        unigrams[i].alias = i;
        stacks[unigrams[i].share < 1 ? under++ : --over] = i;
    }
    while (under > 0 && over < count) {
        struct unigram *small = &unigrams[stacks[--under]], *large = &unigrams[stacks[over]];

        small->alias = stacks[over];
        large->share -= 1 - small->share;
        if (large->share < 1)
            stacks[under++] = stacks[over++];
    }
}

/* Each line of a file ends in a count, after a comma. */
static struct status *read_counts(struct kernel_setup *setup, struct arena *scratch,
                                  const float **counts, size_t *count)
{
    struct span path = kernel_attr_string(setup, "vocab_file");
    struct lines lines;
    float *parsed;

    *count = kernel_attr_floats(setup, "unigrams", counts);
    if (!path.size == !*count)
        return invalid_argument("give either vocab_file or unigrams");
    if (!path.size)
        return NULL;
    TRY(lines_read(setup->device->storage, path, scratch, &lines));
    ARENA_TRY(scratch, parsed, lines.count);
    for (size_t i = 0; i < lines.count; i++) {
        struct span field = lines.list[i];

        while (memchr(field.data, ',', field.size))
            span_take_until(&field, ',');
        if (lines.list[i].size)
            TRY(status_prefix(number_parse(field, DT_FLOAT, &parsed[(*count)++]),
                              "line %zu of %.*s: ", i + 1, SPAN_ARGS(path)));
    }
    *counts = parsed;
    return NULL;
}

/* Ids are dealt to the shards in turn. Reserved ones come first and have no weight; as in
 * TensorFlow, the others are numbered on from this shard's reserved ids alone. */
static struct status *weigh_classes(struct kernel_setup *setup, struct arena *scratch,
                                    struct classes *classes)
{
    int64_t reserved = MAX(0, kernel_attr_int(setup, "num_reserved_ids"));
    int64_t shards = kernel_attr_int(setup, "num_shards"), shard = kernel_attr_int(setup, "shard");
    float distortion = kernel_attr_float(setup, "distortion"), total = 0;
    const float *counts;
    int32_t *stacks;
    size_t count;

    TRY(read_counts(setup, scratch, &counts, &count));
    if (shard < 0 || shard >= shards || MAX(shards, reserved) > INT32_MAX)
        return invalid_argument("shard must be below num_shards, and both below 2^31");

    int64_t own_reserved = DIVIDE_UP(reserved - shard, shards);
    int64_t next = (shard + shards - own_reserved % shards) % shards;
    if (classes->range != own_reserved + DIVIDE_UP((int64_t)count - next, shards))
        return invalid_argument("range_max must be the number of ids in the shard");
    ARENA_TRY(setup->arena, classes->unigrams, classes->range);
    ARENA_TRY(scratch, stacks, classes->range);
    for (int64_t i = own_reserved; i < classes->range; i++, next += shards) {
        float weight = powf(counts[next], distortion);

        classes->unigrams[i].weight = weight;
        total += weight < 0 ? NAN : weight;
    }
    if (!isfinite(total) || total == 0)
        return invalid_argument("the weights must be finite, not negative and not all zero");
    classes->total = total;
    choose_aliases(classes->unigrams, (int32_t)classes->range, stacks);
    return NULL;
}

static struct status *prepare_fixed(struct kernel_setup *setup, struct classes *classes)
{
    struct arena *scratch;

    TRY(check_table_size(classes));
    TRY(arena_new(&scratch));

    struct status *status = weigh_classes(setup, scratch, classes);
    object_unref(scratch);
    return status;
}

static int64_t draw_fixed(const struct classes *classes, struct word_stream *stream)
{
    float chance = unit_float(stream_word(stream));
    int64_t class = draw_below(stream, classes->range, UINT32_MAX);

    return chance < (float)classes->unigrams[class].share ? class : classes->unigrams[class].alias;
}

static float fixed_probability(const struct classes *classes, int64_t class)
{
    if (class < 0 || class >= classes->range)
        return 0;
    return classes->unigrams[class].weight / (float)classes->total;
}

const struct distribution fixed_classes = {prepare_fixed, draw_fixed, fixed_probability};

/* A class weighs one more than the times it was seen. Those are a Fenwick tree: sightings[n] sums
 * the n & -n classes before class n. */
static int64_t weight_before(const struct classes *classes, int64_t class)
{
    int64_t weight = class;

    for (int64_t n = class; n; n -= n & -n)
        weight += classes->sightings[n];
    return weight;
}

static bool recount(void *context)
{
    struct classes *classes = context;

    classes->total = (double)weight_before(classes, classes->range);
    for (int64_t n = 0; n <= classes->range; n++)
        if (classes->sightings[n] < 0)
            return false;
    return classes->total <= INT32_MAX;
}

static struct status *prepare_learned(struct kernel_setup *setup, struct classes *classes)
{
    TRY(check_table_size(classes));
    ARENA_TRY(setup->arena, classes->sightings, classes->range + 1);
    classes->total = (double)classes->range;
    return kernel_remember(setup, (struct memory){"sightings", classes->sightings,
                                                  (classes->range + 1) * sizeof(int32_t), recount,
                                                  classes});
}

static int64_t draw_learned(const struct classes *classes, struct word_stream *stream)
{
    int64_t rest = draw_below(stream, (uint64_t)classes->total, UINT32_MAX), class = 0;

    for (int64_t width = INT64_C(1) << 30; width; width /= 2) {
        if (class + width <= classes->range && width + classes->sightings[class + width] <= rest) {
            class += width;
            rest -= width + classes->sightings[class];
        }
    }
    return class;
}

static float learned_probability(const struct classes *classes, int64_t class)
{
    return (float)(weight_before(classes, class + 1) - weight_before(classes, class)) /
           (float)classes->total;
}

static void learn(struct classes *classes, int64_t class)
{
    if (classes->total == INT32_MAX)
        return;
    classes->total++;
    for (int64_t n = class + 1; n <= classes->range; n += n & -n)
        classes->sightings[n]++;
}

const struct distribution learned_classes = {prepare_learned, draw_learned, learned_probability,
                                             learn};
