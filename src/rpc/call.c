/* An incoming call is admitted, waits at the gate if it may be large, is read, decoded and
 * handled; ending.c finishes it. All its completions come on the thread of its queue. */
#include "rpc/call.h"

#include <grpc/support/alloc.h>
#include <grpc/support/string_util.h>

#include "base/heap.h"
#include "base/memory.h"
#include "rpc/client_stream.h"
#include "rpc/cork.h"
#include "rpc/incoming.h"

void call_set_busy(struct rpc_call *call, bool is_busy)
{
    if (is_busy != call->is_busy)
        call->counters->busy += is_busy ? 1 : -1;
    call->is_busy = is_busy;
}

static void call_destroy(void *self)
{
    struct rpc_call *call = self;
    struct rpc_server *server = call->queue->server;

    object_unref(call->state);
    object_unref(call->arena);
    call_set_busy(call, false);
    grpc_slice_unref(call->trailer.value);
    grpc_byte_buffer_destroy(call->request);
    object_unref(call->onward_stream);
    object_unref(call->held_failure);
    gpr_free(call->origin);
    grpc_call_unref(call->grpc);
    pthread_mutex_destroy(&call->lock);
    mem_free(call);
    server_release(server);
}

char *call_peer(const struct rpc_call *call)
{
    return call->origin ? gpr_strdup(call->origin) : grpc_call_get_peer(call->grpc);
}

uint64_t rpc_connection(struct rpc_call *call)
{
    struct address address;

    if (!call->connection) {
        char *peer = call_peer(call);

        call->connection = address_from_peer(peer, &address) ? address_connection_id(&address) : 0;
        gpr_free(peer);
    }
    return call->connection;
}

static void list_as_waiting(struct rpc_call *call)
{
    struct rpc_server *server = call->queue->server;

    if (call->route->rule.role == RPC_WAIT)
        call->request = body_copy(&call->body);
    pthread_mutex_lock(&server->lock);
    if (!call->has_left && list_is_empty(&call->waiting))
        list_append(&server->waiting, &call->waiting);
    pthread_mutex_unlock(&server->lock);
}

static struct status *decode_and_handle(struct rpc_call *call)
{
    const struct rpc_method *method = call->route->method;

    if (call->has_closed)
        return status_new(STATUS_CANCELLED, "the call was cancelled before it was served");
    TRY(call->queue->server->refusal);
    call->has_begun = true;
    if (call->queue->server->is_retired)
        return forward_request(call);
    if (call_may_wait_for_ever(call))
        list_as_waiting(call);
    TRY(arena_new(&call->arena));
    if (method->request)
        TRY(message_decode(call->arena, method->request, call->body.reader, &call->message));
    return method->handle(call->route->context, call);
}

static struct status *handle_no_request(struct rpc_call *call)
{
    const struct rpc_method *method = call->route->method;

    if (!call_is_stream(call))
        return status_new(STATUS_CANCELLED, "the call ended before its request");
    if (call->onward_stream)
        rpc_stream_close(call->onward_stream);
    else if (method->requests_ended)
        method->requests_ended(call->route->context, call);
    else
        rpc_finish(call, NULL, NULL);
    return NULL;
}

static void set_handling(struct rpc_call *call, bool is_handling)
{
    if (call_is_stream(call))
        stream_set_handling(call, is_handling);
    else
        call_set_busy(call, is_handling);
}

static struct status *open_request(struct rpc_call *call)
{
    bool is_large = call->route->method->flags & RPC_LARGE;

    if (call->body.pieces) /* before it was held */
        return NULL;
    return body_open(&call->body, is_large ? WIRE_MESSAGE_MAX : RPC_SMALL_REQUEST_MAX);
}

/* It has the reference of the batch that read the message. The call counts as busy before it looks
 * at the hold, so whoever sets that and then finds none busy has missed none. */
static void handle(struct job *job)
{
    struct rpc_call *call = CONTAINER_OF(job, struct rpc_call, job);
    bool has_request = call->body.buffer;
    struct status *status = has_request ? open_request(call) : handle_no_request(call);

    if (has_request && !status) {
        set_handling(call, true);
        if (holding_keeps(call))
            return;
        status = decode_and_handle(call);
    }
    if (status && call_is_stream(call))
        stream_cut(call, rpc_explain(call, status));
    else if (status)
        rpc_finish(call, status, NULL);
    body_done(&call->body);
    gate_leave(&call->queue->server->gate, &call->ticket);
    call_watch_if_waiting(call);
    if (call_is_stream(call))
        stream_message_handled(call, !has_request);
    else if (call_may_wait_for_ever(call))
        call_set_busy(call, false);
    object_unref(call);
}

static void dispatch(struct rpc_call *call)
{
    size_t size = body_size(&call->body);

    call->job.run = handle;
    if ((call->route->method->flags & RPC_SLOW) || size > BODY_SLOW_SIZE)
        pool_submit_urgent(call->queue->server->slow_pool, &call->job);
    else if (size > REQUEST_HEAVY_SIZE)
        pool_submit(call->queue->server->pool, &call->job);
    else
        handle(&call->job);
}

static void received(struct tag *tag, UNUSED bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, received);
    struct route *route = call->route;
    size_t size = body_size(&call->body), largest = route->largest_lately;

    cork_expect(-!call_is_stream(call));
    counter_add(&call->counters->bytes_in, size);
    if (MAX(size, largest) > SMALL_BODY)
        route->largest_lately = MAX(size, largest - largest / 8);
    if (!call->is_owed && !call->has_ended) {
        call->is_owed = true;
        call->queue->server->owed++;
    }
    dispatch(call);
}

static void read_now(struct ticket *ticket)
{
    struct rpc_call *call = CONTAINER_OF(ticket, struct rpc_call, ticket);
    grpc_op read = {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->body.buffer};

    start_batch(call->grpc, &read, 1, &call->received, received);
}

/* A stream is mostly idle, so a ticket for its next message would only stand in others' way. It
 * is bounded all the same: it reads one message at a time. */
void call_read(struct rpc_call *call)
{
    size_t likely = call->route->largest_lately;

    object_ref(call);
    if (holding_keeps(call))
        return;
    if ((call->route->method->flags & RPC_LARGE) && !call_is_stream(call))
        gate_enter(&call->queue->server->gate, &call->ticket,
                   &(struct transfer){rpc_connection(call), MAX(GATE_GUESS, likely), likely, true},
                   read_now);
    else
        read_now(&call->ticket);
}

void call_step_aside(struct rpc_call *call)
{
    set_handling(call, false);
    gate_leave(&call->queue->server->gate, &call->ticket);
    call_watch(call);
}

static void went_on(struct tag *tag, UNUSED bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, received);

    if (call->body.buffer) {
        dispatch(call);
    } else {
        call_read(call);
        object_unref(call);
    }
}

/* An empty batch completes at once. */
void call_go_on(struct rpc_call *call)
{
    start_batch(call->grpc, NULL, 0, &call->received, went_on);
}

static struct status *admit(struct rpc_call *call)
{
    struct rpc_server *server = call->queue->server;

    if (++server->serving > server->max_serving)
        return status_new(
            STATUS_RESOURCE_EXHAUSTED,
            "more than %zu calls are waiting, the most that server.memory_limit allows",
            (size_t)server->max_serving);
    if (server->is_restricted) {
        char *peer = call_peer(call);
        struct status *status = server_check_peer(server, peer);

        gpr_free(peer);
        TRY(status);
    }
    if (!call->route->registered)
        return unimplemented("tensorworkerd has no such method");
    return call_is_stream(call) ? stream_open(call) : NULL;
}

void call_begin(struct queue *queue, struct route *route, grpc_call *grpc,
                const grpc_metadata_array *headers)
{
    struct rpc_call *call = mem_zalloc(1, sizeof *call);

    if (!call) {
        grpc_call_cancel_with_status(grpc, GRPC_STATUS_RESOURCE_EXHAUSTED, "out of memory", NULL);
        grpc_call_unref(grpc);
        return;
    }
    heap_note_allocation(CALL_FOOTPRINT); /* a burst of calls takes memory that is not counted */
    object_init(&call->object, call_destroy);
    queue->server->holds++;
    call->queue = queue;
    call->route = route;
    call->counters = &queue->counters[route - queue->server->routes];
    call->grpc = grpc;
    call->arrived = clock_now();
    call->is_reading = true;
    pthread_mutex_init(&call->lock, NULL);
    list_init(&call->held);
    list_init(&call->link);
    list_init(&call->outbox);
    list_init(&call->waiting);
    call->counters->started++;
    if (queue->server->acceptor.doors[DOOR_RELAY].handover)
        forward_read_headers(call, headers);

    struct status *status = admit(call);
    if (status) {
        rpc_finish(call, status, NULL);
        return;
    }
    cork_expect(!call_is_stream(call));
    call_read(call);
}

struct wire_reader rpc_request(const struct rpc_call *call)
{
    return call->body.reader;
}

struct arena *rpc_arena(const struct rpc_call *call)
{
    return call->arena;
}

void *rpc_message(const struct rpc_call *call)
{
    return call->message;
}

void *rpc_state(const struct rpc_call *call)
{
    return call->state;
}

void rpc_set_state(struct rpc_call *call, void *counted)
{
    object_unref(call->state);
    call->state = counted;
}
