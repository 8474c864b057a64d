/* An incoming call is admitted, waits at the gate if it may be large, is read, decoded and
 * handled, and is finished. All its completions come on the thread of its queue. */
#include "rpc/call.h"

#include <grpc/support/alloc.h>

#include "base/heap.h"
#include "base/memory.h"
#include "base/timeline.h"
#include "rpc/incoming.h"

static void count(atomic_uint_fast64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static bool is_stream(const struct rpc_call *call)
{
    return call->route->method->flags & RPC_STREAM;
}

static void call_destroy(void *self)
{
    struct rpc_call *call = self;
    struct rpc_server *server = call->queue->server;

    object_unref(call->state);
    object_unref(call->arena);
    grpc_slice_unref(call->error_details.value);
    grpc_call_unref(call->grpc);
    pthread_mutex_destroy(&call->lock);
    mem_free(call);
    server_release(server);
}

uint64_t rpc_connection(struct rpc_call *call)
{
    struct address address;

    if (!call->connection) {
        char *peer = grpc_call_get_peer(call->grpc);

        call->connection = address_from_peer(peer, &address) ? address_connection_id(&address) : 0;
        gpr_free(peer);
    }
    return call->connection;
}

static void closed(struct tag *tag, UNUSED bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, closed);

    pthread_mutex_lock(&call->lock);
    bool is_news = call->was_cancelled && !call->is_finished, was_cut = call->was_cut;
    pthread_mutex_unlock(&call->lock);

    if (is_news) {
        char *peer = grpc_call_get_peer(call->grpc);

        server_report_cancellation(call->queue->server, peer, rpc_connection(call));
        gpr_free(peer);
    }
    if (is_news || was_cut)
        call->on_cancel(call->cancel_context);
    object_unref(call);
}

/* Only a call that waits pays for a batch that reports its cancellation. */
static void watch_if_waiting(struct rpc_call *call)
{
    grpc_op watch = {GRPC_OP_RECV_CLOSE_ON_SERVER,
                     .data.recv_close_on_server.cancelled = &call->was_cancelled};

    pthread_mutex_lock(&call->lock);
    bool starts = call->on_cancel && (!call->is_finished || call->was_cut) && !call->is_watched;
    call->is_watched |= starts;
    pthread_mutex_unlock(&call->lock);
    if (starts) {
        object_ref(call);
        start_batch(call->grpc, &watch, 1, &call->closed, closed);
    }
}

void rpc_on_cancel(struct rpc_call *call, void (*cancelled)(void *context), void *context)
{
    if (call->on_cancel)
        return; /* a stream's first choice stands */
    call->on_cancel = cancelled;
    call->cancel_context = context;
}

static void finished(struct tag *tag, bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, finished);
    int64_t latency = clock_now() - call->arrived;

    count(&call->counters->errors, call->has_failed || !ok);
    count(&call->counters->latency_sum, (uint64_t)latency);
    count(&call->counters->latency[rpc_latency_bucket(latency)], 1);
    call->counters->ended++;
    if (timeline_is_on())
        timeline_record(TIMELINE_CALL, call->route->method->name, "call", call->arrived);
    if (call->sending)
        grpc_byte_buffer_destroy(call->sending);
    if (is_stream(call))
        stream_close(call);
    call->has_ended = true;
    server_reply_left(call->queue->server, call->is_owed);
    object_unref(call);
}

/* The batch takes over the handler's reference. */
void call_send_status(struct rpc_call *call, struct status *status, bool with_headers)
{
    grpc_slice details =
        status ? grpc_slice_from_copied_string(status->message) : grpc_empty_slice();
    bool has_trailer = status && !GRPC_SLICE_IS_EMPTY(call->error_details.key);
    grpc_op operations[4];
    size_t used = 0;

    pthread_mutex_lock(&call->lock);
    bool watches = !call->is_watched && !is_stream(call) && !status;
    call->is_watched |= watches;
    call->is_finished = true;
    call->has_failed |= status != NULL;
    pthread_mutex_unlock(&call->lock);

    if (with_headers)
        operations[used++] = (grpc_op){GRPC_OP_SEND_INITIAL_METADATA};
    if (call->sending) {
        count(&call->counters->bytes_out, grpc_byte_buffer_length(call->sending));
        operations[used++] =
            (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->sending};
    }
    operations[used++] =
        (grpc_op){GRPC_OP_SEND_STATUS_FROM_SERVER,
                  .data.send_status_from_server = {.trailing_metadata_count = has_trailer,
                                                   .trailing_metadata = &call->error_details,
                                                   .status = (grpc_status_code)status_code(status),
                                                   .status_details = status ? &details : NULL}};
    if (watches)
        operations[used++] = (grpc_op){GRPC_OP_RECV_CLOSE_ON_SERVER,
                                       .data.recv_close_on_server.cancelled = &call->was_cancelled};
    object_unref(status);
    start_batch(call->grpc, operations, used, &call->finished, finished);
    grpc_slice_unref(details);
}

struct status *rpc_explain(const struct rpc_call *call, struct status *status)
{
    const struct rpc_server *server = call->queue->server;

    return status && server->explain ? server->explain(server->explain_context, status) : status;
}

void rpc_finish(struct rpc_call *call, struct status *status, struct wire_writer *reply)
{
    status = rpc_explain(call, status);
    if (status && reply)
        wire_writer_done(reply);
    if (is_stream(call)) {
        if (!status && reply)
            rpc_write(call, reply);
        stream_finish(call, status);
        return;
    }
    if (!status)
        status = body_from_writer(reply, &call->sending);
    call_send_status(call, status, true);
}

struct status *rpc_reply(struct rpc_call *call, const void *message)
{
    struct wire_writer reply = {0};

    if (message)
        message_encode(&reply, message);
    rpc_finish(call, NULL, &reply);
    return NULL;
}

static struct status *decode_and_handle(struct rpc_call *call)
{
    const struct rpc_method *method = call->route->method;

    TRY(body_open(&call->body,
                  method->flags & RPC_LARGE ? WIRE_MESSAGE_MAX : RPC_SMALL_REQUEST_MAX));
    TRY(arena_new(&call->arena));
    if (method->request)
        TRY(message_decode(call->arena, method->request, call->body.reader, &call->message));
    return method->handle(call->route->context, call);
}

static struct status *handle_no_request(struct rpc_call *call)
{
    const struct rpc_method *method = call->route->method;

    if (!is_stream(call))
        return status_new(STATUS_CANCELLED, "the call ended before its request");
    if (method->requests_ended)
        method->requests_ended(call->route->context, call);
    else
        rpc_finish(call, NULL, NULL);
    return NULL;
}

/* It has the reference of the batch that read the message. */
static void handle(struct job *job)
{
    struct rpc_call *call = CONTAINER_OF(job, struct rpc_call, job);
    bool has_request = call->body.buffer;
    struct status *status = has_request ? decode_and_handle(call) : handle_no_request(call);

    if (status && is_stream(call))
        stream_cut(call, rpc_explain(call, status));
    else if (status)
        rpc_finish(call, status, NULL);
    body_done(&call->body);
    gate_leave(&call->queue->server->gate, &call->ticket);
    watch_if_waiting(call);
    if (is_stream(call))
        stream_message_handled(call, !has_request);
    object_unref(call);
}

static void received(struct tag *tag, UNUSED bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, received);
    struct route *route = call->route;
    size_t size = body_size(&call->body), largest = route->largest_lately;

    count(&call->counters->bytes_in, size);
    if (MAX(size, largest) > SMALL_BODY)
        route->largest_lately = MAX(size, largest - largest / 8);
    if (!call->is_owed && !call->has_ended) {
        call->is_owed = true;
        call->queue->server->owed++;
    }
    call->job.run = handle;
    if ((route->method->flags & RPC_SLOW) || size > BODY_SLOW_SIZE)
        pool_submit_urgent(call->queue->server->slow_pool, &call->job);
    else if (size > REQUEST_HEAVY_SIZE)
        pool_submit(call->queue->server->pool, &call->job);
    else
        handle(&call->job);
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
    if ((call->route->method->flags & RPC_LARGE) && !is_stream(call))
        gate_enter(&call->queue->server->gate, &call->ticket,
                   &(struct transfer){rpc_connection(call), MAX(GATE_GUESS, likely), likely, true},
                   read_now);
    else
        read_now(&call->ticket);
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
        char *peer = grpc_call_get_peer(call->grpc);
        struct status *status = server_check_peer(server, peer);

        gpr_free(peer);
        TRY(status);
    }
    if (!call->route->registered)
        return unimplemented("tensorworkerd has no such method");
    return is_stream(call) ? stream_open(call) : NULL;
}

void call_begin(struct queue *queue, struct route *route, grpc_call *grpc)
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
    list_init(&call->link);
    list_init(&call->outbox);
    call->counters->started++;

    struct status *status = admit(call);
    if (status)
        rpc_finish(call, status, NULL);
    else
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

void rpc_set_error_details(struct rpc_call *call, struct wire_writer *details)
{
    struct buffer flat = {0};

    wire_writer_flatten(details, &flat);
    if (flat.size && !flat.failure) {
        grpc_slice_unref(call->error_details.value);
        call->error_details.key = grpc_slice_from_static_string("grpc-status-details-bin");
        call->error_details.value = grpc_slice_from_copied_buffer(flat.data, flat.size);
    }
    buffer_done(&flat);
    wire_writer_done(details);
}

void rpc_count_error(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->has_failed = true;
    pthread_mutex_unlock(&call->lock);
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
