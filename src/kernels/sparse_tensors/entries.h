/* Sparse tensors: a matrix with the coordinates of one entry in each row, a vector of the entries'
 * values, and the dense shape. These are for a kernel's `run`, and what they give goes with the
 * call. */
#pragma once

#include "exec/kernel.h"

struct entries {
    int64_t count, rank;
    int64_t *coordinates; /* a copy */
};

struct sparse {
    struct entries entries;
    struct tensor *values; /* borrowed; one for each entry */
    struct shape dense;    /* of the entries' rank; it may be far too large for a tensor */
};

static inline int64_t *coordinates_of(const struct entries *entries, int64_t entry)
{
    return entries->coordinates + entry * entries->rank;
}

/* Row-major order, in the manner of memcmp. */
int coordinates_compare(const int64_t *a, const int64_t *b, int64_t rank);
bool coordinates_within(const int64_t *coordinates, const struct shape *dense);

/* The row-major position in `dense`, and back. */
int64_t coordinates_flatten(const int64_t *coordinates, const struct shape *dense);
void coordinates_unflatten(int64_t position, const struct shape *dense, int64_t *coordinates);

/* The coordinates are uninitialised. */
MUST_USE struct status *entries_new(struct kernel_call *call, int64_t count, int64_t rank,
                                    struct entries *entries);
MUST_USE struct status *entries_input(struct kernel_call *call, size_t index,
                                      struct entries *entries);

/* The entries' numbers in row-major order. Entries at one place keep their order. */
MUST_USE struct status *entries_sort(struct kernel_call *call, const struct entries *entries,
                                     int64_t **order);

/* The distinct places among some entries, numbered in row-major order. */
struct places {
    int64_t count;
    int64_t *first_entry; /* of each place */
    int64_t *of_entry;
};

MUST_USE struct status *entries_group(struct kernel_call *call, const struct entries *entries,
                                      struct places *places);

/* Checks that the ranks and lengths of the three tensors fit together. */
MUST_USE struct status *sparse_check_parts(const struct tensor *indices,
                                           const struct tensor *values, const struct tensor *shape);

/* Reads the indices, values and shape from inputs `first`, `first + step` and `first + 2 * step`.
 * Only sparse_check_parts is done, since ops differ in what else they demand. */
MUST_USE struct status *sparse_input_spaced(struct kernel_call *call, size_t first, size_t step,
                                            struct sparse *sparse);

MUST_USE static inline struct status *sparse_input(struct kernel_call *call, size_t first,
                                                   struct sparse *sparse)
{
    return sparse_input_spaced(call, first, 1, sparse);
}

/* Fails with `code` if a dimension is negative or their product does not fit 64 bits. */
MUST_USE struct status *sparse_check_shape(const struct shape *dense, enum status_code code);
MUST_USE struct status *entries_check_bounds(const struct entries *entries,
                                             const struct shape *dense, enum status_code code);

/* Within bounds, in row-major order, and no two at one place. */
MUST_USE struct status *sparse_check_canonical(const struct sparse *sparse);

/* The entries or the values whose numbers are in `picks`. A negative number gives a zero value. */
MUST_USE struct status *output_picked_indices(struct kernel_call *call, size_t index,
                                              const struct entries *entries, const int64_t *picks,
                                              int64_t count);
MUST_USE struct status *output_picked_values(struct kernel_call *call, size_t index,
                                             const struct tensor *values, const int64_t *picks,
                                             int64_t count);
MUST_USE struct status *pick_values(struct kernel_call *call, const struct tensor *values,
                                    const int64_t *picks, int64_t count, struct tensor **picked);

/* Both of the above as outputs 0 and 1. */
MUST_USE struct status *output_picked(struct kernel_call *call, const struct sparse *sparse,
                                      const int64_t *picks, int64_t count);
MUST_USE struct status *output_dense_shape(struct kernel_call *call, size_t index,
                                           const struct shape *dense);
