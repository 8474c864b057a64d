#include "kernels/flow/basic.h"

#include "graph/graph.h"
#include "kernels/registry.h"
#include "tensor/codec.h"
#include "tensor/deferred.h"

/* One that initialises a variable is decoded at each run. If the graph kept it, the first update
 * would copy it, and the variable would be in memory twice. */
struct constant {
    struct tensor *value; /* NULL for such a one */
    struct span encoded;
    size_t bytes;
};

static struct status *prepare_constant(struct kernel_setup *setup)
{
    struct constant *constant = setup->state;
    enum dtype dtype;

    constant->encoded = span_of_bytes(attrs_find(setup->node->attrs, "value")->tensor);
    TRY(tensor_measure(wire_reader_of(constant->encoded), &dtype, &constant->bytes));
    if (dtype != setup->output_types[0])
        return invalid_argument("the constant's value is %s, but its dtype is %s",
                                dtype_name(dtype), dtype_name(setup->output_types[0]));
    if ((setup->consumers & KERNEL_ASSIGNS) && constant->bytes >= DEFERRED_MIN_BYTES)
        return NULL;
    return kernel_attr_tensor(setup, "value", &constant->value);
}

static struct status *run_constant(struct kernel_call *call)
{
    const struct constant *constant = call->state;

    if (constant->value) {
        kernel_forward(call, 0, constant->value);
        return NULL;
    }
    TRY(kernel_expect_work(constant->bytes));
    return tensor_decode(wire_reader_of(constant->encoded), &call->outputs[0]);
}

struct status *run_identity(struct kernel_call *call)
{
    for (size_t i = 0; i < call->output_count; i++)
        kernel_forward(call, i, call->inputs[i]);
    return NULL;
}

/* Unlike Identity, it does not go on showing a reference variable's updates. */
static struct status *run_snapshot(struct kernel_call *call)
{
    if (tensor_is_exclusive(call->inputs[0]))
        return run_identity(call);
    return tensor_copy(call->inputs[0], &call->outputs[0]);
}

static struct status *prepare_guarantee(struct kernel_setup *setup)
{
    if (setup->input_types[0] == DT_RESOURCE)
        return invalid_argument("the input cannot be a resource variable: its value may change");
    return NULL;
}

static struct status *prepare_placeholder(struct kernel_setup *setup)
{
    return kernel_attr_shape(setup, "shape", setup->state);
}

/* A placeholder that was fed has been replaced by a receive. */
static struct status *run_placeholder(struct kernel_call *call)
{
    return invalid_argument(
        "You must feed a value for placeholder tensor '%s' with dtype %s and shape %s", call->name,
        dtype_name(call->output_types[0]), PARTIAL_SHAPE_STRING(call->state));
}

#define CONSTANT(op)                                                                               \
    {                                                                                              \
        op, run_constant, prepare_constant, sizeof(struct constant), .flags = KERNEL_CHEAP         \
    }

static const struct kernel kernels[] = {
    CONSTANT("Const"),
    CONSTANT("HostConst"),
    {"NoOp", run_identity, .flags = KERNEL_CHEAP},
    {"Identity", run_identity, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"IdentityN", run_identity, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"RefIdentity", run_identity, .flags = KERNEL_CHEAP},
    {"StopGradient", run_identity, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"PreventGradient", run_identity, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"GuaranteeConst", run_identity, prepare_guarantee, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"PlaceholderWithDefault", run_identity, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"_EagerConst", run_identity, .flags = KERNEL_CHEAP | KERNEL_FORWARDS},
    {"Snapshot", run_snapshot},
    {"Placeholder", run_placeholder, prepare_placeholder, sizeof(struct shape),
     .flags = KERNEL_CHEAP},
    {"PlaceholderV2", run_placeholder, prepare_placeholder, sizeof(struct shape),
     .flags = KERNEL_CHEAP},
};

const struct kernel_family basic_kernels = KERNEL_FAMILY("Constants and identities", kernels);
