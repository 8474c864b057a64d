/* The frame of a kernel that works on each matrix of a stack, in double precision. A batch lives
 * within one `run`, and its memory goes with the call. */
#pragma once

#include "exec/kernel.h"
#include "kernels/algebra/lapack.h"

#define BATCH_OUTPUTS 3
#define BATCH_DTYPES (DTYPES_FLOATING | DTYPES_COMPLEX)

/* The state of these kernels: whichever of the attributes the op has. */
struct algebra_options {
    bool adjoint, lower, full_matrices, with_vectors;
};

struct status *algebra_prepare(struct kernel_setup *setup);

#define ALGEBRA_KERNEL(op, run)                                                                    \
    {                                                                                              \
        op, run, algebra_prepare, sizeof(struct algebra_options), .types = { {"T", BATCH_DTYPES} } \
    }

struct batch {
    struct kernel_call *call;
    const struct algebra_options *options;
    struct shape shape; /* of the stack, without the matrices' own dimensions */
    int rows, columns, side;
    struct workspace room;

    /* What one turn works on: a copy of input 0's matrix, and one of each output's. */
    struct grid a, outputs[BATCH_OUTPUTS];
    struct grid b; /* a copy of input 1's matrix, in a batch of systems */

    struct tensor *operands[2], *results[BATCH_OUTPUTS];
};

enum batch_kind {
    ANY_MATRICES,
    SQUARE_MATRICES,
    SYSTEMS, /* square matrices and right-hand sides, whose stacks broadcast */
};

MUST_USE struct status *batch_begin(struct kernel_call *call, enum batch_kind kind,
                                    struct batch *batch);

/* Declares an output that has a scalar, a vector or a matrix of `shape` for each turn. */
MUST_USE struct status *batch_output(struct batch *batch, size_t index, const struct shape *shape);

/* A further grid, stored by columns. */
MUST_USE struct status *batch_grid(struct batch *batch, int rows, int columns, struct grid *grid);

/* Calls `turn` for each matrix, unless those are empty, and then makes the outputs. Before that
 * they hold ones on their diagonals and zeros elsewhere, which is the answer for an empty one. */
typedef struct status *turn_fn(const struct batch *batch, void *context);
MUST_USE struct status *batch_run(struct batch *batch, turn_fn *turn, void *context);
