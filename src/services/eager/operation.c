#include "services/eager/operation.h"

#include "base/hash.h"
#include "exec/missing.h"
#include "state/step_scope.h"
#include "tensor/codec.h"

/* Passes a cancellation on to the step. While it may still fire, it holds the arena. */
struct relay {
    struct cancel_hook hook;
    struct cancellation *source; /* NULL unless it has been added */
    struct step *step;
    struct arena *arena;
};

/* It lives in the call's arena, which also keeps what it points to. */
struct execution {
    struct operation_call *call;
    const struct operation *operation;
    struct view *view;
    struct functions *functions;
    struct plan *plan;
    struct tensor **arguments, **results;
    size_t result_count;

    struct step *step; /* set once it has been admitted */
    struct step_scope scope;
    struct relay from_caller, from_context;
};

bool operand_is_here(const struct context *context, const struct operand *operand)
{
    return context_has_device(context, operand->device) ||
           (operand->origin.size && context_has_device(context, operand->origin));
}

struct status *operand_find(struct context *context, const struct operand *operand, bool unpack,
                            struct tensor **tensor)
{
    if (!operand->tensor)
        return handles_find(&context->handles, operand->handle, unpack, tensor);
    *tensor = object_ref(operand->tensor);
    return NULL;
}

struct status *check_device(const struct context *context, struct span device)
{
    if (context_has_device(context, device))
        return NULL;
    return invalid_argument("%.*s unknown device: this is %s", SPAN_ARGS(device),
                            context->environment->device);
}

static void relay_fire(struct cancel_hook *hook, struct status *reason)
{
    struct relay *relay = CONTAINER_OF(hook, struct relay, hook);

    cancellation_cancel(step_cancellation(relay->step), reason);
    object_unref(relay->arena);
}

static struct status *relay_add(struct relay *relay, const struct execution *execution,
                                struct cancellation *source)
{
    *relay = (struct relay){.hook.cancelled = relay_fire,
                            .step = execution->step,
                            .arena = object_ref(execution->call->arena)};

    struct status *status = cancellation_add(source, &relay->hook);
    if (status)
        object_unref(relay->arena);
    else
        relay->source = source;
    return status;
}

static void relay_remove(struct relay *relay)
{
    if (relay->source && cancellation_remove(relay->source, &relay->hook))
        object_unref(relay->arena);
}

static struct status *keep_result(struct execution *execution, size_t index)
{
    const struct operation *operation = execution->operation;
    struct operation_call *call = execution->call;
    const struct tensor *tensor = execution->results[index];
    struct handle_id id = {operation->id, operation->output_number_count
                                              ? operation->output_numbers[index]
                                              : (int64_t)index};

    if (!tensor)
        return invalid_argument("Retval[%zu] does not have value", index);
    if (operation->id == NO_OPERATION_ID) {
        tensor_encode(&call->response, RESPONSE_TENSOR, tensor);
        return NULL;
    }
    shape_encode(&call->response, RESPONSE_SHAPE, &tensor->shape);
    if (operation->kind == CALLS_FUNCTION)
        wire_write_bytes_field(&call->response, RESPONSE_DEVICE, span_of(""));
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
        worker_clean_up_step(execution->call->context->worker, step_id(execution->step));
}

/* Consumes `status`. */
static void finish(void *self, struct status *status)
{
    struct execution *execution = self;

    for (size_t i = 0; i < execution->result_count && !status; i++)
        status = keep_result(execution, i);
    tensors_release(execution->results, execution->result_count);
    if (execution->arguments)
        tensors_release(execution->arguments, execution->operation->input_count);
    if (execution->step)
        leave_step(execution, status);
    execution->call->done(execution->call, status);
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
    TRY(steps_enter(context->worker->steps, id, call->connection, &step));
    struct status *status = arena_adopt(call->arena, object_ref(step));
    if (status) {
        step_leave(step);
        worker_clean_up_step(context->worker, id);
    } else {
        execution->step = step;
    }
    object_unref(step);
    TRY(status);

    context->operation_count++;
    if (is_component)
        TRY(context_keep_step(context, step));
    TRY(relay_add(&execution->from_caller, execution, call->cancellation));
    return relay_add(&execution->from_context, execution, step_cancellation(context->step));
}

/* The compiler stops at the first op that we lack, but the user should hear of them all. */
static struct status *find_function_plan(struct execution *execution, Tensorflow__NodeDef *def)
{
    struct status *status =
        functions_plan(execution->functions, def->op, ATTRS_OF(def), &execution->plan);

    if (status_code(status) != STATUS_NOT_FOUND)
        return status;

    struct status *missing = check_for_missing_ops(
        execution->call->context->environment, functions_library(execution->functions), &def, 1);
    object_unref(missing ? status : NULL);
    return missing ? missing : status;
}

static struct status *find_plan(struct execution *execution)
{
    const struct operation *operation = execution->operation;
    struct context *context = execution->call->context;
    struct arena *arena = execution->call->arena;
    Tensorflow__NodeDef *def;

    execution->functions = context->functions;
    if (operation->kind == CALLS_OP)
        return context_op_plan(context, operation->node, &execution->plan);

    TRY(message_decode(arena, &tensorflow__node_def__descriptor, wire_reader_of(operation->node),
                       &def));
    def->name = def->op;
    if (operation->kind == CALLS_COMPONENT) {
        TRY(context_find_component(context, def->op, &execution->functions));
        TRY(arena_adopt(arena, execution->functions));
    }
    return find_function_plan(execution, def);
}

static struct status *find_arguments(struct execution *execution)
{
    const struct operation *operation = execution->operation;
    const struct plan *plan = execution->plan;
    struct arena *arena = execution->call->arena;

    if (operation->input_count != plan->arguments.count)
        return invalid_argument("the operation takes %zu inputs, not %zu", plan->arguments.count,
                                operation->input_count);
    if (operation->output_number_count && operation->output_number_count != plan->results.count)
        return invalid_argument("the component has %zu results, not %zu", plan->results.count,
                                operation->output_number_count);
    ARENA_TRY(arena, execution->arguments, plan->arguments.count);
    ARENA_TRY(arena, execution->results, plan->results.count);
    execution->result_count = plan->results.count;

    for (size_t i = 0; i < operation->input_count; i++) {
        TRY(operand_find(execution->call->context, &operation->inputs[i],
                         operation->kind == CALLS_OP, &execution->arguments[i]));
        if (execution->arguments[i]->dtype != plan->arguments.types[i])
            return invalid_argument("input %zu must be %s, not %s", i,
                                    dtype_name(plan->arguments.types[i]),
                                    dtype_name(execution->arguments[i]->dtype));
    }
    return NULL;
}

static struct status *prepare(struct execution *execution)
{
    struct context *context = execution->call->context;
    struct arena *arena = execution->call->arena;

    TRY(enter_step(execution));
    TRY(check_device(context, execution->operation->device));
    execution->view = context_view(context);
    TRY(arena_adopt(arena, execution->view));
    TRY(find_plan(execution));
    TRY(arena_adopt(arena, execution->plan));
    TRY(find_arguments(execution));

    step_scope_init(&execution->scope, context->worker, execution->view->session, execution->step,
                    execution->functions);
    /* The two ends of a copy meet in the context's rendezvous. */
    if (execution->operation->kind == CALLS_OP && execution->plan->graph.nodes->role != NODE_PLAIN)
        execution->scope.step = context->step;
    return NULL;
}

void operation_start(struct operation_call *call, const struct operation *operation)
{
    struct execution *execution = arena_alloc(call->arena, 1, sizeof *execution);

    if (!execution) {
        call->done(call, arena_failure(call->arena));
        return;
    }
    execution->call = call;
    execution->operation = operation;

    struct status *status = prepare(execution);
    if (status) {
        finish(execution, status);
        return;
    }
    run_start(&(struct run_request){.plan = execution->plan,
                                    .scope = &execution->scope.scope,
                                    .arguments = execution->arguments,
                                    .results = execution->results,
                                    .done = finish,
                                    .context = execution});
}
