/* Where a random op gets its generator. Most distributions come as several ops that differ in
 * nothing else. Any thread may call these. */
#pragma once

#include "exec/kernel.h"
#include "kernels/random/philox.h"

/* A call reserves this many blocks for each number, which even a rejecting sampler never needs. */
#define BLOCKS_PER_NUMBER 256

#define ALGORITHM_PHILOX 1

enum source_kind {
    FROM_ATTRIBUTES,      /* `seed` and `seed2`; the position is the kernel's state */
    FROM_SEED,            /* an input of two integers */
    FROM_KEY_AND_COUNTER, /* three inputs: key, counter and algorithm */
    FROM_VARIABLE,        /* two inputs: the variable that holds the generator, and its algorithm */
    FROM_TAGGED_VARIABLE, /* a variable whose first element is the algorithm */
    FROM_ENTROPY,
};

struct source {
    enum source_kind kind;
    size_t input; /* the first of its inputs */
};

/* The state of a FROM_ATTRIBUTES kernel. */
struct seeded_state {
    struct philox start;
    _Atomic uint64_t blocks_used;
};

#define SEEDED_KERNEL                                                                              \
    .prepare = source_prepare, .state_size = sizeof(struct seeded_state), .flags = KERNEL_SHARED

struct status *source_prepare(struct kernel_setup *setup);

/* Two zero seeds ask for a different sequence each time. */
struct philox philox_of_seeds(uint64_t seed, uint64_t seed2);

/* Gives the generator. If the source remembers its position, the next call starts `blocks` on. */
MUST_USE struct status *source_reserve(struct kernel_call *call, struct source source,
                                       uint64_t blocks, struct philox *philox);
