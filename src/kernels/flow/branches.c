/* The primitives of conditionals and loops. Where their outputs go is exec/dataflow.c's part. */
#include "kernels/flow/basic.h"
#include "kernels/registry.h"

static struct status *run_switch(struct kernel_call *call)
{
    int64_t predicate;

    TRY(kernel_input_integer(call, 1, "the predicate", &predicate));
    kernel_forward(call, predicate ? 1 : 0, call->inputs[0]);
    return NULL;
}

/* An index out of range takes the last branch. */
static struct status *run_switch_n(struct kernel_call *call)
{
    int64_t index;

    TRY(kernel_input_integer(call, 1, "the branch index", &index));
    kernel_forward(call, MIN((uint64_t)index, call->output_count - 1), call->inputs[0]);
    return NULL;
}

/* Only the input that arrived first is there. */
static struct status *run_merge(struct kernel_call *call)
{
    int64_t index = 0;

    while (!call->inputs[index])
        index++;
    kernel_forward(call, 0, call->inputs[index]);
    return call->output_count > 1 ? kernel_output_integers(call, 1, SHAPE_SCALAR, &index) : NULL;
}

static struct status *run_select_reference(struct kernel_call *call)
{
    int64_t *index;

    TRY(kernel_check_rank(call, 0, 0, "index"));
    TRY(kernel_input_indices(call, 0, "index", (int64_t)call->input_count - 1, &index));
    kernel_forward(call, 0, call->inputs[*index + 1]);
    return NULL;
}

static const struct kernel kernels[] = {
    {"Switch", run_switch, .flags = KERNEL_CHEAP},
    {"RefSwitch", run_switch, .flags = KERNEL_CHEAP},
    {"_SwitchN", run_switch_n, .flags = KERNEL_CHEAP},
    {"Merge", run_merge, .flags = KERNEL_CHEAP},
    {"RefMerge", run_merge, .flags = KERNEL_CHEAP},
    {"_XlaMerge", run_merge, .flags = KERNEL_CHEAP},
    {"RefSelect", run_select_reference, .flags = KERNEL_CHEAP},
    {"Enter", run_identity, .flags = KERNEL_CHEAP},
    {"RefEnter", run_identity, .flags = KERNEL_CHEAP},
    {"Exit", run_identity, .flags = KERNEL_CHEAP},
    {"RefExit", run_identity, .flags = KERNEL_CHEAP},
    {"NextIteration", run_identity, .flags = KERNEL_CHEAP},
    {"RefNextIteration", run_identity, .flags = KERNEL_CHEAP},
    {"LoopCond", run_identity, .flags = KERNEL_CHEAP},
    {"ControlTrigger", run_identity, .flags = KERNEL_CHEAP},
};

const struct kernel_family branch_kernels = KERNEL_FAMILY("Control flow", kernels);
