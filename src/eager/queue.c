/* Enqueue, StreamingEnqueue and RunComponentFunction. A request's items run one after another, and
 * it is answered when the last has run or one has failed. A stream is not read meanwhile.
 *
 * A client does not wait for an operation without results, and forgets an error that has arrived by
 * the time it starts the next. So on a stream such an operation is answered with success, as
 * TensorFlow answers it, and its failure is that of the next operation or sync. */
#include "base/memory.h"
#include "eager/contexts.h"
#include "eager/operation.h"

/* What a call has for as long as it lasts: a counted object that the call keeps. */
struct caller {
    struct object object;
    struct cancellation cancellation;
    struct rpc_call *rpc;
};

enum method {
    ENQUEUE,
    STREAMING_ENQUEUE,
    RUN_COMPONENT
};

/* One request. It lives in the request's arena, and holds a reference to that and to the call. */
struct batch {
    struct operation_call call;
    enum method method;
    struct caller *caller;
    struct queue_request request;
    size_t next;
    struct status *failure;
    struct wire_writer reply;
    atomic_int arrivals; /* an operation's starter and its callback: the second goes on */
};

static struct status *keep_tensors(struct context *context, const struct delivery *delivery)
{
    TRY(steps_check_serving(context->task->steps));
    TRY(check_device(context, delivery->device));
    for (size_t i = 0; i < delivery->part_count; i++)
        TRY(handles_add(&context->handles, (struct handle_id){delivery->id, (int64_t)i},
                        delivery->parts[i].tensor));
    return NULL;
}

static void pack_destroy(void *self)
{
    object_unref(((struct pack *)self)->home);
}

static struct status *keep_pack(struct context *context, struct arena *home,
                                const struct delivery *delivery)
{
    struct pack *pack;

    TRY(steps_check_serving(context->task->steps));
    if (!delivery->part_count)
        return invalid_argument("Handles should not be empty.");
    for (struct operand *part = delivery->parts; part < delivery->parts + delivery->part_count;
         part++) {
        if (part->tensor || !operand_is_here(context, part))
            continue;
        TRY(operand_find(context, part, &part->tensor));
        TRY(arena_adopt(home, part->tensor));
    }
    ARENA_TRY(home, pack, 1);
    *pack = (struct pack){.home = object_ref(home), delivery->parts, delivery->part_count};
    object_init(&pack->object, pack_destroy);

    struct status *status =
        catalog_put(&context->handles.packs, KEY_OF((struct handle_id){delivery->id}), pack);
    object_unref(pack);
    return status;
}

/* Any item but an operation. */
static struct status *apply(const struct batch *batch, const struct item *item)
{
    struct context *context = batch->call.context;

    switch (item->kind) {
    case ITEM_RELEASE:
        return handles_release(&context->handles, item->released);
    case ITEM_TENSORS:
        return keep_tensors(context, item->delivery);
    case ITEM_PACK:
        return keep_pack(context, batch->call.arena, item->delivery);
    case ITEM_ADD_FUNCTION:
        return context_add_function(context, item->added->function_def, item->added->library,
                                    item->added->is_component_function, item->home);
    case ITEM_REMOVE_FUNCTION:
        return context_remove_function(context, item->removed->function_name);
    case ITEM_CLEAN_UP:
        context_clean_up_step(context, item->step_id);
        return NULL;
    default: /* a sync finds all that came before it done */
        return NULL;
    }
}

static void answer(struct batch *batch)
{
    struct rpc_call *rpc = batch->caller->rpc;

    wire_writer_done(&batch->call.response);
    context_leave(batch->call.context);
    if (batch->method == STREAMING_ENQUEUE && !batch->failure) {
        rpc_write(rpc, &batch->reply);
        rpc_resume(rpc);
    } else {
        rpc_finish(rpc, batch->failure, &batch->reply);
    }
    object_unref(batch->call.arena);
    object_unref(rpc);
}

/* Consumes `status`. */
static void end_item(struct batch *batch, struct status *status)
{
    const struct item *item = &batch->request.items[batch->next - 1];

    if (status && batch->method == STREAMING_ENQUEUE && item->kind == ITEM_OPERATION &&
        operation_has_no_results(&batch->call, item->operation))
        rpc_hold_failure(batch->caller->rpc, status);
    else
        batch->failure = status;
    if (batch->method == RUN_COMPONENT)
        wire_write_all(&batch->reply, &batch->call.response);
    else
        wire_write_nested(&batch->reply, ENQUEUE_RESPONSE_ITEM, &batch->call.response);
}

/* False if the operation is still running, and its end will go on with the batch. */
static bool run_operation(struct batch *batch, const struct operation *operation)
{
    batch->arrivals = 0;
    operation_start(&batch->call, operation);
    return batch->arrivals++ > 0;
}

static void run_items(struct batch *batch)
{
    while (!batch->failure && batch->next < batch->request.item_count) {
        const struct item *item = &batch->request.items[batch->next++];
        struct status *held_failure = rpc_held_failure(batch->caller->rpc);

        if (held_failure && (item->kind == ITEM_OPERATION || item->kind == ITEM_SYNC))
            batch->failure = object_ref(held_failure);
        else if (item->kind != ITEM_OPERATION)
            end_item(batch, apply(batch, item));
        else if (!run_operation(batch, item->operation))
            return;
    }
    answer(batch);
}

static void operation_ended(struct operation_call *call, struct status *status)
{
    struct batch *batch = CONTAINER_OF(call, struct batch, call);

    end_item(batch, status);
    if (batch->arrivals++ > 0)
        run_items(batch);
}

static void caller_destroy(void *self)
{
    struct caller *caller = self;

    cancellation_done(&caller->cancellation);
    mem_free(caller);
}

static void cancel(void *caller)
{
    static struct status cancelled =
        STATUS_CONSTANT(STATUS_CANCELLED, "the operation was cancelled by its client");

    cancellation_cancel(&((struct caller *)caller)->cancellation, &cancelled);
}

static struct status *find_caller(struct rpc_call *rpc, struct caller **caller)
{
    if ((*caller = rpc_state(rpc)))
        return NULL;

    struct caller *new = mem_zalloc(1, sizeof *new);
    if (!new)
        return status_no_memory();
    object_init(&new->object, caller_destroy);
    cancellation_init(&new->cancellation);
    new->rpc = rpc;
    rpc_set_state(rpc, new);
    rpc_on_cancel(rpc, cancel, new);
    *caller = new;
    return NULL;
}

static struct status *handle(struct contexts *contexts, struct rpc_call *rpc, enum method method)
{
    struct arena *arena = rpc_arena(rpc);
    struct batch *batch;

    ARENA_TRY(arena, batch, 1);
    TRY(find_caller(rpc, &batch->caller));
    batch->method = method;
    batch->call = (struct operation_call){.arena = arena,
                                          .cancellation = &batch->caller->cancellation,
                                          .connection = rpc_connection(rpc),
                                          .done = operation_ended};
    TRY((method == RUN_COMPONENT ? read_run_component : read_enqueue)(arena, rpc_request(rpc),
                                                                      &batch->request));
    TRY(contexts_enter(contexts, batch->request.context_id, &batch->call.context));
    if (batch->call.context->client.connection != batch->call.connection)
        batch->call.context->client.connection = batch->call.connection;

    object_ref(arena);
    object_ref(rpc);
    if (method == STREAMING_ENQUEUE)
        rpc_pause(rpc);
    run_items(batch);
    return NULL;
}

struct status *handle_enqueue(void *contexts, struct rpc_call *call)
{
    return handle(contexts, call, ENQUEUE);
}

struct status *handle_streaming_enqueue(void *contexts, struct rpc_call *call)
{
    return handle(contexts, call, STREAMING_ENQUEUE);
}

struct status *handle_run_component(void *contexts, struct rpc_call *call)
{
    return handle(contexts, call, RUN_COMPONENT);
}
