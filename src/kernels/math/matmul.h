/* Matrix products, for a kernel's `run`. */
#pragma once

#include "exec/kernel.h"
#include "kernels/math/blas.h"

/* A stack of matrices: the last two dimensions are a matrix's, and the others broadcast. */
struct factor {
    struct tensor *tensor;
    enum orientation orientation;
};

/* The dtype in which a product with a result of `dtype`, a number, is computed. */
enum dtype matmul_working_dtype(enum dtype dtype);

MUST_USE struct status *matmul_shape(struct factor left, struct factor right, struct shape *shape);

/* `out` has a working dtype and the shape from matmul_shape. The factors are converted to that
 * dtype. It stops early, with the reason, if the step is cancelled. */
MUST_USE struct status *matmul_into(struct kernel_call *call, struct factor left,
                                    struct factor right, struct tensor *out);

struct orientations {
    enum orientation left, right;
};

/* From the attributes of a MatMul or a BatchMatMul. */
struct orientations matmul_orientations(const struct kernel_setup *setup);

/* Multiplies the first two inputs, and lends the product as cast_output_begin does. */
MUST_USE struct status *matmul_inputs(struct kernel_call *call, struct orientations orientations,
                                      struct tensor **product);
