/* Tensor arrays: the write-once arrays of the older while loops. An array goes with its last handle
 * and owns its gradient arrays. The caller holds its lock, except to make one. */
#pragma once

#include "exec/kernel_resource.h"

struct array_settings {
    enum dtype dtype;
    struct shape element_shape; /* partial */
    bool grows, clears_after_read, has_identical_shapes;
    bool is_gradient; /* then writes to one index add up */
};

struct array_element {
    struct tensor *value;      /* NULL for zeros, and once cleared */
    struct tensor *dimensions; /* of the value, which its gradient needs later; NULL if unwritten */
    bool was_read;
};

struct tensor_array {
    struct resource resource;
    pthread_mutex_t lock; /* never held together with another array's */
    struct array_settings settings;
    bool is_closed;
    struct array_element *elements;
    int64_t size, capacity;
    int64_t split_size;             /* how many pieces a split wrote, or -1 */
    struct tensor *last_dimensions; /* for elements of one shape to share */

    struct list gradients;
    struct list link;      /* a gradient array's, among those */
    struct string *source; /* and which call of tf.gradients it serves */
};

extern const struct resource_type tensor_array_type;
extern const struct image_type tensor_array_image;

MUST_USE struct status *tensor_array_empty(const struct array_settings *settings,
                                           struct tensor_array **array);

/* The call keeps the reference. */
MUST_USE struct status *tensor_array_new(struct kernel_call *call,
                                         const struct array_settings *settings, int64_t size,
                                         struct tensor_array **array);

MUST_USE struct status *tensor_array_write(struct kernel_call *call, struct tensor_array *array,
                                           int64_t index, const struct tensor *value);

/* Stores a new reference at `value`. */
MUST_USE struct status *tensor_array_read(struct tensor_array *array, int64_t index,
                                          struct tensor **value);

/* Lends the gradient array for `source`, made if need be with `prefix` before each shape. */
MUST_USE struct status *tensor_array_gradient(struct kernel_call *call, struct tensor_array *array,
                                              struct span source, const struct shape *prefix,
                                              struct tensor_array **gradient);

void tensor_array_close(struct tensor_array *array);
