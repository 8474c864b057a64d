/* The one door to the BLAS library, which it makes safe for any number of threads. */
#pragma once

#include <limits.h>

#include "tensor/dtype.h"

#define BLAS_DTYPES (DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE) | DTYPES_COMPLEX)
#define BLAS_MAX_DIM INT_MAX

enum orientation {
    AS_STORED,
    TRANSPOSED,
    ADJOINT /* transposed and conjugated */
};

/* A block of a row-major matrix. */
struct matrix {
    void *data;
    int64_t stride; /* from one stored row to the next, in elements */
    enum orientation orientation;
};

/* out[rows, columns] = left[rows, depth] * right[depth, columns], where `out` is as stored. */
struct product {
    enum dtype dtype;
    int64_t rows, columns, depth;
    struct matrix left, right, out;
};

/* Runs on the calling thread. Every size and stride must be in [1, BLAS_MAX_DIM]. */
void blas_multiply(const struct product *product);

/* Any other call into the library, LAPACK's included, goes between these. They do not nest. */
void blas_enter(void);
void blas_leave(void);
