#include "kernels/flow/basic.h"

#include "kernels/registry.h"

static struct status *prepare_constant(struct kernel_setup *setup)
{
    struct tensor **value = setup->state;

    TRY(kernel_attr_tensor(setup, "value", value));
    if ((*value)->dtype != setup->output_types[0])
        return invalid_argument("the constant's value is %s, but its dtype is %s",
                                dtype_name((*value)->dtype), dtype_name(setup->output_types[0]));
    return NULL;
}

static struct status *run_constant(struct kernel_call *call)
{
    kernel_forward(call, 0, *(struct tensor **)call->state);
    return NULL;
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

/* A placeholder that was fed has been replaced by a receive. */
static struct status *run_placeholder(struct kernel_call *call)
{
    return invalid_argument("You must feed a value for placeholder tensor '%s' with dtype %s",
                            call->name, dtype_name(call->output_types[0]));
}

#define CONSTANT(op)                                                                               \
    {                                                                                              \
        op, run_constant, prepare_constant, sizeof(struct tensor *), .flags = KERNEL_CHEAP         \
    }

static const struct kernel kernels[] = {
    CONSTANT("Const"),
    CONSTANT("HostConst"),
    {"NoOp", run_identity, .flags = KERNEL_CHEAP},
    {"Identity", run_identity, .flags = KERNEL_CHEAP},
    {"IdentityN", run_identity, .flags = KERNEL_CHEAP},
    {"RefIdentity", run_identity, .flags = KERNEL_CHEAP},
    {"StopGradient", run_identity, .flags = KERNEL_CHEAP},
    {"PreventGradient", run_identity, .flags = KERNEL_CHEAP},
    {"GuaranteeConst", run_identity, .flags = KERNEL_CHEAP},
    {"PlaceholderWithDefault", run_identity, .flags = KERNEL_CHEAP},
    {"_EagerConst", run_identity, .flags = KERNEL_CHEAP},
    {"Snapshot", run_snapshot},
    {"Placeholder", run_placeholder, .flags = KERNEL_CHEAP},
    {"PlaceholderV2", run_placeholder, .flags = KERNEL_CHEAP},
};

const struct kernel_family basic_kernels = KERNEL_FAMILY("Constants and identities", kernels);
