/* A function that arrived whole. Its parts run side by side under one step, here and on other
 * tasks, and each result stays on the task that made it. */
#include "cluster/components.h"
#include "services/eager/execution.h"
#include "tensor/codec.h"

/* It lives in the call's arena. */
struct function_call {
    struct execution *execution;
    struct split *split;
    struct component_argument *arguments;
    struct component_call *components;
    struct shape *shapes; /* of the results on other tasks */
    const char **homes;   /* for each result, its device; "" for this task's */
    atomic_size_t parts_running;
    atomic_bool has_failed;
};

static struct status *keep_results(struct function_call *self)
{
    struct wire_writer *response = &self->execution->call->response;
    size_t kept = 0;

    for (size_t i = 0; i < self->split->result_count; i++) {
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

    if (status) {
        self->has_failed = true;
        cancellation_cancel(cancellation, status);
        object_unref(status);
    }
    if (--self->parts_running)
        return;
    status = self->has_failed ? object_ref(cancellation_reason(cancellation)) : keep_results(self);
    for (size_t i = 0; i < self->split->remote_count; i++)
        component_clean_up(&self->components[i], !status);
    execution_end(self->execution, status);
}

/* A client sends the handle of its own variable as a tensor, which must go back to it. */
static struct status *locate(struct execution *execution, const struct operand *input,
                             struct component_argument *argument, struct span *device)
{
    struct context *context = execution->call->context;

    argument->handle = input->handle;
    if (!operand_is_here(context, input)) {
        *device = input->origin.size ? input->origin : input->device;
        return input->dtype == DT_RESOURCE ? handles_add_foreign(&context->handles, input->handle)
                                           : NULL;
    }
    TRY(operand_find(context, input, false, &argument->tensor));
    TRY(arena_adopt(execution->call->arena, argument->tensor));

    const struct tensor *tensor = argument->tensor;
    const struct handle *resource =
        tensor->dtype == DT_RESOURCE && tensor->count ? tensor_box(tensor, 0) : NULL;
    bool is_foreign = resource && !resource->binding && resource->device[0];
    *device = span_of(is_foreign ? resource->device : context->environment->device);
    return NULL;
}

static struct status *find_split(struct function_call *self, const char *name)
{
    struct execution *execution = self->execution;
    const struct operation *operation = execution->operation;
    struct context *context = execution->call->context;
    struct span *devices;

    ARENA_TRY(execution->call->arena, devices, operation->input_count);
    ARENA_TRY(execution->call->arena, self->arguments, operation->input_count);
    for (size_t i = 0; i < operation->input_count; i++)
        TRY(locate(execution, &operation->inputs[i], &self->arguments[i], &devices[i]));
    TRY(context_split(context,
                      &(struct split_request){name, operation->node, devices,
                                              operation->input_count, execution->view},
                      &self->split));
    return arena_adopt(execution->call->arena, self->split);
}

static struct status *prepare_components(struct function_call *self)
{
    struct execution *execution = self->execution;
    const struct operation *operation = execution->operation;
    const struct split *split = self->split;
    struct arena *arena = execution->call->arena;

    ARENA_TRY(arena, self->components, split->remote_count);
    ARENA_TRY(arena, self->shapes, split->result_count);
    for (size_t i = 0; i < split->remote_count; i++) {
        const struct part *part = split->remotes[i].part;

        if (part->result_count && operation->id == NO_OPERATION_ID)
            return invalid_argument("a function with results on other tasks needs an id");
        for (size_t j = 0; j < part->result_count; j++)
            self->homes[part->results[j]] = part->device->name;
        self->components[i] =
            (struct component_call){.peers = execution->call->peers,
                                    .remote = &split->remotes[i],
                                    .context_id = execution->call->context->id,
                                    .operation_id = operation->id,
                                    .step_id = step_id(execution->step),
                                    .cancellation = step_cancellation(execution->step),
                                    .arguments = self->arguments,
                                    .shapes = self->shapes,
                                    .done = part_ended,
                                    .context = self};
    }
    return NULL;
}

struct status *function_start(struct execution *execution, const char *name)
{
    struct function_call *self;

    ARENA_TRY(execution->call->arena, self, 1);
    self->execution = execution;
    TRY(find_split(self, name));

    const struct split *split = self->split;
    ARENA_TRY(execution->call->arena, self->homes, split->result_count);
    for (size_t i = 0; i < split->result_count; i++)
        self->homes[i] = "";
    if (split->remote_count)
        TRY(prepare_components(self));
    if ((execution->plan = split->plan))
        TRY(execution_bind(execution, split->local->arguments));

    self->parts_running = split->remote_count + 1;
    for (size_t i = 0; i < split->remote_count; i++)
        component_run(&self->components[i]);
    if (split->plan)
        execution_run(execution, part_ended, self);
    else
        part_ended(self, NULL);
    return NULL;
}
