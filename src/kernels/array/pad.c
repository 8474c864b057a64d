/* Surrounding a tensor with a constant or with its own reflection. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/registry.h"

struct margins {
    int64_t before[SHAPE_MAX_RANK], after[SHAPE_MAX_RANK];
    struct shape padded;
};

static struct status *read_margins(const struct kernel_call *call, struct margins *margins)
{
    const struct shape *shape = &call->inputs[0]->shape;
    const struct tensor *paddings = call->inputs[1];

    *margins = (struct margins){.padded = *shape};
    if (!shape_equal(&paddings->shape, SHAPE_OF(shape->rank, 2)))
        return invalid_argument(
            "paddings must have shape [%d,2], a row for each axis of the input, not %s",
            shape->rank, SHAPE_STRING(&paddings->shape));
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t before = tensor_integer(paddings, 2 * axis);
        int64_t after = tensor_integer(paddings, 2 * axis + 1);
        int64_t *length = &margins->padded.dims[axis];

        if (before < 0 || after < 0 || __builtin_add_overflow(*length, before, length) ||
            __builtin_add_overflow(*length, after, length))
            return invalid_argument("cannot pad axis %d by %" PRId64 " and %" PRId64, axis, before,
                                    after);
        margins->before[axis] = before;
        margins->after[axis] = after;
    }
    return NULL;
}

/* Copies the input to its place in the output, and returns that place. */
static struct window copy_middle(const struct kernel_call *call, const struct margins *margins,
                                 struct tensor *output)
{
    const struct window input = window_of(call->inputs[0]);
    struct window middle = window_of(output);

    for (int axis = 0; axis < middle.rank; axis++)
        window_narrow(&middle, axis, margins->before[axis], input.axes[axis].length);
    window_copy(call, &middle, &input);
    return middle;
}

/* The window's part from `begin` along one axis, which may lie outside of it. */
static struct window beside(struct window window, int axis, int64_t begin, int64_t length)
{
    window_narrow(&window, axis, begin, length);
    return window;
}

static struct status *run_pad(struct kernel_call *call)
{
    struct tensor *value, *output;
    struct margins margins;

    TRY(read_margins(call, &margins));
    if (call->input_count > 2) {
        TRY(kernel_check_rank(call, 2, 0, "constant_values"));
        value = call->inputs[2];
    } else {
        TRY(tensor_zeros(call->output_types[0], SHAPE_SCALAR, &value));
        TRY(kernel_keep(call, value));
    }
    TRY(kernel_output(call, 0, &margins.padded, &output));

    struct window done = copy_middle(call, &margins, output);
    for (int axis = done.rank - 1; axis >= 0; axis--) {
        struct window before = beside(done, axis, -margins.before[axis], margins.before[axis]);
        struct window after = beside(done, axis, done.axes[axis].length, margins.after[axis]);

        window_fill(call, &before, value);
        window_fill(call, &after, value);
        window_narrow(&done, axis, -margins.before[axis], margins.padded.dims[axis]);
    }
    return NULL;
}

/* The state is how many elements at the edge are left out of the reflection. */
static struct status *prepare_mirror_pad(struct kernel_setup *setup)
{
    struct span mode = kernel_attr_string(setup, "mode");
    int64_t *skipped = setup->state;

    *skipped = span_equal(mode, span_of("REFLECT"));
    if (!*skipped && !span_equal(mode, span_of("SYMMETRIC")))
        return invalid_argument("mode must be REFLECT or SYMMETRIC, not '%.*s'", SPAN_ARGS(mode));
    return NULL;
}

static void reflect(const struct kernel_call *call, const struct window *done, int axis,
                    int64_t to_begin, int64_t from_begin, int64_t length)
{
    struct window to = beside(*done, axis, to_begin, length);
    struct window from = beside(*done, axis, from_begin, length);

    window_flip(&from, axis);
    window_copy(call, &to, &from);
}

static struct status *run_mirror_pad(struct kernel_call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    const int64_t skipped = *(const int64_t *)call->state;
    struct margins margins;
    struct tensor *output;

    TRY(read_margins(call, &margins));
    for (int axis = 0; axis < shape->rank; axis++)
        if (MAX(margins.before[axis], margins.after[axis]) > shape->dims[axis] - skipped)
            return invalid_argument(
                "axis %d of shape %s is too short to mirror by %" PRId64 " and %" PRId64, axis,
                SHAPE_STRING(shape), margins.before[axis], margins.after[axis]);
    TRY(kernel_output(call, 0, &margins.padded, &output));

    struct window done = copy_middle(call, &margins, output);
    for (int axis = done.rank - 1; axis >= 0; axis--) {
        int64_t before = margins.before[axis], after = margins.after[axis];

        reflect(call, &done, axis, -before, skipped, before);
        reflect(call, &done, axis, shape->dims[axis], shape->dims[axis] - skipped - after, after);
        window_narrow(&done, axis, -before, margins.padded.dims[axis]);
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"Pad", run_pad, .types = {{"Tpaddings", DTYPES_INDEX}}},
    {"PadV2", run_pad, .types = {{"Tpaddings", DTYPES_INDEX}}},
    {"MirrorPad", run_mirror_pad, prepare_mirror_pad, sizeof(int64_t),
     .types = {{"Tpaddings", DTYPES_INDEX}}},
};

const struct kernel_family pad_kernels = KERNEL_FAMILY("Slicing and joining", kernels);
