/* Running a loop over broadcast operands: all that an element-wise kernel does besides its formula
 * (formula.h). The functions that take a call are for that call's `run`. */
#pragma once

#include "exec/kernel.h"
#include "kernels/simd/arithmetic.h"

/* The `detail` of an element-wise kernel. */
struct elementwise_op {
    strip_fn *loops[DT_COUNT]; /* by the dtype of the last operand */
    enum vector_op vector;     /* takes their place for the dtypes it has */
    int cost;                  /* of an element's arithmetic, as kernel_split counts */
    const char *parameter;     /* a float attribute that the formula uses */
    bool same_shapes;          /* the operands do not broadcast */
};

/* The cost of a call to the maths library. */
#define COST_OF_FUNCTION 128

/* An op for one dtype on this processor: the state of an element-wise kernel. */
struct loop {
    strip_fn *run;
    int cost;
    float parameter;
};

/* NOT_FOUND if the op lacks the dtype. */
MUST_USE struct status *loop_of(const struct elementwise_op *op, enum dtype dtype,
                                struct loop *loop);

/* The same for an op by its name. The caller must know what operands and result it has. */
MUST_USE struct status *loop_named(const char *name, enum dtype dtype, struct loop *loop);

/* Fills `out` from `count` operands, each of which must broadcast to its shape. */
MUST_USE struct status *elementwise_into(const struct kernel_call *call, const struct loop *loop,
                                         struct tensor *out, struct tensor *const operands[],
                                         size_t count);

/* A view, which goes with the call, of `vector` as [length, 1, ...] with `rank` dimensions. It
 * broadcasts along the axis that is so far from the end. */
MUST_USE struct status *elementwise_column(struct kernel_call *call, const struct tensor *vector,
                                           int rank, struct tensor **column);

MUST_USE struct status *elementwise_prepare(struct kernel_setup *setup);
MUST_USE struct status *elementwise_run(struct kernel_call *call);
MUST_USE struct status *check_same_shapes(const struct tensor *a, const struct tensor *b);

/* For kernel_output_in_place. */
#define ANY_OPERAND(count) ((1U << (count)) - 1)
