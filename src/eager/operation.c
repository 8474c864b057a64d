#include "eager/operation.h"

#include <inttypes.h>

#include "base/hash.h"
#include "eager/execution.h"
#include "exec/missing.h"
#include "tensor/codec.h"

bool operand_is_here(const struct context *context, const struct operand *operand)
{
    return context_has_device(context, operand->device) ||
           (operand->origin.size && context_has_device(context, operand->origin));
}

struct pack *operand_pack(struct context *context, const struct operand *operand)
{
    return operand->tensor ? NULL : catalog_get(&context->handles.packs, KEY_OF(operand->handle));
}

struct status *operand_find(struct context *context, const struct operand *operand,
                            struct tensor **tensor)
{
    if ((*tensor = object_ref(operand->tensor)))
        return NULL;

    struct status *missing = handles_find(&context->handles, operand->handle, tensor);
    struct pack *pack = missing ? operand_pack(context, operand) : NULL;
    if (!pack)
        return missing;
    for (size_t i = 0; i < pack->part_count && !*tensor; i++)
        if (operand_is_here(context, &pack->parts[i]))
            *tensor = object_ref(pack->parts[i].tensor);
    object_unref(pack);
    object_unref(missing);
    return *tensor ? NULL : invalid_argument("no part of a packed tensor is on this task");
}

struct status *check_device(const struct context *context, struct span device)
{
    if (context_has_device(context, device))
        return NULL;
    return invalid_argument("%.*s unknown device: this is %s", SPAN_ARGS(device),
                            context->device->name);
}

struct status *execution_keep(struct execution *execution, size_t result, int64_t output)
{
    struct operation_call *call = execution->call;
    const struct tensor *tensor = execution->results[result];
    struct handle_id id = {execution->operation->id, output};

    if (!tensor)
        return invalid_argument("Retval[%" PRId64 "] does not have value", output);
    if (id.operation == NO_OPERATION_ID) {
        tensor_encode(&call->response, RESPONSE_TENSOR, tensor);
        return NULL;
    }
    shape_encode(&call->response, RESPONSE_SHAPE, &tensor->shape);
    if (tensor->dtype == DT_RESOURCE)
        handle_set_holder(tensor, call->context->id);
    return handles_add(&call->context->handles, id, tensor);
}

/* A component's step has parts on other tasks, so only the client knows when it is over. */
static void leave_step(struct execution *execution, struct status *status)
{
    relay_remove(&execution->from_caller);
    relay_remove(&execution->from_context);
    if (status)
        cancellation_cancel(step_cancellation(execution->step), status);
    step_leave(execution->step);
    if (execution->operation->kind != CALLS_COMPONENT)
        task_clean_up_step(execution->call->context->task, step_id(execution->step));
}

void execution_end(struct execution *execution, struct status *status)
{
    tensors_release(execution->arguments, execution->argument_count);
    tensors_release(execution->results, execution->result_count);
    if (execution->step)
        leave_step(execution, status);
    execution->call->done(execution->call, status);
}

static void ran(void *self, struct status *status)
{
    struct execution *execution = self;
    const struct operation *operation = execution->operation;

    for (size_t i = 0; i < execution->result_count && !status; i++)
        status = execution_keep(execution, i,
                                operation->output_number_count ? operation->output_numbers[i]
                                                               : (int64_t)i);
    execution_end(execution, status);
}

static struct status *enter_step(struct execution *execution)
{
    struct operation_call *call = execution->call;
    struct context *context = call->context;
    bool is_component = execution->operation->kind == CALLS_COMPONENT;
    int64_t id = is_component ? execution->operation->step_id : (int64_t)random_id();
    struct step *step;

    if (id == step_id(context->step))
        return invalid_argument("a step cannot have the id of its context");
    TRY(steps_enter(context->task->steps, id, call->connection, &step));
    struct status *status = arena_adopt(call->arena, object_ref(step));
    if (status) {
        step_leave(step);
        task_clean_up_step(context->task, id);
    } else {
        execution->step = step;
    }
    object_unref(step);
    TRY(status);

    context->operation_count++;
    if (is_component)
        TRY(context_keep_step(context, step));
    execution->from_caller = execution->from_context =
        (struct relay){step_cancellation(step), call->arena};
    TRY(relay_add(&execution->from_caller, call->cancellation));
    return relay_add(&execution->from_context, step_cancellation(context->step));
}

struct status *execution_bind(struct execution *execution, const uint32_t *inputs)
{
    const struct operation *operation = execution->operation;
    struct context *context = execution->call->context;
    const struct plan *plan = execution->plan;

    ARENA_TRY(execution->call->arena, execution->arguments, plan->arguments.count);
    ARENA_TRY(execution->call->arena, execution->results, plan->results.count);
    execution->argument_count = plan->arguments.count;
    execution->result_count = plan->results.count;
    for (size_t i = 0; i < plan->arguments.count; i++) {
        size_t input = inputs ? inputs[i] : i;

        TRY(operand_find(context, &operation->inputs[input], &execution->arguments[i]));
        if (execution->arguments[i]->dtype != plan->arguments.types[i])
            return invalid_argument("input %zu must be %s, not %s", input,
                                    dtype_name(plan->arguments.types[i]),
                                    dtype_name(execution->arguments[i]->dtype));
    }
    execution->scope =
        session_scope(execution->view->session, execution->step, execution->functions);
    return NULL;
}

void execution_run(struct execution *execution, void (*done)(void *context, struct status *status),
                   void *context)
{
    run_start(&(struct run_request){.plan = execution->plan,
                                    .scope = &execution->scope,
                                    .arguments = execution->arguments,
                                    .results = execution->results,
                                    .takes_deferred = execution->operation->id != NO_OPERATION_ID,
                                    .done = done,
                                    .context = context});
}

/* For an op or a component. Takes over the reference to the plan. */
static struct status *start_plan(struct execution *execution)
{
    const struct operation *operation = execution->operation;
    const struct plan *plan = execution->plan;

    TRY(arena_adopt(execution->call->arena, plan));
    if (operation->input_count != plan->arguments.count)
        return invalid_argument("the operation takes %zu inputs, not %zu", plan->arguments.count,
                                operation->input_count);
    if (operation->output_number_count && operation->output_number_count != plan->results.count)
        return invalid_argument("the component has %zu results, not %zu", plan->results.count,
                                operation->output_number_count);
    TRY(execution_bind(execution, NULL));
    /* The two ends of a copy meet in the context's rendezvous. */
    if (operation->kind == CALLS_OP && plan->graph.nodes->role != NODE_PLAIN)
        execution->scope.rendezvous = execution->call->context->step;
    execution_run(execution, ran, execution);
    return NULL;
}

struct first_call {
    struct compilation compilation;
    struct execution *execution;
    Tensorflow__NodeDef *def;
};

/* Consumes `status`. The compiler stops at the first op that we lack, but the user should hear of
 * them all. */
static struct status *name_missing_ops(struct first_call *first, struct status *status)
{
    const struct execution *execution = first->execution;
    struct status *missing = check_for_missing_ops(
        execution->call->context->device, functions_library(execution->functions), &first->def, 1);

    object_unref(missing ? status : NULL);
    return missing ? missing : status;
}

static void compiled(struct compilation *compilation, struct status *status, struct plan *plan)
{
    struct first_call *first = CONTAINER_OF(compilation, struct first_call, compilation);
    struct execution *execution = first->execution;

    execution->plan = plan;
    if (status_code(status) == STATUS_NOT_FOUND)
        status = name_missing_ops(first, status);
    if (status || (status = start_plan(execution)))
        execution_end(execution, status);
}

static struct status *start_component(struct execution *execution, Tensorflow__NodeDef *def)
{
    struct first_call *first;

    TRY(context_find_component(execution->call->context, def->op, &execution->functions));
    TRY(arena_adopt(execution->call->arena, execution->functions));
    if ((execution->plan = functions_find_plan(execution->functions, def->op, ATTRS_OF(def))))
        return start_plan(execution);

    ARENA_TRY(execution->call->arena, first, 1);
    *first = (struct first_call){
        {execution->functions, def->op, ATTRS_OF(def), compiled}, execution, def};
    functions_compile(&first->compilation);
    return NULL;
}

static struct status *start(struct execution *execution)
{
    const struct operation *operation = execution->operation;
    struct context *context = execution->call->context;
    struct arena *arena = execution->call->arena;
    Tensorflow__NodeDef *def;

    TRY(enter_step(execution));
    TRY(check_device(context, operation->device));
    execution->view = context_view(context);
    TRY(arena_adopt(arena, execution->view));
    if (operation->kind == CALLS_OP) {
        TRY(context_op_plan(context, operation->node, &execution->plan));
        return start_plan(execution);
    }

    TRY(message_decode(arena, &tensorflow__node_def__descriptor, wire_reader_of(operation->node),
                       &def));
    if (operation->kind == CALLS_FUNCTION)
        return function_start(execution, def->op);
    return start_component(execution, def);
}

void operation_start(struct operation_call *call, const struct operation *operation)
{
    struct execution *execution = arena_alloc(call->arena, 1, sizeof *execution);

    if (!execution) {
        call->done(call, arena_failure(call->arena));
        return;
    }
    *execution = (struct execution){call, operation, .functions = call->context->functions};

    struct status *status = start(execution);
    if (status)
        execution_end(execution, status);
}

bool operation_has_no_results(struct operation_call *call, const struct operation *operation)
{
    Tensorflow__NodeDef *def;
    struct status *status;
    struct node node;

    if ((status = message_decode(call->arena, &tensorflow__node_def__descriptor,
                                 wire_reader_of(operation->node), &def)) ||
        (status = node_from_def(call->arena, def, functions_library(call->context->functions),
                                (struct attrs){0}, &node))) {
        object_unref(status);
        return false;
    }
    return node.outputs.count == 0;
}
