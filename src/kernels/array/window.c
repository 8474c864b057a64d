#include "kernels/array/window.h"

/* A smaller part is copied: that costs less than keeping a whole variable shared for its sake. */
#define VIEW_MIN_BYTES (4 * KIB)

/* Sets the strides at which a window of these lengths has no gaps. */
static void make_dense(struct window *window)
{
    int64_t stride = 1;

    for (int i = window->rank - 1; i >= 0; i--) {
        window->axes[i].stride = stride;
        stride *= window->axes[i].length;
    }
}

static bool is_dense(const struct window *window)
{
    int64_t stride = 1;

    for (int i = window->rank - 1; i >= 0; i--) {
        if (window->axes[i].length > 1 && window->axes[i].stride != stride)
            return false;
        stride *= window->axes[i].length;
    }
    return true;
}

struct window window_as(const struct tensor *tensor, const struct shape *shape)
{
    struct window window = {.tensor = tensor};

    for (int i = 0; i < shape->rank; i++)
        window_append(&window, shape->dims[i], 0);
    make_dense(&window);
    return window;
}

struct window window_folded(const struct tensor *tensor, int begin, int end)
{
    const struct shape *shape = &tensor->shape;

    return window_as(tensor,
                     SHAPE_OF(shape_product(shape, 0, begin), shape_product(shape, begin, end),
                              shape_product(shape, end, shape->rank)));
}

struct shape window_shape(const struct window *window)
{
    struct shape shape = {.rank = window->rank};

    for (int i = 0; i < window->rank; i++)
        shape.dims[i] = window->axes[i].length;
    return shape;
}

struct status *window_broadcast(const struct tensor *tensor, const struct shape *shape,
                                struct window *window)
{
    const struct window whole = window_of(tensor);
    struct window repeated = {.tensor = tensor};

    for (int i = 0; i < shape->rank; i++)
        window_append(&repeated, shape->dims[i], 0);
    for (int from = whole.rank - 1, to = shape->rank - 1; from >= 0; from--, to--) {
        if (whole.axes[from].length == 1)
            continue;
        if (to < 0 || whole.axes[from].length != shape->dims[to])
            return invalid_argument("cannot broadcast shape %s to %s", SHAPE_STRING(&tensor->shape),
                                    SHAPE_STRING(shape));
        repeated.axes[to] = whole.axes[from];
    }
    *window = repeated;
    return NULL;
}

void window_fill(const struct kernel_call *call, const struct window *to,
                 const struct tensor *value)
{
    struct window repeated = {.tensor = value};

    for (int i = 0; i < to->rank; i++)
        window_append(&repeated, to->axes[i].length, 0);
    window_copy(call, to, &repeated);
}

void window_gather(const struct kernel_call *call, struct tensor *to, const struct window *from)
{
    struct window dense = *from;

    dense.tensor = to;
    dense.offset = 0;
    make_dense(&dense);
    window_copy(call, &dense, from);
}

struct status *window_output(struct kernel_call *call, size_t index, const struct window *from,
                             const struct shape *shape)
{
    const struct tensor *source = from->tensor;
    struct tensor *output;
    int64_t count;

    TRY(shape_count(shape, &count));
    if (count && is_dense(from) &&
        (count == source->count || (size_t)count * dtype_size(source->dtype) >= VIEW_MIN_BYTES))
        return kernel_output_view(call, index, source, shape, from->offset);

    TRY(kernel_output(call, index, shape, &output));
    window_gather(call, output, from);
    return NULL;
}

struct status *output_filled(struct kernel_call *call, size_t index, const struct shape *shape,
                             const struct tensor *value, struct tensor **output)
{
    TRY(kernel_output(call, index, shape, output));

    const struct window all = window_of(*output);
    if (value)
        window_fill(call, &all, value);
    else
        elements_zero((*output)->dtype, (*output)->data, (*output)->count);
    return NULL;
}

struct status *output_writable_copy(struct kernel_call *call, struct tensor **output)
{
    const struct window input = window_of(call->inputs[0]);

    TRY(kernel_output_in_place(call, 0, &input.tensor->shape, 1U << 0, output));
    if ((*output)->data != input.tensor->data)
        window_gather(call, *output, &input);
    return NULL;
}
