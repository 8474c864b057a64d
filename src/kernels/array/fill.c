/* Ops that make a tensor out of one or two values. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/containers/tensor_list.h"
#include "kernels/registry.h"
#include "tensor/numeric.h"

static struct status *run_fill(struct kernel_call *call)
{
    const struct tensor *value = call->inputs[1];
    struct tensor *output;
    struct shape shape;

    TRY(kernel_input_shape(call, 0, "dims", &shape));
    if (value->count != 1 || value->shape.rank > 1)
        return invalid_argument("value must be a scalar, not of shape %s",
                                SHAPE_STRING(&value->shape));
    return output_filled(call, 0, &shape, value, &output);
}

static struct status *run_zeros_like(struct kernel_call *call)
{
    struct tensor *output;

    if (call->inputs[0]->dtype == DT_VARIANT)
        return tensor_zeros_like(call, call->inputs[0], &call->outputs[0]);
    return output_filled(call, 0, &call->inputs[0]->shape, NULL, &output);
}

#define STORE_ONE(dtype, tag, element)                                                             \
    case dtype:                                                                                    \
        *(tag##_stored *)(element) = tag##_store(1);                                               \
        break;

static struct status *run_ones_like(struct kernel_call *call)
{
    struct tensor *one, *output;

    TRY(kernel_temporary(call, call->output_types[0], SHAPE_SCALAR, &one));
    switch (one->dtype) {
        EACH_NUMBER(STORE_ONE, one->data)
    default:
        *(b8_stored *)one->data = true;
    }
    return output_filled(call, 0, &call->inputs[0]->shape, one, &output);
}

/* Zeroed whatever `init` says, or one client could read what another left in memory. */
static struct status *run_empty(struct kernel_call *call)
{
    struct tensor *output;
    struct shape shape;

    TRY(kernel_check_rank(call, 0, 1, "shape"));
    TRY(kernel_input_shape(call, 0, "shape", &shape));
    return output_filled(call, 0, &shape, NULL, &output);
}

static struct status *run_deep_copy(struct kernel_call *call)
{
    struct tensor *output;

    return output_writable_copy(call, &output);
}

static struct status *prepare_one_hot(struct kernel_setup *setup)
{
    int64_t *axis = setup->state;

    *axis = kernel_attr_int(setup, "axis");
    return *axis < -1 ? invalid_argument("axis %" PRId64 " is below -1", *axis) : NULL;
}

static struct status *run_one_hot(struct kernel_call *call)
{
    const struct tensor *indices = call->inputs[0], *on = call->inputs[2], *off = call->inputs[3];
    struct shape shape = {0};
    struct tensor *output;
    int64_t depth;
    int axis;

    TRY(shape_axis(indices->shape.rank + 1, *(const int64_t *)call->state, &axis));
    TRY(kernel_input_integer(call, 1, "depth", &depth));
    TRY(kernel_check_rank(call, 2, 0, "on_value"));
    TRY(kernel_check_rank(call, 3, 0, "off_value"));
    TRY(shape_append_range(&shape, &indices->shape, 0, axis));
    TRY(shape_append(&shape, depth));
    TRY(shape_append_range(&shape, &indices->shape, axis, indices->shape.rank));
    TRY(output_filled(call, 0, &shape, off, &output));

    int64_t inner = shape_product(&indices->shape, axis, indices->shape.rank);
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t hot = tensor_integer(indices, i);

        if (hot >= 0 && hot < depth)
            elements_copy(on->dtype,
                          tensor_element(output, (i / inner * depth + hot) * inner + i % inner),
                          on->data, 1);
    }
    return NULL;
}

/* The zero of a variant depends on what it holds. */
#define DTYPES_WITH_ZERO (~(DT_BIT(DT_VARIANT) | DT_BIT(DT_RESOURCE)))

static const struct kernel kernels[] = {
    {"Fill", run_fill, .types = {{"index_type", DTYPES_INDEX}}},
    {"ZerosLike", run_zeros_like, .types = {{"T", ~DT_BIT(DT_RESOURCE)}}},
    {"OnesLike", run_ones_like, .types = {{"T", DTYPES_NUMBER | DT_BIT(DT_BOOL)}}},
    {"Empty", run_empty, .types = {{"dtype", DTYPES_WITH_ZERO}}},
    {"DeepCopy", run_deep_copy},
    {"OneHot", run_one_hot, prepare_one_hot, sizeof(int64_t), .types = {{"TI", DTYPES_INTEGER}}},
};

const struct kernel_family fill_kernels = KERNEL_FAMILY("Making tensors", kernels);
