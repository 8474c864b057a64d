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

/* LAPACK is fastest with this many elements of work space for each column. */
#define FACTORING_BLOCK 64

/* A QR factorisation in place. The dtype is double or complex128, and there is at least one row. */
struct factoring {
    enum dtype dtype;
    int64_t rows, columns, q_columns, work_size;
    void *matrix; /* stored by column, with room for the more of `columns` and `q_columns` */
    void *scales; /* one for each column */
    void *work;
};

/* The first leaves R in the upper triangle, and the second then replaces the matrix by Q. */
void blas_factor(const struct factoring *factoring);
void blas_form_q(const struct factoring *factoring);
