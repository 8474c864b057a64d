/* A function that arrived whole. Its parts run side by side under one step, here and on other
 * tasks, and each result stays on the task that made it. */
#include "base/join.h"
#include "eager/components.h"
#include "eager/execution.h"
#include "task/task.h"
#include "tensor/codec.h"
#include "tensor/deferred.h"

/* It lives in the call's arena. */
struct function_call {
    struct execution *execution;
    const char *name;
    struct job job;
    struct operation unpacked;
    size_t *widths;       /* as in struct partition_request */
    struct span *devices; /* where each argument is */
    struct partitioned_function *partitioned;
    struct component_argument *arguments;
    struct component_call *components;
    struct shape *shapes; /* of the results on other tasks */
    const char **homes;   /* for each result, its device; "" for this task's */
    struct join parts;
};

static struct status *keep_results(struct function_call *self)
{
    struct wire_writer *response = &self->execution->call->response;
    size_t kept = 0;

    for (size_t i = 0; i < self->partitioned->result_count; i++) {
        if (self->homes[i][0])
            shape_encode(response, RESPONSE_SHAPE, &self->shapes[i]);
        else
            TRY(execution_keep(self->execution, kept++, (int64_t)i));
        wire_write_bytes_field(response, RESPONSE_DEVICE, span_of(self->homes[i]));
    }
    return NULL;
}

/* Consumes `status`. The first failure cancels the other parts, and is the one reported. */
static void part_ended(void *context, struct status *status)
{
    struct function_call *self = context;
    struct cancellation *cancellation = step_cancellation(self->execution->step);

    if (status)
        cancellation_cancel(cancellation, status);
    if (!join_leave(&self->parts, status))
        return;
    status =
        self->parts.failure ? object_ref(cancellation_reason(cancellation)) : keep_results(self);
    object_unref(self->parts.failure);
    for (size_t i = 0; i < self->partitioned->remote_count; i++)
        component_clean_up(&self->components[i], !status);
    execution_end(self->execution, status);
}

/* A client sends the handle of its own variable as a tensor, which must go back to it. */
static struct status *locate(struct execution *execution, const struct operand *input,
                             struct component_argument *argument, struct span *device)
{
    struct context *context = execution->call->context;

    argument->handle = input->handle;
    if (!input->tensor && !operand_is_here(context, input)) {
        *device = input->origin.size ? input->origin : input->device;
        return input->dtype == DT_RESOURCE ? handles_add_foreign(&context->handles, input->handle)
                                           : NULL;
    }
    TRY(operand_find(context, input, &argument->tensor));
    TRY(arena_adopt(execution->call->arena, argument->tensor));

    const struct tensor *tensor = argument->tensor;
    const struct handle *resource =
        tensor->dtype == DT_RESOURCE && tensor->count ? tensor_box(tensor, 0) : NULL;
    bool is_foreign = resource && !resource->binding && resource->device[0];
    *device = span_of(is_foreign ? resource->device : context->device->name);
    return NULL;
}

static struct status *find_partitioned(struct function_call *self)
{
    struct execution *execution = self->execution;
    const struct operation *operation = execution->operation;

    TRY(context_partition(execution->call->context,
                          &(struct partition_request){self->name, operation->node, self->devices,
                                                      operation->input_count, execution->view,
                                                      self->widths},
                          &self->partitioned));
    return self->partitioned ? arena_adopt(execution->call->arena, self->partitioned) : NULL;
}

/* The next argument for another task that is deferred, and so cannot be sent as it is. */
static struct component_argument *deferred_argument(const struct function_call *self)
{
    for (size_t i = 0; i < self->partitioned->remote_count; i++) {
        const struct part *part = self->partitioned->remotes[i].part;

        for (size_t j = 0; j < part->argument_count; j++) {
            struct component_argument *argument = &self->arguments[part->arguments[j]];

            if (argument->tensor && tensor_is_deferred(argument->tensor))
                return argument;
        }
    }
    return NULL;
}

static struct status *resolve_arguments(struct function_call *self)
{
    for (struct component_argument *argument; (argument = deferred_argument(self));) {
        struct tensor *tensor = object_ref(argument->tensor);
        struct status *status = tensor_resolve(&tensor);

        if (status) {
            object_unref(tensor);
            return status;
        }
        TRY(arena_adopt(self->execution->call->arena, tensor));
        argument->tensor = tensor;
    }
    return NULL;
}

static struct status *prepare_components(struct function_call *self)
{
    struct execution *execution = self->execution;
    const struct operation *operation = execution->operation;
    const struct partitioned_function *partitioned = self->partitioned;
    struct arena *arena = execution->call->arena;

    ARENA_TRY(arena, self->components, partitioned->remote_count);
    ARENA_TRY(arena, self->shapes, partitioned->result_count);
    for (size_t i = 0; i < partitioned->remote_count; i++) {
        const struct part *part = partitioned->remotes[i].part;

        if (part->result_count && operation->id == NO_OPERATION_ID)
            return invalid_argument("a function with results on other tasks needs an id");
        for (size_t j = 0; j < part->result_count; j++)
            self->homes[part->results[j]] = part->device->name;
        self->components[i] =
            (struct component_call){.peers = execution->call->context->task->peers,
                                    .remote = &partitioned->remotes[i],
                                    .context_id = execution->call->context->id,
                                    .operation_id = operation->id,
                                    .timeout = execution->view->timeout,
                                    .step_id = step_id(execution->step),
                                    .cancellation = step_cancellation(execution->step),
                                    .arguments = self->arguments,
                                    .shapes = self->shapes,
                                    .done = part_ended,
                                    .context = self};
    }
    return NULL;
}

static struct status *start_parts(struct function_call *self)
{
    struct execution *execution = self->execution;
    const struct partitioned_function *partitioned = self->partitioned;
    ARENA_TRY(execution->call->arena, self->homes, partitioned->result_count);
    for (size_t i = 0; i < partitioned->result_count; i++)
        self->homes[i] = "";
    if (partitioned->remote_count)
        TRY(prepare_components(self));
    if ((execution->plan = partitioned->plan))
        TRY(execution_bind(execution, partitioned->local->arguments));

    join_begin(&self->parts); /* the starter stands for the local part */
    join_add(&self->parts, partitioned->remote_count);
    for (size_t i = 0; i < partitioned->remote_count; i++)
        component_run(&self->components[i]);
    if (partitioned->plan)
        execution_run(execution, part_ended, self);
    else
        part_ended(self, NULL);
    return NULL;
}

static void start_slowly(struct job *job)
{
    struct function_call *self = CONTAINER_OF(job, struct function_call, job);
    struct status *status = self->partitioned ? NULL : find_partitioned(self);

    if (status || (status = resolve_arguments(self)) || (status = start_parts(self)))
        execution_end(self->execution, status);
}

/* Makes the operation one whose inputs have the parts of each pack in its place. */
static struct status *unpack(struct function_call *self)
{
    struct execution *execution = self->execution;
    const struct operation *given = execution->operation;
    struct arena *arena = execution->call->arena;
    struct buffer inputs = {0};

    if (!catalog_count(&execution->call->context->handles.packs))
        return NULL;
    ARENA_TRY(arena, self->widths, given->input_count + 1);
    for (size_t i = 0; i < given->input_count; i++) {
        struct pack *pack = operand_pack(execution->call->context, &given->inputs[i]);
        struct status *status = pack ? arena_adopt(arena, pack) : NULL;

        if (status) {
            buffer_done(&inputs);
            return status;
        }
        self->widths[i] = pack ? pack->part_count : 1;
        buffer_append(&inputs, pack ? pack->parts : &given->inputs[i],
                      self->widths[i] * sizeof(struct operand));
    }
    self->unpacked = *given;
    execution->operation = &self->unpacked;
    return arena_take_array(arena, &inputs, sizeof(struct operand), &self->unpacked.inputs,
                            &self->unpacked.input_count);
}

struct status *function_start(struct execution *execution, const char *name)
{
    struct arena *arena = execution->call->arena;
    struct function_call *self;

    ARENA_TRY(arena, self, 1);
    *self = (struct function_call){execution, name, .job.run = start_slowly};
    TRY(unpack(self));

    const struct operation *operation = execution->operation;
    ARENA_TRY(arena, self->devices, operation->input_count);
    ARENA_TRY(arena, self->arguments, operation->input_count);
    for (size_t i = 0; i < operation->input_count; i++)
        TRY(locate(execution, &operation->inputs[i], &self->arguments[i], &self->devices[i]));
    TRY(find_partitioned(self));
    if (self->partitioned && !deferred_argument(self))
        return start_parts(self);
    pool_submit_urgent(execution->call->context->task->slow_pool, &self->job);
    return NULL;
}
