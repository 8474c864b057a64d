/* Joining strings. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/strings/output.h"

struct joining {
    struct span separator;
    bool keep_dims;
};

static struct status *prepare_join(struct kernel_setup *setup)
{
    ((struct joining *)setup->state)->separator = kernel_attr_string(setup, "separator");
    return NULL;
}

static struct status *compose_joined(const void *context, int64_t index, struct buffer *text)
{
    const struct kernel_call *call = context;

    for (size_t i = 0; i < call->input_count; i++) {
        const struct tensor *input = call->inputs[i];

        if (i)
            text_append_span(text, ((const struct joining *)call->state)->separator);
        text_append_span(text, tensor_string(input, input->shape.rank ? index : 0));
    }
    return NULL;
}

static struct status *join(struct kernel_call *call)
{
    const struct shape *shape = SHAPE_SCALAR;

    for (size_t i = 0; i < call->input_count; i++) {
        const struct shape *given = &call->inputs[i]->shape;

        if (!shape->rank)
            shape = given;
        else if (given->rank && !shape_equal(given, shape))
            return invalid_argument("the inputs' shapes do not match: %s and %s",
                                    SHAPE_STRING(shape), SHAPE_STRING(given));
    }
    return output_strings(call, 0, shape, compose_joined, call);
}

/* Some axes of a tensor, the one that varies fastest first. */
struct axes {
    int count;
    int64_t sizes[SHAPE_MAX_RANK], strides[SHAPE_MAX_RANK];
    int64_t positions;
};

static void add_axis(struct axes *axes, const struct shape *shape, int axis)
{
    axes->sizes[axes->count] = shape->dims[axis];
    axes->strides[axes->count++] = shape_product(shape, axis + 1, shape->rank);
    axes->positions *= shape->dims[axis];
}

static int64_t offset_of(const struct axes *axes, int64_t position)
{
    int64_t offset = 0;

    for (int i = 0; i < axes->count; position /= axes->sizes[i++])
        offset += position % axes->sizes[i] * axes->strides[i];
    return offset;
}

struct reduction {
    const struct tensor *input;
    struct span separator;
    struct axes kept, joined;
};

static struct status *prepare_reduce(struct kernel_setup *setup)
{
    ((struct joining *)setup->state)->keep_dims = kernel_attr_bool(setup, "keep_dims");
    return prepare_join(setup);
}

static struct status *compose_reduced(const void *context, int64_t index, struct buffer *text)
{
    const struct reduction *reduction = context;
    int64_t start = offset_of(&reduction->kept, index);

    for (int64_t i = 0; i < reduction->joined.positions; i++) {
        if (i)
            text_append_span(text, reduction->separator);
        text_append_span(text,
                         tensor_string(reduction->input, start + offset_of(&reduction->joined, i)));
    }
    return NULL;
}

static struct status *reduce_join(struct kernel_call *call)
{
    const struct joining *joining = call->state;
    const struct shape *shape = &call->inputs[0]->shape;
    struct reduction reduction = {call->inputs[0], joining->separator, .kept.positions = 1,
                                  .joined.positions = 1};
    bool is_joined[SHAPE_MAX_RANK] = {0};
    struct shape result = {.rank = 0};

    for (int64_t i = 0; i < call->inputs[1]->count; i++) {
        int64_t given = tensor_integer(call->inputs[1], i);
        int64_t axis = given < 0 ? given + shape->rank : given;

        if (axis < 0 || axis >= shape->rank)
            return status_new(STATUS_OUT_OF_RANGE,
                              "Invalid reduction dimension %" PRId64 " for shape %s", given,
                              SHAPE_STRING(shape));
        if (is_joined[axis])
            return invalid_argument("Duplicate reduction dimension %" PRId64, given);
        is_joined[axis] = true;
        add_axis(&reduction.joined, shape, (int)axis);
    }
    for (int axis = shape->rank; axis--;)
        if (!is_joined[axis])
            add_axis(&reduction.kept, shape, axis);
    for (int axis = 0; axis < shape->rank; axis++)
        if (!is_joined[axis] || joining->keep_dims)
            result.dims[result.rank++] = is_joined[axis] ? 1 : shape->dims[axis];
    return output_strings(call, 0, &result, compose_reduced, &reduction);
}

static const struct kernel kernels[] = {
    {"StringJoin", join, prepare_join, sizeof(struct joining)},
    {"ReduceJoin", reduce_join, prepare_reduce, sizeof(struct joining)},
};

const struct kernel_family string_join_kernels = KERNEL_FAMILY("Strings", kernels);
