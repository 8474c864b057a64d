/* Ops that fill a tensor of a given shape from one distribution.
 *
 * Numbers come in groups of as many as one block of words makes: four, or two of 64 bits. Each
 * group has its own place in the generator's sequence, so how threads share them changes nothing.
 */
#include <inttypes.h>

#include "kernels/random/normal.h"
#include "kernels/random/source.h"
#include "kernels/registry.h"

#define TRUNCATION 2 /* standard deviations */
#define GROUPS_PER_BATCH 64

enum distribution {
    UNIFORM,
    NORMAL,
    TRUNCATED_NORMAL,
    BOUNDED_INTEGER, /* the last two inputs are the bounds */
    ANY_INTEGER,
};

struct fill_op {
    enum distribution distribution;
    struct source source;
    size_t shape_input;
};

struct fill {
    enum distribution distribution;
    struct philox philox;
    struct tensor *output;
    int64_t group_size;
    uint64_t lowest, range;
};

/* The 16-bit floats are drawn as floats, and rounded when they are stored. */
union group {
    uint32_t words[4];
    float floats[4];
    uint64_t longs[2];
    double doubles[2];
};

static void draw_uniform(const struct fill *fill, const uint32_t *words, union group *group)
{
    enum dtype dtype = fill->output->dtype;
    /* A narrow float's fraction is the word's lowest bits, so it never rounds up to 1. */
    int shift = dtype == DT_HALF ? 23 - 10 : dtype == DT_BFLOAT16 ? 23 - 7 : 0;

    if (dtype == DT_DOUBLE)
        for (int i = 0; i < 2; i++)
            group->doubles[i] = unit_double(words[2 * i], words[2 * i + 1]);
    else
        for (int i = 0; i < 4; i++)
            group->floats[i] = unit_float(words[i] << shift);
}

static void draw_normal(const struct fill *fill, const uint32_t *words, union group *group)
{
    if (fill->group_size == 2) {
        normal_doubles(words, group->doubles);
    } else {
        normal_floats(words, group->floats);
        normal_floats(words + 2, group->floats + 2);
    }
}

static void draw_truncated(const struct fill *fill, struct philox philox, union group *group)
{
    uint32_t words[PHILOX_WORDS];
    union group candidates;
    int kept = 0;

    while (kept < fill->group_size) {
        philox_next(&philox, words);
        draw_normal(fill, words, &candidates);
        for (int i = 0; i < fill->group_size && kept < fill->group_size; i++) {
            if (fill->group_size == 2 && fabs(candidates.doubles[i]) < TRUNCATION)
                group->doubles[kept++] = candidates.doubles[i];
            if (fill->group_size == 4 && fabsf(candidates.floats[i]) < TRUNCATION)
                group->floats[kept++] = candidates.floats[i];
        }
    }
}

static void draw_integers(const struct fill *fill, const uint32_t *words, union group *group)
{
    bool bounded = fill->distribution == BOUNDED_INTEGER;

    for (int i = 0; fill->group_size == 2 && i < 2; i++) {
        uint64_t bits = join_words(words[2 * i], words[2 * i + 1]);

        group->longs[i] = bounded ? fill->lowest + bits % fill->range : bits;
    }
    for (int i = 0; fill->group_size == 4 && i < 4; i++)
        group->words[i] = bounded ? fill->lowest + words[i] % (uint32_t)fill->range : words[i];
}

static void draw_group(const struct fill *fill, int64_t index, union group *group)
{
    struct philox philox = fill->philox;
    uint32_t words[PHILOX_WORDS];

    if (fill->distribution == TRUNCATED_NORMAL) {
        philox_skip(&philox, index * fill->group_size * (BLOCKS_PER_NUMBER / PHILOX_WORDS));
        draw_truncated(fill, philox, group);
        return;
    }
    philox_skip(&philox, index);
    philox_next(&philox, words);
    if (fill->distribution == UNIFORM)
        draw_uniform(fill, words, group);
    else if (fill->distribution == NORMAL)
        draw_normal(fill, words, group);
    else
        draw_integers(fill, words, group);
}

static void store_groups(enum dtype dtype, void *to, const union group *groups, int64_t count)
{
    uint16_t *narrow = to;

    if (dtype_size(dtype) > sizeof *narrow) {
        memcpy(to, groups, (size_t)count * dtype_size(dtype));
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        float value = groups[i / 4].floats[i % 4];

        narrow[i] = dtype == DT_HALF ? f16_store(value) : bf16_store(value);
    }
}

static void fill_groups(void *context, int64_t begin, int64_t end)
{
    const struct fill *fill = context;
    const struct tensor *output = fill->output;
    union group batch[GROUPS_PER_BATCH] = {0};

    for (; begin < end; begin += GROUPS_PER_BATCH) {
        int64_t groups = MIN(end - begin, GROUPS_PER_BATCH), first = begin * fill->group_size;

        for (int64_t i = 0; i < groups; i++)
            draw_group(fill, begin + i, &batch[i]);
        store_groups(output->dtype, tensor_element(output, first), batch,
                     MIN(groups * fill->group_size, output->count - first));
    }
}

static struct status *read_bounds(const struct kernel_call *call, struct fill *fill)
{
    size_t last = call->input_count - 1;

    TRY(kernel_check_rank(call, last - 1, 0, "minval"));
    TRY(kernel_check_rank(call, last, 0, "maxval"));

    int64_t lowest = tensor_integer(call->inputs[last - 1], 0);
    int64_t limit = tensor_integer(call->inputs[last], 0);
    if (lowest >= limit && fill->output->count)
        return invalid_argument("Need minval < maxval, got %" PRId64 " >= %" PRId64, lowest, limit);
    fill->lowest = lowest;
    fill->range = (uint64_t)limit - (uint64_t)lowest;
    return NULL;
}

static struct status *run_fill(struct kernel_call *call)
{
    const struct fill_op *op = call->kernel->detail;
    struct fill fill = {.distribution = op->distribution};
    bool is_normal = op->distribution == NORMAL || op->distribution == TRUNCATED_NORMAL;
    struct shape shape;

    TRY(kernel_check_rank(call, op->shape_input, 1, "shape"));
    TRY(kernel_input_shape(call, op->shape_input, "shape", &shape));
    TRY(kernel_output(call, 0, &shape, &fill.output));
    if (op->distribution == BOUNDED_INTEGER)
        TRY(read_bounds(call, &fill));
    TRY(source_reserve(call, op->source, fill.output->count * BLOCKS_PER_NUMBER, &fill.philox));

    fill.group_size = dtype_size(fill.output->dtype) == sizeof(uint64_t) ? 2 : 4;
    kernel_split(call, DIVIDE_UP(fill.output->count, fill.group_size), is_normal ? 400 : 80,
                 fill_groups, &fill);
    return NULL;
}

#define WIDE_INTEGERS (DTYPES_INDEX | DT_BIT(DT_UINT32) | DT_BIT(DT_UINT64))

#define FILL(distribution, kind, source_input, shape_input)                                        \
    run_fill, .detail = &(const struct fill_op)                                                    \
    {                                                                                              \
        distribution, {kind, source_input}, shape_input                                            \
    }

#define SEEDED(distribution) FILL(distribution, FROM_ATTRIBUTES, 0, 0), SEEDED_KERNEL
#define STATELESS(distribution) FILL(distribution, FROM_SEED, 1, 0)
#define KEYED(distribution) FILL(distribution, FROM_KEY_AND_COUNTER, 1, 0)
#define STATEFUL(distribution) FILL(distribution, FROM_VARIABLE, 0, 2)
#define OF(dtypes) .types = {{"dtype", dtypes}}

static const struct kernel kernels[] = {
    {"RandomUniform", SEEDED(UNIFORM), OF(DTYPES_FLOATING)},
    {"RandomStandardNormal", SEEDED(NORMAL), OF(DTYPES_FLOATING)},
    {"TruncatedNormal", SEEDED(TRUNCATED_NORMAL), OF(DTYPES_FLOATING)},
    {"RandomUniformInt", SEEDED(BOUNDED_INTEGER), .types = {{"Tout", DTYPES_INDEX}}},

    {"StatelessRandomUniform", STATELESS(UNIFORM), OF(DTYPES_FLOATING)},
    {"StatelessRandomNormal", STATELESS(NORMAL), OF(DTYPES_FLOATING)},
    {"StatelessTruncatedNormal", STATELESS(TRUNCATED_NORMAL), OF(DTYPES_FLOATING)},
    {"StatelessRandomUniformInt", STATELESS(BOUNDED_INTEGER), OF(DTYPES_INDEX)},
    {"StatelessRandomUniformFullInt", STATELESS(ANY_INTEGER), OF(WIDE_INTEGERS)},

    {"StatelessRandomUniformV2", KEYED(UNIFORM), OF(DTYPES_FLOATING)},
    {"StatelessRandomNormalV2", KEYED(NORMAL), OF(DTYPES_FLOATING)},
    {"StatelessTruncatedNormalV2", KEYED(TRUNCATED_NORMAL), OF(DTYPES_FLOATING)},
    {"StatelessRandomUniformIntV2", KEYED(BOUNDED_INTEGER), OF(DTYPES_INDEX)},
    {"StatelessRandomUniformFullIntV2", KEYED(ANY_INTEGER), OF(WIDE_INTEGERS)},

    {"StatefulUniform", STATEFUL(UNIFORM), OF(DTYPES_FLOATING)},
    {"StatefulStandardNormal", FILL(NORMAL, FROM_TAGGED_VARIABLE, 0, 1), OF(DTYPES_FLOATING)},
    {"StatefulStandardNormalV2", STATEFUL(NORMAL), OF(DTYPES_FLOATING)},
    {"StatefulTruncatedNormal", STATEFUL(TRUNCATED_NORMAL), OF(DTYPES_FLOATING)},
    {"StatefulUniformInt", STATEFUL(BOUNDED_INTEGER), OF(DTYPES_INDEX)},
    {"StatefulUniformFullInt", STATEFUL(ANY_INTEGER), OF(WIDE_INTEGERS)},

    {"NonDeterministicInts", FILL(ANY_INTEGER, FROM_ENTROPY, 0, 0), OF(WIDE_INTEGERS)},
};

const struct kernel_family random_fill_kernels = KERNEL_FAMILY("Random numbers", kernels);
