/* Philox4x32-10 (Salmon and others, 2011), TensorFlow's generator. Each value of a counter gives a
 * block of four words, so threads can start anywhere. These are plain values and take no locks. */
#pragma once

#include "tensor/numeric.h"

#define PHILOX_WORDS 4

/* In the order in which tf.random.Generator keeps it. */
struct philox {
    uint64_t counter[2]; /* the low half first */
    uint64_t key;
};

static inline void philox_skip(struct philox *philox, uint64_t blocks)
{
    philox->counter[0] += blocks;
    philox->counter[1] += philox->counter[0] < blocks;
}

static inline void philox_next(struct philox *philox, uint32_t words[PHILOX_WORDS])
{
    uint32_t a = philox->counter[0], b = philox->counter[0] >> 32;
    uint32_t c = philox->counter[1], d = philox->counter[1] >> 32;
    uint32_t key_low = philox->key, key_high = philox->key >> 32;

#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t first = UINT64_C(0xD2511F53) * a, second = UINT64_C(0xCD9E8D57) * c;

        a = (second >> 32) ^ b ^ key_low;
        b = second;
        c = (first >> 32) ^ d ^ key_high;
        d = first;
        key_low += 0x9E3779B9;
        key_high += 0xBB67AE85;
    }
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
    philox_skip(philox, 1);
}

static inline uint64_t join_words(uint32_t low, uint32_t high)
{
    return (uint64_t)high << 32 | low;
}

/* In [0, 1): the bits become the fraction of a number in [1, 2). */
static inline float unit_float(uint32_t word)
{
    return float_of_bits(bits_of_float(1) | (word & 0x7fffff)) - 1;
}

static inline double unit_double(uint32_t high, uint32_t low)
{
    return (double)join_words(low, high & 0xfffff) * 0x1p-52;
}

/* The same words one at a time. Starts as {.philox = ...}. */
struct word_stream {
    struct philox philox;
    uint32_t block[PHILOX_WORDS];
    unsigned left;
};

static inline uint32_t stream_word(struct word_stream *stream)
{
    if (!stream->left) {
        philox_next(&stream->philox, stream->block);
        stream->left = PHILOX_WORDS;
    }
    return stream->block[PHILOX_WORDS - stream->left--];
}

static inline double stream_double(struct word_stream *stream)
{
    uint32_t high = stream_word(stream);

    return unit_double(high, stream_word(stream));
}
