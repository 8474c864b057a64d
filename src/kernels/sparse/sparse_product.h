/* The inner loop of a sparse matrix times a dense one, per instruction set and dtype. */
#pragma once

#include "kernels/simd/isa.h"
#include "tensor/tensor.h"

/* For each entry e: row targets[e] of `sums` += values[e] * row sources[e] of `dense`. */
struct sparse_product {
    struct tensor *sums;
    const struct tensor *values, *dense;
    const int64_t *targets, *sources; /* checked */
    int64_t width;
};

struct sparse_product_loops {
    /* Does the work for the columns [begin, end); its context is a struct sparse_product. */
    void (*add_columns[DT_COUNT])(void *context, int64_t begin, int64_t end);
};

ISA_DECLARE(struct sparse_product_loops, sparse_product_loops);
