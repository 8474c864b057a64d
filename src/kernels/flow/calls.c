/* Ops that call functions. Each starts a run of the callee and waits for it without a thread. */
#include "kernels/flow/calls.h"

#include "kernels/registry.h"

struct callees {
    struct callee *list;
    size_t count;
};

struct loop {
    struct kernel_call *call;
    struct plan *condition, *body;
    struct tensor **arguments; /* as many as the loop has variables */
    struct tensor *verdict;
};

static struct callee callee_of(const Tensorflow__NameAttrList *function)
{
    return (struct callee){function->name, ATTRS_OF(function)};
}

/* The row's detail lists the attributes that hold functions, in the order of their indices. */
static struct status *prepare_callees(struct kernel_setup *setup)
{
    const struct node *node = setup->node;
    const char *const *names = setup->kernel->detail;
    struct callees *callees = setup->state;
    struct buffer list = {0};

    if (node->calls_function)
        buffer_append(&list, &(struct callee){node->op, node->attrs}, sizeof(struct callee));
    for (; *names && !node->calls_function; names++) {
        const Tensorflow__AttrValue *value = attrs_find(node->attrs, *names);
        bool single = value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC;

        for (size_t i = 0; i < (single ? 1 : attr_list(value)->n_func); i++) {
            struct callee callee = callee_of(single ? value->func : value->list->func[i]);
            buffer_append(&list, &callee, sizeof callee);
        }
    }
    return arena_take_array(setup->arena, &list, sizeof(struct callee), &callees->list,
                            &callees->count);
}

struct first_call {
    struct compilation compilation;
    struct kernel_call *call;
};

static void compiled(struct compilation *compilation, struct status *status, struct plan *plan)
{
    object_unref(plan);
    kernel_finish(CONTAINER_OF(compilation, struct first_call, compilation)->call,
                  status ? status : KERNEL_AGAIN);
}

static NEVER_NULL struct status *compile_and_retry(struct kernel_call *call,
                                                   const struct callee *callee)
{
    struct first_call *first;

    TRY(kernel_scratch(call, 1, sizeof *first, &first));
    *first = (struct first_call){
        {kernel_scope(call)->functions, callee->name, callee->attrs, compiled}, call};
    functions_compile(&first->compilation);
    return KERNEL_PENDING;
}

static struct status *find_plan(struct kernel_call *call, const struct callee *callee,
                                size_t argument_count, size_t result_count, struct plan **plan)
{
    if (!(*plan = functions_find_plan(kernel_scope(call)->functions, callee->name, callee->attrs)))
        return compile_and_retry(call, callee);
    TRY(kernel_keep(call, *plan));
    if ((*plan)->arguments.count != argument_count || (*plan)->results.count != result_count)
        return invalid_argument("function %s takes %zu arguments and gives %zu results, not %zu "
                                "and %zu",
                                callee->name, (*plan)->arguments.count, (*plan)->results.count,
                                argument_count, result_count);
    return NULL;
}

static void returned(void *call, struct status *status)
{
    kernel_finish(call, status);
}

struct status *call_callee(struct kernel_call *call, const struct callee *callee,
                           struct tensor **arguments, size_t count)
{
    struct plan *plan;

    TRY(find_plan(call, callee, count, call->output_count, &plan));
    run_start(&(struct run_request){.plan = plan,
                                    .scope = kernel_scope(call),
                                    .caller = call,
                                    .arguments = arguments,
                                    .results = call->outputs,
                                    .done = returned,
                                    .context = call});
    return KERNEL_PENDING;
}

static const struct callee *callee_at(const struct kernel_call *call, size_t index)
{
    return &((const struct callees *)call->state)->list[index];
}

static struct status *call_function(struct kernel_call *call, size_t index, size_t first)
{
    return call_callee(call, callee_at(call, index), call->inputs + first,
                       call->input_count - first);
}

static struct status *run_call(struct kernel_call *call)
{
    return call_function(call, 0, 0);
}

/* A scalar is true unless it is zero or empty; any other tensor, if it has elements. */
static struct status *truth_of(const struct tensor *tensor, bool *truth)
{
    if (tensor->shape.rank)
        *truth = tensor->count > 0;
    else if (tensor->dtype == DT_STRING)
        *truth = tensor_string(tensor, 0).size > 0;
    else if (tensor->dtype == DT_BOOL)
        *truth = tensor_integer(tensor, 0);
    else if (dtype_in(tensor->dtype, DTYPES_REAL))
        *truth = tensor_real(tensor, 0) != 0;
    else
        return invalid_argument("%s cannot be converted to a boolean", dtype_name(tensor->dtype));
    return NULL;
}

static struct status *run_to_bool(struct kernel_call *call)
{
    bool truth;

    TRY(truth_of(call->inputs[0], &truth));
    return kernel_output_bool(call, 0, truth);
}

static struct status *run_if(struct kernel_call *call)
{
    bool truth;

    TRY(truth_of(call->inputs[0], &truth));
    return call_function(call, truth, 1);
}

/* An index out of range takes the last branch. */
static struct status *run_case(struct kernel_call *call)
{
    const struct callees *branches = call->state;
    int64_t index;

    TRY(kernel_input_integer(call, 0, "branch_index", &index));
    return call_function(call, MIN((uint64_t)index, branches->count - 1), 1);
}

/* The loop's variables are the call's outputs between turns. */
static void start_part(struct loop *loop, struct plan *plan, struct tensor **results,
                       void (*done)(void *, struct status *))
{
    run_start(&(struct run_request){.plan = plan,
                                    .scope = kernel_scope(loop->call),
                                    .caller = loop->call,
                                    .arguments = loop->arguments,
                                    .results = results,
                                    .done = done,
                                    .context = loop});
}

static void tested(void *context, struct status *status);

static void test_condition(void *context, struct status *status)
{
    struct loop *loop = context;
    struct kernel_call *call = loop->call;

    tensors_release(loop->arguments, call->output_count);
    if (status) {
        kernel_finish(call, status);
        return;
    }
    for (size_t i = 0; i < call->output_count; i++)
        loop->arguments[i] = object_ref(call->outputs[i]);
    start_part(loop, loop->condition, &loop->verdict, tested);
}

static void tested(void *context, struct status *status)
{
    struct loop *loop = context;
    struct kernel_call *call = loop->call;
    bool goes_on = false;

    if (!status)
        status = loop->verdict ? truth_of(loop->verdict, &goes_on)
                               : invalid_argument("the loop's condition has no value");
    tensors_release(&loop->verdict, 1);
    tensors_release(loop->arguments, call->output_count);
    if (!goes_on) {
        kernel_finish(call, status);
        return;
    }
    for (size_t i = 0; i < call->output_count; i++) {
        loop->arguments[i] = call->outputs[i];
        call->outputs[i] = NULL;
    }
    start_part(loop, loop->body, call->outputs, test_condition);
}

static struct status *run_while(struct kernel_call *call)
{
    struct loop *loop;

    TRY(kernel_scratch(call, 1, sizeof *loop, &loop));
    *loop = (struct loop){.call = call, .arguments = call->inputs};
    TRY(find_plan(call, callee_at(call, 0), call->input_count, 1, &loop->condition));
    TRY(find_plan(call, callee_at(call, 1), call->input_count, call->output_count, &loop->body));
    for (size_t i = 0; i < call->output_count; i++)
        kernel_forward(call, i, call->inputs[i]);
    test_condition(loop, NULL);
    return KERNEL_PENDING;
}

/* Stands in for a result that this branch of a conditional does not compute. */
static struct status *run_fake_parameter(struct kernel_call *call)
{
    return tensor_zeros(call->output_types[0], call->state, &call->outputs[0]);
}

static struct status *prepare_fake_parameter(struct kernel_setup *setup)
{
    struct shape *shape = setup->state;

    TRY(kernel_attr_shape(setup, "shape", shape));
    shape->rank = MAX(shape->rank, 0);
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = MAX(shape->dims[i], 0);
    return NULL;
}

#define CALLING(op, run, flags, ...)                                                               \
    {                                                                                              \
        op, run, prepare_callees, sizeof(struct callees),                                          \
            (const char *const[]){__VA_ARGS__, NULL}, KERNEL_CHEAP | KERNEL_WAITS | (flags)        \
    }

static const struct kernel kernels[] = {
    CALLING("PartitionedCall", run_call, KERNEL_KEEPS, "f"),
    CALLING("StatefulPartitionedCall", run_call, KERNEL_KEEPS, "f"),
    CALLING("XlaLaunch", run_call, 0, "function"),
    CALLING("XlaLaunchV2", run_call, 0, "function"),
    CALLING("If", run_if, 0, "else_branch", "then_branch"),
    CALLING("StatelessIf", run_if, 0, "else_branch", "then_branch"),
    CALLING("Case", run_case, 0, "branches"),
    CALLING("StatelessCase", run_case, 0, "branches"),
    CALLING("While", run_while, 0, "cond", "body"),
    CALLING("StatelessWhile", run_while, 0, "cond", "body"),
    {"ToBool", run_to_bool, .flags = KERNEL_CHEAP},
    {"FakeParam", run_fake_parameter, prepare_fake_parameter, sizeof(struct shape)},
};

const struct kernel_family call_kernels = KERNEL_FAMILY("Control flow", kernels);
