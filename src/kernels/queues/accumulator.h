/* What a conditional accumulator holds. Its lock guards all but its settings. */
#pragma once

#include "kernels/queues/waiting.h"

struct accumulator_settings {
    enum dtype dtype;
    struct shape shape;
    bool is_sparse, averages;
};

/* All NULL before the first gradient of a step. Nobody else can see these tensors. */
struct sum {
    struct tensor *values;

    /* If sparse: each row's index, and how many gradients had it. */
    struct tensor *indices, *counts;
};

struct accumulator {
    struct waitable waitable;
    struct accumulator_settings settings;
    int64_t step, gradient_count;
    struct sum sum;
};

extern const struct resource_type accumulator_type;
extern const struct image_type accumulator_image;

MUST_USE struct status *accumulator_new(const struct accumulator_settings *settings,
                                        struct resource **resource);
