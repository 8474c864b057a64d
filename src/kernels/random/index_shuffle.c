/* The place of an index in a random permutation of [0, max_index], without making the permutation.
 * The index is enciphered with Simon (Beaulieu and others, 2013) until it falls in that range. */
#include <inttypes.h>
#include <math.h>

#include "kernels/registry.h"

#define KEY_WORDS 3
#define FEWEST_ROUNDS 4
#define MOST_ROUNDS 256
#define NARROWEST_WORD 8

/* A block is two words. */
struct cipher {
    int word_bits, rounds;
    uint64_t mask, keys[MOST_ROUNDS];
};

static uint64_t rotated_left(const struct cipher *cipher, uint64_t word, int bits)
{
    return (word << bits | word >> (cipher->word_bits - bits)) & cipher->mask;
}

static void schedule_keys(struct cipher *cipher, const struct tensor *seeds, int64_t first)
{
    uint64_t sequence = UINT64_C(0x7369f885192c0ef5) & cipher->mask, *keys = cipher->keys;

    for (int i = 0; i < KEY_WORDS; i++)
        keys[i] = (uint64_t)tensor_integer(seeds, first + i) & cipher->mask;
    for (int i = KEY_WORDS; i < cipher->rounds; i++, sequence >>= 1)
        keys[i] = (cipher->mask - 3) ^ (sequence & 1) ^ keys[i - KEY_WORDS] ^
                  rotated_left(cipher, keys[i - 1], cipher->word_bits - 3) ^
                  rotated_left(cipher, keys[i - 1], cipher->word_bits - 4);
}

static uint64_t mixed(const struct cipher *cipher, uint64_t word)
{
    return (rotated_left(cipher, word, 1) & rotated_left(cipher, word, 8)) ^
           rotated_left(cipher, word, 2);
}

static uint64_t encipher(const struct cipher *cipher, uint64_t block)
{
    uint64_t high = block >> cipher->word_bits & cipher->mask, low = block & cipher->mask;

    for (int i = 0; i < cipher->rounds; i += 2) {
        high ^= mixed(cipher, low) ^ cipher->keys[i];
        low ^= mixed(cipher, high) ^ cipher->keys[i + 1];
    }
    return high << cipher->word_bits | low;
}

static struct status *input_bound(const struct tensor *tensor, int64_t position, const char *what,
                                  uint64_t *value)
{
    int64_t given = tensor_integer(tensor, tensor->shape.rank ? position : 0);

    *value = (uint64_t)given;
    if (given < 0 && tensor->dtype != DT_UINT64)
        return invalid_argument("%s must be >= 0, not %" PRId64, what, given);
    return NULL;
}

static struct status *shuffle_one(const struct kernel_call *call, int64_t position, uint64_t *index)
{
    const struct tensor *seeds = call->inputs[1];
    struct cipher cipher = {.rounds = *(const int *)call->state};
    uint64_t last;

    TRY(input_bound(call->inputs[0], position, "index", index));
    TRY(input_bound(call->inputs[2], position, "max_index", &last));
    if (*index > last)
        return invalid_argument("max_index must be >= index, but %" PRIu64 " < %" PRIu64, last,
                                *index);
    if (!last)
        return NULL;
    cipher.word_bits = MAX(((int)ceil(log2((double)last)) + 1) / 2, NARROWEST_WORD);
    cipher.mask = (UINT64_C(1) << cipher.word_bits) - 1;
    schedule_keys(&cipher, seeds, seeds->shape.rank == 2 ? position * KEY_WORDS : 0);
    /* This ends, at the latest when the permutation's cycle is back at the index. */
    do
        *index = encipher(&cipher, *index);
    while (*index > last);
    return NULL;
}

static bool is_scalar_or_vector_of(const struct tensor *tensor, int64_t count)
{
    return !tensor->shape.rank || shape_equal(&tensor->shape, SHAPE_OF(count));
}

static struct status *run_index_shuffle(struct kernel_call *call)
{
    const struct tensor *indices = call->inputs[0], *seeds = call->inputs[1];
    const struct tensor *lasts = call->inputs[2];
    int64_t longer = MAX(indices->count, lasts->count),
            count = MAX(longer, seeds->count / KEY_WORDS);
    bool is_scalar = !indices->shape.rank && !lasts->shape.rank && seeds->shape.rank == 1;
    struct tensor *out;

    if (!is_scalar_or_vector_of(indices, count) || !is_scalar_or_vector_of(lasts, count))
        return invalid_argument("index and max_index must be scalars or of shape [%" PRId64 "]",
                                count);
    if (!shape_equal(&seeds->shape, SHAPE_OF(KEY_WORDS)) &&
        !shape_equal(&seeds->shape, SHAPE_OF(count, KEY_WORDS)))
        return invalid_argument("seed must have shape [3] or [%" PRId64 ",3], not %s", count,
                                SHAPE_STRING(&seeds->shape));
    TRY(kernel_output(call, 0, is_scalar ? SHAPE_SCALAR : SHAPE_OF(count), &out));
    for (int64_t i = 0; i < count; i++) {
        uint64_t index;

        TRY(object_ref(cancellation_reason(call->cancellation)));
        TRY(shuffle_one(call, i, &index));
        if (dtype_size(out->dtype) == sizeof index)
            ((uint64_t *)out->data)[i] = index;
        else
            ((uint32_t *)out->data)[i] = (uint32_t)index;
    }
    return NULL;
}

static struct status *prepare_index_shuffle(struct kernel_setup *setup)
{
    int64_t rounds = kernel_attr_int(setup, "rounds");

    if (rounds < FEWEST_ROUNDS || rounds > MOST_ROUNDS || rounds % 2)
        return invalid_argument("rounds must be even and in [%d, %d], not %" PRId64, FEWEST_ROUNDS,
                                MOST_ROUNDS, rounds);
    *(int *)setup->state = (int)rounds;
    return NULL;
}

#define WORDS (DTYPES_INDEX | DT_BIT(DT_UINT32) | DT_BIT(DT_UINT64))

static const struct kernel kernels[] = {
    {"RandomIndexShuffle", run_index_shuffle, prepare_index_shuffle, sizeof(int),
     .types = {{"dtype", WORDS}, {"Tseed", WORDS}}},
};

const struct kernel_family index_shuffle_kernels = KERNEL_FAMILY("Random numbers", kernels);
