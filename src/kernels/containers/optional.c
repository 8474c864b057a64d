/* Optionals, in which the branches of a conditional leave values for its gradient. */
#include <inttypes.h>

#include "kernels/containers/tensor_list.h"
#include "kernels/registry.h"

struct declared_shapes {
    const struct shape *shapes;
    size_t count;
};

static struct status *wrap(struct kernel_call *call)
{
    struct tensor_list_header header = {.has_value = call->input_count > 0};
    struct tensor_list *optional;

    TRY(kernel_output_list(call, &optional_type, &header, call->input_count, &optional));
    for (size_t i = 0; i < call->input_count; i++)
        TRY(tensor_list_set(optional, i, call->inputs[i]));
    return NULL;
}

static struct status *has_value(struct kernel_call *call)
{
    const struct tensor_list *optional;

    TRY(kernel_input_list(call, 0, &optional_type, &optional));
    return kernel_output_bool(call, 0, optional->header.has_value);
}

static struct status *prepare_unwrap(struct kernel_setup *setup)
{
    struct declared_shapes *declared = setup->state;

    TRY(kernel_attr_shapes(setup, "output_shapes", &declared->shapes, &declared->count));
    if (declared->count != setup->output_count)
        return invalid_argument("%zu output types need as many shapes, not %zu",
                                setup->output_count, declared->count);
    return NULL;
}

static struct status *unwrap(struct kernel_call *call)
{
    const struct declared_shapes *declared = call->state;
    const struct tensor_list *optional;

    TRY(kernel_input_list(call, 0, &optional_type, &optional));
    if (!optional->header.has_value)
        return invalid_argument("The given optional does not have a value.");
    if ((size_t)optional->pieces.count != call->output_count)
        return invalid_argument("the optional has %" PRId64 " components, not %zu",
                                optional->pieces.count, call->output_count);
    for (size_t i = 0; i < call->output_count; i++) {
        const struct tensor *value = optional->pieces.items[i];

        if (value->dtype != call->output_types[i] ||
            !shape_is_compatible(&declared->shapes[i], &value->shape))
            return invalid_argument("component %zu is %s of shape %s, not %s of shape %s", i,
                                    dtype_name(value->dtype), SHAPE_STRING(&value->shape),
                                    dtype_name(call->output_types[i]),
                                    SHAPE_STRING(&declared->shapes[i]));
        kernel_forward(call, i, value);
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"OptionalNone", wrap, .flags = KERNEL_CHEAP},
    {"OptionalFromValue", wrap, .flags = KERNEL_CHEAP},
    {"OptionalHasValue", has_value},
    {"OptionalGetValue", unwrap, prepare_unwrap, sizeof(struct declared_shapes)},
};

const struct kernel_family optional_kernels =
    KERNEL_FAMILY("Stacks, tensor arrays and lists", kernels);
