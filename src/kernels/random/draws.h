/* Doubles one at a time, for samplers that do not know how many they will need. A plain value that
 * starts as {.philox = ...}. */
#pragma once

#include "kernels/random/normal.h"

/* A block gives two numbers of either kind, and TensorFlow uses the second one first. */
struct draws {
    struct philox philox;
    double uniform[2], normal[2];
    int uniform_left, normal_left;
};

static inline double draw_uniform(struct draws *draws)
{
    if (!draws->uniform_left) {
        struct word_stream stream = {.philox = draws->philox};

        while (draws->uniform_left < 2)
            draws->uniform[draws->uniform_left++] = stream_double(&stream);
        draws->philox = stream.philox;
    }
    return draws->uniform[--draws->uniform_left];
}

static inline double draw_normal(struct draws *draws)
{
    if (!draws->normal_left) {
        uint32_t words[PHILOX_WORDS];

        philox_next(&draws->philox, words);
        normal_doubles(words, draws->normal);
        draws->normal_left = 2;
    }
    return draws->normal[--draws->normal_left];
}
