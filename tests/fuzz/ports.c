#include "fuzz/ports.h"

#include "kernels/registry.h"

struct tensor *ports[PORT_COUNT];
const struct kernel_call *held_call;

struct hold {
    struct cancel_hook hook;
    struct kernel_call *call;
};

static struct tensor **port_of(const struct kernel_call *call)
{
    uint64_t index = 0;

    span_to_unsigned(span_of(call->name), 10, &index);
    return &ports[index % PORT_COUNT];
}

static struct status *run_in(struct kernel_call *call)
{
    call->outputs[0] = *port_of(call);
    *port_of(call) = NULL;
    return NULL;
}

static struct status *run_out(struct kernel_call *call)
{
    object_unref(*port_of(call));
    *port_of(call) = object_ref(call->inputs[0]);
    if (call->output_count)
        kernel_forward(call, 0, call->inputs[0]);
    return NULL;
}

static void let_go(struct cancel_hook *hook, struct status *reason)
{
    kernel_finish(CONTAINER_OF(hook, struct hold, hook)->call, object_ref(reason));
}

static struct status *run_hold(struct kernel_call *call)
{
    struct hold *hold;

    TRY(kernel_scratch(call, 1, sizeof *hold, &hold));
    *hold = (struct hold){.hook.cancelled = let_go, .call = call};
    held_call = call;
    TRY(cancellation_add(call->cancellation, &hold->hook));
    return KERNEL_PENDING;
}

const struct kernel *find_kernel_or_port(const char *op)
{
    static const struct kernel kernels[] = {
        {PORT_IN, run_in, .flags = KERNEL_CHEAP},
        {PORT_OUT, run_out, .flags = KERNEL_CHEAP},
        {PORT_IN_REFERENCE, run_in, .flags = KERNEL_CHEAP},
        {PORT_OUT_REFERENCE, run_out, .flags = KERNEL_CHEAP},
        {PORT_HOLD, run_hold, .flags = KERNEL_CHEAP | KERNEL_WAITS},
    };

    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
        if (string_equal(op, kernels[i].op))
            return &kernels[i];
    return kernel_find(op);
}
