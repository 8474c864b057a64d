#include "eager/components.h"

#include "eager/fields.h"
#include "proto/eager.pb-c.h"
#include "tensor/codec.h"

#define ENQUEUE "/tensorflow.eager.EagerService/Enqueue"
#define RUN_COMPONENT "/tensorflow.eager.EagerService/RunComponentFunction"

/* A lost cleanup costs the peer a little memory until the context is closed. */
#define CLEAN_UP_TIMEOUT (2 * SECOND)

/* Both kinds of request start alike. */
static struct wire_writer begin_request(const struct component_call *call)
{
    Tensorflow__Eager__EnqueueRequest request = TENSORFLOW__EAGER__ENQUEUE_REQUEST__INIT;
    struct wire_writer writer = {0};

    request.context_id = call->context_id;
    message_encode(&writer, &request);
    return writer;
}

/* Writes field `number` as a message whose one field is `content`. */
static void write_wrapped(struct wire_writer *writer, uint32_t number, uint32_t inner_number,
                          const void *content)
{
    struct wire_writer wrapper = {0};

    message_encode_field(&wrapper, inner_number, content);
    wire_write_nested(writer, number, &wrapper);
}

static Tensorflow__Eager__RemoteTensorHandle remote_handle(const struct remote_part *remote,
                                                           struct handle_id id)
{
    Tensorflow__Eager__RemoteTensorHandle handle = TENSORFLOW__EAGER__REMOTE_TENSOR_HANDLE__INIT;

    handle.op_id = id.operation;
    handle.output_num = (int32_t)id.output;
    handle.device = handle.op_device = (char *)remote->part->device->name;
    return handle;
}

static void send_request(struct component_call *call, const char *path, struct wire_writer *request,
                         void (*done)(void *call, struct status *, struct wire_reader))
{
    peers_send(call->peers, call->remote->task,
               &(struct rpc_request){.path = path,
                                     .timeout = call->timeout,
                                     .cancellation = call->cancellation,
                                     .done = done,
                                     .context = call},
               request);
}

static struct status *read_shapes(struct component_call *call, struct wire_reader reply)
{
    const struct part *part = call->remote->part;
    struct wire_field field;
    size_t count = 0;

    while (count < part->result_count && wire_read_field(&reply, &field))
        if (wire_field_is(&field, RESPONSE_SHAPE, WIRE_BYTES))
            TRY(shape_decode(field.bytes, &call->shapes[part->results[count++]]));
    if (count < part->result_count)
        return status_new(STATUS_INTERNAL, "%s described %zu of its %zu results",
                          part->device->name, count, part->result_count);
    return NULL;
}

static void ran(void *context, struct status *status, struct wire_reader reply)
{
    struct component_call *call = context;

    call->has_results = !status;
    call->done(call->context, status ? status : read_shapes(call, reply));
}

static void write_input(struct wire_writer *operation, const struct remote_part *remote,
                        const struct component_argument *argument, int32_t dtype)
{
    Tensorflow__Eager__RemoteTensorHandle handle = remote_handle(remote, argument->handle);
    struct wire_writer input = {0};

    handle.dtype = dtype;
    if (argument->tensor)
        tensor_encode(&input, INPUT_TENSOR, argument->tensor);
    else
        message_encode_field(&input, INPUT_HANDLE, &handle);
    wire_write_nested(operation, OPERATION_INPUT, &input);
}

static void run(struct component_call *call)
{
    const struct remote_part *remote = call->remote;
    const Tensorflow__OpDef *signature = remote->function->signature;
    Tensorflow__Eager__Operation head = TENSORFLOW__EAGER__OPERATION__INIT;
    struct wire_writer request = begin_request(call), operation = {0};

    head.id = call->operation_id;
    head.name = signature->name;
    head.device = (char *)remote->part->device->name;
    head.is_function = head.is_component_function = true;
    head.func_step_id = call->step_id;
    message_encode(&operation, &head);
    for (size_t i = 0; i < remote->part->argument_count; i++)
        write_input(&operation, remote, &call->arguments[remote->part->arguments[i]],
                    signature->input_arg[i]->type);
    wire_write_nested(&request, COMPONENT_OPERATION, &operation);
    for (size_t i = 0; i < remote->part->result_count; i++)
        wire_write_varint_field(&request, COMPONENT_OUTPUT_NUMBER, remote->part->results[i]);
    send_request(call, RUN_COMPONENT, &request, ran);
}

static void registered(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    struct component_call *call = context;

    if (status) {
        call->done(call->context, status);
        return;
    }
    call->remote->is_registered = true;
    run(call);
}

void component_run(struct component_call *call)
{
    Tensorflow__Eager__RegisterFunctionOp item = TENSORFLOW__EAGER__REGISTER_FUNCTION_OP__INIT;

    if (call->remote->is_registered) {
        run(call);
        return;
    }

    struct wire_writer request = begin_request(call);
    item.function_def = call->remote->function;
    item.library = call->remote->library;
    item.is_component_function = true;
    write_wrapped(&request, ENQUEUE_ITEM, ITEM_ADD_FUNCTION, &item);
    send_request(call, ENQUEUE, &request, registered);
}

void component_clean_up(const struct component_call *call, bool keep_results)
{
    Tensorflow__Eager__CleanupFunctionOp item = TENSORFLOW__EAGER__CLEANUP_FUNCTION_OP__INIT;
    const struct part *part = call->remote->part;
    struct wire_writer request = begin_request(call);

    item.step_id = call->step_id;
    write_wrapped(&request, ENQUEUE_ITEM, ITEM_CLEAN_UP, &item);
    for (size_t i = 0; call->has_results && !keep_results && i < part->result_count; i++) {
        Tensorflow__Eager__RemoteTensorHandle handle =
            remote_handle(call->remote, (struct handle_id){call->operation_id, part->results[i]});

        write_wrapped(&request, ENQUEUE_ITEM, ITEM_RELEASE, &handle);
    }
    peers_send(call->peers, call->remote->task,
               &(struct rpc_request){
                   .path = ENQUEUE, .timeout = CLEAN_UP_TIMEOUT, .done = rpc_ignore_reply},
               &request);
}
