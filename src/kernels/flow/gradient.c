/* SymbolicGradient: a call of the function that exec/functions.h derives from its attributes. */
#include "graph/gradient.h"
#include "kernels/flow/calls.h"
#include "kernels/registry.h"

static struct status *prepare_gradient(struct kernel_setup *setup)
{
    *(struct callee *)setup->state = (struct callee){GRADIENT_OP, setup->node->attrs};
    return NULL;
}

static struct status *run_gradient(struct kernel_call *call)
{
    const struct callee *callee = call->state;
    struct plan *plan =
        functions_find_plan(kernel_scope(call)->functions, callee->name, callee->attrs);
    size_t results = plan ? plan->results.count : call->output_count;

    object_unref(plan);
    if (results != call->output_count)
        return invalid_argument("SymGrad expects to return %zu tensor(s), but get %zu instead",
                                call->output_count, results);
    return call_callee(call, callee, call->inputs, call->input_count);
}

static const struct kernel kernels[] = {
    {"SymbolicGradient", run_gradient, prepare_gradient, sizeof(struct callee),
     .flags = KERNEL_CHEAP | KERNEL_WAITS},
};

const struct kernel_family gradient_kernels = KERNEL_FAMILY("Control flow", kernels);
