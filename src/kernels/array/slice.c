/* Reading and writing slices. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/registry.h"
#include "kernels/variables/access.h"

/* The masks are 32-bit integers, and the last bit is kept for an implied ellipsis. */
#define MAX_TERMS 31

/* Bit i of each describes term i of an expression such as x[1:, ..., None, 3]. */
struct masks {
    uint32_t open_begin, open_end, ellipsis, new_axis, shrink;
};

struct term {
    enum {
        TERM_RANGE,
        TERM_INDEX,
        TERM_NEW_AXIS,
        TERM_ELLIPSIS
    } kind;
    int64_t begin, end, step;
};

struct subscript {
    struct term terms[MAX_TERMS + 1];
    int count;
    int axes_named; /* by ranges and indices; the ellipsis stands for the rest */
};

static struct status *prepare_masks(struct kernel_setup *setup)
{
    struct masks *masks = setup->state;

    masks->open_begin = (uint32_t)kernel_attr_int(setup, "begin_mask");
    masks->open_end = (uint32_t)kernel_attr_int(setup, "end_mask");
    masks->ellipsis = (uint32_t)kernel_attr_int(setup, "ellipsis_mask");
    masks->new_axis = (uint32_t)kernel_attr_int(setup, "new_axis_mask");
    masks->shrink = (uint32_t)kernel_attr_int(setup, "shrink_axis_mask");
    if (masks->ellipsis & (masks->ellipsis - 1))
        return invalid_argument("a slice may have only one ellipsis");
    return NULL;
}

static struct term read_term(const struct kernel_call *call, int i)
{
    const struct masks *masks = call->state;
    const uint32_t bit = UINT32_C(1) << i;
    struct term term = {TERM_RANGE, tensor_integer(call->inputs[1], i),
                        tensor_integer(call->inputs[2], i), tensor_integer(call->inputs[3], i)};

    if (masks->ellipsis & bit)
        term.kind = TERM_ELLIPSIS;
    else if (masks->new_axis & bit)
        term.kind = TERM_NEW_AXIS;
    else if (masks->shrink & bit)
        term.kind = TERM_INDEX;

    if (term.kind == TERM_RANGE && masks->open_begin & bit)
        term.begin = term.step > 0 ? INT64_MIN : INT64_MAX;
    if (term.kind == TERM_RANGE && masks->open_end & bit)
        term.end = term.step > 0 ? INT64_MAX : INT64_MIN;
    return term;
}

/* Reads inputs 1 to 3. The result has exactly one ellipsis. */
static struct status *read_subscript(const struct kernel_call *call, struct subscript *subscript)
{
    const struct shape *begin = &call->inputs[1]->shape, *end = &call->inputs[2]->shape;
    const struct shape *strides = &call->inputs[3]->shape;
    bool has_ellipsis = false;

    subscript->count = subscript->axes_named = 0;
    if (begin->rank != 1 || begin->dims[0] > MAX_TERMS || !shape_equal(begin, end) ||
        !shape_equal(begin, strides))
        return invalid_argument("begin, end and strides must be vectors of one length, at most %d, "
                                "not of shapes %s, %s and %s",
                                MAX_TERMS, SHAPE_STRING(begin), SHAPE_STRING(end),
                                SHAPE_STRING(strides));
    for (int i = 0; i < begin->dims[0]; i++) {
        struct term term = read_term(call, i);

        has_ellipsis |= term.kind == TERM_ELLIPSIS;
        subscript->axes_named += term.kind == TERM_RANGE || term.kind == TERM_INDEX;
        subscript->terms[subscript->count++] = term;
    }
    if (!has_ellipsis)
        subscript->terms[subscript->count++] = (struct term){.kind = TERM_ELLIPSIS};
    return NULL;
}

/* As in Python, a negative bound counts from the end and one out of range stops at the edge. */
static int64_t clamp_bound(int64_t bound, int64_t length, int64_t step)
{
    int64_t lowest = step > 0 ? 0 : -1;

    if (bound < 0)
        bound += length;
    return MIN(MAX(bound, lowest), lowest + length);
}

static struct status *take_range(struct window *slice, struct window_axis axis, struct term term)
{
    if (term.step == 0)
        return invalid_argument("a stride must not be zero");

    int64_t begin = clamp_bound(term.begin, axis.length, term.step);
    int64_t end = clamp_bound(term.end, axis.length, term.step);
    int64_t direction = term.step > 0 ? 1 : -1;
    bool empty = (end - begin) * direction <= 0;

    slice->offset += begin * axis.stride;
    window_append(slice, empty ? 0 : (end - direction - begin) / term.step + 1,
                  axis.stride * term.step);
    return NULL;
}

static struct status *take_index(struct window *slice, struct window_axis axis, struct term term)
{
    if (term.step <= 0)
        return invalid_argument("the stride of a single index must be positive");
    if (term.begin < -axis.length || term.begin >= axis.length)
        return invalid_argument("slice index %" PRId64 " is out of bounds for a dimension of "
                                "%" PRId64,
                                term.begin, axis.length);
    slice->offset += (term.begin < 0 ? term.begin + axis.length : term.begin) * axis.stride;
    return NULL;
}

/* The part of `tensor` that the call's subscript selects. */
static struct status *select_slice(const struct kernel_call *call, const struct tensor *tensor,
                                   struct window *slice)
{
    const struct window whole = window_of(tensor);
    const struct window_axis *axis = whole.axes;
    struct subscript subscript;

    *slice = (struct window){.tensor = tensor};
    TRY(read_subscript(call, &subscript));
    if (subscript.axes_named > whole.rank)
        return invalid_argument("%d indices are too many for shape %s", subscript.axes_named,
                                SHAPE_STRING(&tensor->shape));
    for (int i = 0; i < subscript.count; i++) {
        switch (subscript.terms[i].kind) {
        case TERM_RANGE:
            TRY(take_range(slice, *axis++, subscript.terms[i]));
            break;
        case TERM_INDEX:
            TRY(take_index(slice, *axis++, subscript.terms[i]));
            break;
        case TERM_NEW_AXIS:
            window_append(slice, 1, 0);
            break;
        case TERM_ELLIPSIS:
            for (int named = subscript.axes_named; named < whole.rank; named++)
                slice->axes[slice->rank++] = *axis++;
        }
    }
    if (slice->rank > SHAPE_MAX_RANK)
        return invalid_argument("the slice has more than %d dimensions", SHAPE_MAX_RANK);
    return NULL;
}

static struct status *run_strided_slice(struct kernel_call *call)
{
    struct window slice;

    TRY(select_slice(call, call->inputs[0], &slice));

    const struct shape shape = window_shape(&slice);
    return window_output(call, 0, &slice, &shape);
}

static struct status *run_strided_slice_grad(struct kernel_call *call)
{
    const struct window gradient = window_of(call->inputs[4]);
    struct tensor *output;
    struct window slice;
    struct shape shape;

    TRY(kernel_check_rank(call, 0, 1, "shape"));
    TRY(kernel_input_shape(call, 0, "shape", &shape));
    TRY(output_filled(call, 0, &shape, NULL, &output));
    TRY(select_slice(call, output, &slice));
    shape = window_shape(&slice);
    if (!shape_equal(&shape, &gradient.tensor->shape))
        return invalid_argument("dy has shape %s but the slice has shape %s",
                                SHAPE_STRING(&gradient.tensor->shape), SHAPE_STRING(&shape));
    window_copy(call, &slice, &gradient);
    return NULL;
}

static const struct tensor *owner_of(const struct tensor *tensor)
{
    return tensor->owner ? tensor->owner : tensor;
}

/* Writes nothing unless it succeeds. */
static struct status *assign_slice(struct kernel_call *call, struct tensor *target)
{
    struct tensor *value = call->inputs[4];
    struct window slice, source;

    TRY(select_slice(call, target, &slice));

    const struct shape shape = window_shape(&slice);
    if (shape_product(&shape, 0, shape.rank) == 0)
        return NULL;
    /* In v[1:].assign(v[:-1]), a reference variable is its own source. */
    if (owner_of(value) == owner_of(target)) {
        TRY(tensor_copy(call->inputs[4], &value));
        TRY(kernel_keep(call, value));
    }
    TRY(window_broadcast(value, &shape, &source));
    window_copy(call, &slice, &source);
    return NULL;
}

static struct status *assign_variable_slice(struct kernel_call *call, struct variable *variable)
{
    struct window slice;

    TRY(select_slice(call, variable->value, &slice));

    int64_t first = slice.offset, last = slice.offset;
    for (int axis = 0; axis < slice.rank; axis++) {
        int64_t reach = (slice.axes[axis].length - 1) * slice.axes[axis].stride;

        if (!slice.axes[axis].length)
            return NULL;
        *(reach < 0 ? &first : &last) += reach;
    }
    TRY(variable_open_range(variable, first, last + 1));
    return assign_slice(call, variable->value);
}

static struct status *run_variable_assign(struct kernel_call *call)
{
    return change_variable(call, call->inputs[4]->dtype, assign_variable_slice);
}

static struct status *run_tensor_update(struct kernel_call *call)
{
    struct tensor *output;

    TRY(output_writable_copy(call, &output));
    return assign_slice(call, output);
}

static struct status *run_slice(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0], *begins = call->inputs[1];
    const struct tensor *sizes = call->inputs[2];
    struct window slice = window_of(input);

    if (!shape_equal(&begins->shape, SHAPE_OF(slice.rank)) ||
        !shape_equal(&sizes->shape, &begins->shape))
        return invalid_argument("begin and size must be vectors of length %d, not of shapes %s "
                                "and %s",
                                slice.rank, SHAPE_STRING(&begins->shape),
                                SHAPE_STRING(&sizes->shape));
    for (int axis = 0; axis < slice.rank; axis++) {
        int64_t begin = tensor_integer(begins, axis), size = tensor_integer(sizes, axis);
        int64_t rest = input->shape.dims[axis] - begin;

        if (begin < 0 || rest < 0 || size < -1 || size > rest)
            return invalid_argument("begin %" PRId64 " and size %" PRId64
                                    " do not fit axis %d of shape %s",
                                    begin, size, axis, SHAPE_STRING(&input->shape));
        window_narrow(&slice, axis, begin, size == -1 ? rest : size);
    }

    const struct shape shape = window_shape(&slice);
    return window_output(call, 0, &slice, &shape);
}

#define STRIDED(op, run)                                                                           \
    {                                                                                              \
        op, run, prepare_masks, sizeof(struct masks), .types = { {"Index", DTYPES_INTEGER} }       \
    }

static const struct kernel kernels[] = {
    {"Slice", run_slice, .types = {{"Index", DTYPES_INDEX}}},
    STRIDED("StridedSlice", run_strided_slice),
    STRIDED("StridedSliceGrad", run_strided_slice_grad),
    STRIDED("StridedSliceAssign", run_variable_assign),
    STRIDED("ResourceStridedSliceAssign", run_variable_assign),
    STRIDED("TensorStridedSliceUpdate", run_tensor_update),
};

const struct kernel_family slice_kernels = KERNEL_FAMILY("Slicing and joining", kernels);
