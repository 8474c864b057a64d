/* SymbolicGradient: a call of the function that exec/functions.h derives from its attributes. */
#include "graph/gradient.h"
#include "exec/run.h"
#include "kernels/registry.h"

struct first_call {
    struct compilation compilation;
    struct kernel_call *call;
};

static struct status *prepare_gradient(struct kernel_setup *setup)
{
    *(struct attrs *)setup->state = setup->node->attrs;
    return NULL;
}

static void compiled(struct compilation *compilation, struct status *status, struct plan *plan)
{
    object_unref(plan);
    kernel_finish(CONTAINER_OF(compilation, struct first_call, compilation)->call,
                  status ? status : KERNEL_AGAIN);
}

static void returned(void *call, struct status *status)
{
    kernel_finish(call, status);
}

static struct status *run_gradient(struct kernel_call *call)
{
    const struct attrs *attrs = call->state;
    struct functions *functions = kernel_scope(call)->functions;
    struct plan *plan = functions_find_plan(functions, GRADIENT_OP, *attrs);
    struct first_call *first;

    if (!plan) {
        TRY(kernel_scratch(call, 1, sizeof *first, &first));
        *first = (struct first_call){{functions, GRADIENT_OP, *attrs, compiled}, call};
        functions_compile(&first->compilation);
        return KERNEL_PENDING;
    }
    TRY(kernel_keep(call, plan));
    if (plan->arguments.count != call->input_count)
        return invalid_argument("the gradient takes %zu tensor(s), not %zu", plan->arguments.count,
                                call->input_count);
    if (plan->results.count != call->output_count)
        return invalid_argument("SymGrad expects to return %zu tensor(s), but get %zu instead",
                                call->output_count, plan->results.count);
    run_start(&(struct run_request){.plan = plan,
                                    .scope = kernel_scope(call),
                                    .caller = call,
                                    .arguments = call->inputs,
                                    .results = call->outputs,
                                    .done = returned,
                                    .context = call});
    return KERNEL_PENDING;
}

static const struct kernel kernels[] = {
    {"SymbolicGradient", run_gradient, prepare_gradient, sizeof(struct attrs),
     .flags = KERNEL_CHEAP | KERNEL_WAITS},
};

const struct kernel_family gradient_kernels = KERNEL_FAMILY("Control flow", kernels);
