/* The distributions over the classes [0, range) that candidate samplers draw from. Each uses the
 * generator's words as TensorFlow does, so that a seed gives the same classes. */
#pragma once

#include "exec/kernel.h"
#include "kernels/random/philox.h"

/* Its tables are in the setup's arena. Only `learn` changes them, so a distribution that has it
 * needs a lock, and any thread may use the others. */
struct classes {
    int64_t range;
    double total; /* of the weights */
    struct unigram *unigrams;
    int32_t *sightings;
};

struct distribution {
    struct status *(*prepare)(struct kernel_setup *setup, struct classes *classes); /* optional */
    int64_t (*draw)(const struct classes *classes, struct word_stream *stream);
    float (*probability)(const struct classes *classes, int64_t class);
    void (*learn)(struct classes *classes, int64_t class); /* optional */
};

extern const struct distribution uniform_classes, log_uniform_classes, fixed_classes,
    learned_classes;
