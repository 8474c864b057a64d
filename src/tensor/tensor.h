/* A tensor is a counted object: a dtype, a shape and row-major elements. Once shared it is
 * read-only, and any thread may read it. The one exception is the value of a reference variable,
 * whose elements may change under a reader, as in TensorFlow: so code must copy an index or a size
 * out of a tensor before checking it. Boxed elements never change under a reader. */
#pragma once

#include "tensor/boxed.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

struct tensor {
    struct object object;
    enum dtype dtype;
    int64_t count;
    void *data;           /* aligned for the dtype; NULL only if deferred (tensor/deferred.h) */
    struct tensor *owner; /* of the elements, if this is a view */
    struct history *_Atomic history; /* NULL until a moment of it is taken (tensor/moment.h) */
    struct shape shape;
};

/* Checks the shape. Boxed elements start empty, others uninitialised. */
MUST_USE struct status *tensor_new(enum dtype dtype, const struct shape *shape,
                                   struct tensor **tensor);
MUST_USE struct status *tensor_zeros(enum dtype dtype, const struct shape *shape,
                                     struct tensor **tensor);

/* A tensor that copies its elements from `elements`. */
MUST_USE struct status *tensor_of(enum dtype dtype, const struct shape *shape, const void *elements,
                                  struct tensor **tensor);
MUST_USE struct status *tensor_copy(const struct tensor *source, struct tensor **copy);

/* A tensor of numbers whose elements are `block`, as from bulk_alloc. It takes over the block, even
 * on failure. The shape must have been checked. */
MUST_USE struct status *tensor_adopt(enum dtype dtype, const struct shape *shape, void *block,
                                     struct tensor **tensor);

/* Shares the elements of `source` from element `offset` on. Fails if `shape` has too many. */
MUST_USE struct status *tensor_view(const struct tensor *source, const struct shape *shape,
                                    int64_t offset, struct tensor **view);

/* Gives a tensor of `rows` in its first dimension that starts with the same elements; the others
 * are as tensor_new leaves them. A large one grows in place, so it must have no other reader. */
MUST_USE struct status *tensor_grow(struct tensor **tensor, int64_t rows);

/* Likewise, with fewer rows. The boxed elements that go must be empty. */
MUST_USE struct status *tensor_shrink(struct tensor **tensor, int64_t rows);

/* Whether the elements can be seen only through so many references to this tensor. */
bool tensor_has_holders(const struct tensor *tensor, size_t count);

/* Whether nobody but the holder of this one reference can see the elements. */
static inline bool tensor_is_exclusive(const struct tensor *tensor)
{
    return tensor_has_holders(tensor, 1);
}

static inline size_t tensor_bytes(const struct tensor *tensor)
{
    return (size_t)tensor->count * dtype_size(tensor->dtype);
}

/* As tensor_bytes, with the strings' own bytes. */
size_t tensor_footprint(const struct tensor *tensor);

static inline void *tensor_element(const struct tensor *tensor, int64_t index)
{
    return (char *)tensor->data + (size_t)index * dtype_size(tensor->dtype);
}

/* An element of any integer or bool tensor. */
int64_t tensor_integer(const struct tensor *tensor, int64_t index);

/* An element of any real tensor. */
double tensor_real(const struct tensor *tensor, int64_t index);

/* Borrowed from the tensor, and followed by NUL. */
static inline struct span tensor_string(const struct tensor *tensor, int64_t index)
{
    return string_span(((struct string *const *)tensor->data)[index]);
}

MUST_USE struct status *tensor_set_string(struct tensor *tensor, int64_t index, struct span bytes);

/* Borrowed: the object that an element of a boxed tensor points to. */
static inline void *tensor_box(const struct tensor *tensor, int64_t index)
{
    return ((void *const *)tensor->data)[index];
}

/* Moving elements of any dtype, with the references that boxed ones need. Ranges do not overlap. */
void elements_copy(enum dtype dtype, void *to, const void *from, int64_t count);
void elements_fill(enum dtype dtype, void *to, const void *element, int64_t count);
void elements_zero(enum dtype dtype, void *to, int64_t count);

/* The sum of tensor_bytes over those that are not NULL. */
size_t tensors_bytes(struct tensor *const *tensors, size_t count);

/* Drops each of `count` references, which may be NULL, and sets it to NULL. */
void tensors_release(struct tensor **tensors, size_t count);
