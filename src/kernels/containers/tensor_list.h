/* Tensor lists and optionals: the variants in which the newer control flow carries tensors. Like
 * any variant a list is immutable once shared, so any thread may read it. An optional is a list
 * of its components, under a variant type of its own. */
#pragma once

#include "kernels/containers/pieces.h"

/* Encoding and adding recurse, so lists inside lists stop here. */
#define TENSOR_LIST_MAX_DEPTH 32

struct tensor_list_header {
    enum dtype dtype;           /* of a list's elements */
    struct shape element_shape; /* a list's; partial */
    int64_t max_count;          /* a list's; -1 for no limit */
    bool has_value;             /* an optional's */
};

struct tensor_list {
    struct variant variant;
    struct tensor_list_header header;
    int depth;            /* at least one more than that of any list in it */
    struct pieces pieces; /* in a list, NULL for an element that was never set */
};

extern const struct variant_type list_type, optional_type;

/* With `count` NULL pieces. Stores the reference at `place`, an empty element of a variant tensor,
 * even if it then fails. */
MUST_USE struct status *tensor_list_new(const struct variant_type *type,
                                        const struct tensor_list_header *header, int64_t count,
                                        struct tensor_list **place);

/* Puts a reference to `tensor`, which may be NULL, at an index that exists. */
MUST_USE struct status *tensor_list_set(struct tensor_list *list, int64_t index,
                                        const struct tensor *tensor);

/* Lends the list that `variant` is, or is the encoding of; the call keeps what was decoded.
 * A NULL type accepts both. */
MUST_USE struct status *tensor_list_open(struct kernel_call *call, const struct variant *variant,
                                         const struct variant_type *type,
                                         const struct tensor_list **list);

/* tensor_list_open and tensor_list_new for a scalar input, and for the first output. */
MUST_USE struct status *kernel_input_list(struct kernel_call *call, size_t index,
                                          const struct variant_type *type,
                                          const struct tensor_list **list);
MUST_USE struct status *kernel_output_list(struct kernel_call *call,
                                           const struct variant_type *type,
                                           const struct tensor_list_header *header, int64_t count,
                                           struct tensor_list **list);

/* The arithmetic of gradients, for numbers and for variant tensors that hold lists. */

/* Replaces the reference at `sum`, where NULL is zero, with one to its sum with `term`. */
MUST_USE struct status *tensor_accumulate(struct kernel_call *call, struct tensor **sum,
                                          const struct tensor *term);

/* Stores a reference at `zeros` even if it then fails. */
MUST_USE struct status *tensor_zeros_like(struct kernel_call *call, const struct tensor *tensor,
                                          struct tensor **zeros);
