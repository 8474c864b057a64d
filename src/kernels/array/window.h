/* A window shows some of a tensor's elements as an array of their own: sliced, reversed, transposed
 * or repeated. Most array ops only set up two windows and copy from one to the other.
 *
 * A window is a plain value that borrows its tensor. Nothing here checks bounds: kernels do that
 * first. Any thread may call these. */
#pragma once

#include "exec/kernel.h"

struct window_axis {
    int64_t length;
    int64_t stride; /* in elements; zero repeats, and a negative one runs backwards */
};

struct window {
    const struct tensor *tensor;
    int64_t offset; /* of the first element */
    int rank;
    struct window_axis axes[2 * SHAPE_MAX_RANK]; /* a tiling doubles the rank */
};

/* The tensor's elements, in order, arranged as `shape`. */
struct window window_as(const struct tensor *tensor, const struct shape *shape);

static inline struct window window_of(const struct tensor *tensor)
{
    return window_as(tensor, &tensor->shape);
}

/* The tensor with three axes: all before `begin`, those in [begin, end), and all the rest. */
struct window window_folded(const struct tensor *tensor, int begin, int end);

static inline void window_append(struct window *window, int64_t length, int64_t stride)
{
    window->axes[window->rank++] = (struct window_axis){length, stride};
}

/* Keeps `length` positions of one axis, from `begin` on. */
static inline void window_narrow(struct window *window, int axis, int64_t begin, int64_t length)
{
    window->offset += begin * window->axes[axis].stride;
    window->axes[axis].length = length;
}

static inline void window_flip(struct window *window, int axis)
{
    window->offset += (window->axes[axis].length - 1) * window->axes[axis].stride;
    window->axes[axis].stride *= -1;
}

/* For a window of at most SHAPE_MAX_RANK axes. */
struct shape window_shape(const struct window *window);

/* The tensor repeated to fill `shape`. Leading dimensions of 1 that `shape` lacks are ignored. */
MUST_USE struct status *window_broadcast(const struct tensor *tensor, const struct shape *shape,
                                         struct window *window);

/* The windows have the same dtype and lengths, and share no element. */
void window_copy(const struct kernel_call *call, const struct window *to,
                 const struct window *from);

/* Copies the first element of `value` all over the window. */
void window_fill(const struct kernel_call *call, const struct window *to,
                 const struct tensor *value);

/* Copies the window's elements, in order, over all of `to`. */
void window_gather(const struct kernel_call *call, struct tensor *to, const struct window *from);

/* Outputs the window's elements as `shape`, which has as many; without a copy where that pays. */
MUST_USE struct status *window_output(struct kernel_call *call, size_t index,
                                      const struct window *from, const struct shape *shape);

/* Allocates an output and fills it with `value`, or with zeros if that is NULL. */
MUST_USE struct status *output_filled(struct kernel_call *call, size_t index,
                                      const struct shape *shape, const struct tensor *value,
                                      struct tensor **output);

/* Makes output 0 a copy of input 0 that may be written: the input itself if nobody else has it. */
MUST_USE struct status *output_writable_copy(struct kernel_call *call, struct tensor **output);
