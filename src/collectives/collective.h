/* How the collective kernels reach the other members of their group, through a higher layer. */
#pragma once

#include "base/cancel.h"
#include "tensor/tensor.h"

/* TensorFlow's numbers. */
enum collective_kind {
    COLLECTIVE_REDUCE = 0,
    COLLECTIVE_BROADCAST = 1,
    COLLECTIVE_GATHER = 2,
    COLLECTIVE_ALL_TO_ALL = 4,
};

#define COLLECTIVE_GROUP_MAX 16384
#define COLLECTIVE_SUBDIVISIONS_MAX 64

/* The most elements that `merge` is given at once: few enough to be in the cache still. */
#define COLLECTIVE_BLOCK 4096

/* One member's part in one collective. It and all it points to stay in place until it is done. */
struct collective {
    enum collective_kind kind;
    const char *name;
    int32_t group_key, group_size, instance_key;
    uint64_t frame;
    int64_t iteration;
    int64_t timeout; /* 0: none */
    struct cancellation *cancellation;

    /* Of one dtype that is not boxed. The receivers of a broadcast have no input, and its source's
     * output is its input. Any other output is filled here. */
    const struct tensor *input;
    struct tensor *output;

    /* Of a reduction: one ring runs for each offset, on its share of the elements. With no offset
     * given, there are as many rings as the size calls for, up to max_subdivs_per_device. */
    const int32_t *subdivisions;
    size_t subdivision_count;
    int64_t max_subdivs_per_device; /* the attribute: -1 for one ring, 0 for the default */

    /* Of a reduction: folds these elements of the input into those of the output, which hold what
     * the members before have folded. `is_last` if no member comes after. Called on any thread. */
    void (*merge)(const struct collective *collective, int64_t offset, int64_t count, bool is_last);

    /* Called once, possibly before `run` returns, with no lock held. Owns `status`. */
    void (*done)(struct collective *collective, struct status *status);
};

struct collective_runner {
    void (*run)(struct collective_runner *runner, struct collective *collective);
};
