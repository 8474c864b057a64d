/* How an incoming call ends: its client gives up, or it is answered. */
#include <grpc/support/alloc.h>

#include "base/timeline.h"
#include "rpc/incoming.h"

/* Being given up */

static void closed(struct tag *tag, UNUSED bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, closed);

    pthread_mutex_lock(&call->lock);
    bool is_news = call->was_cancelled && !call->is_finished;
    bool tells_handler = call->is_armed && (is_news || call->was_cut);
    call->has_closed = true;
    pthread_mutex_unlock(&call->lock);

    if (is_news) {
        char *peer = call_peer(call);

        server_report_cancellation(call->queue->server, peer, rpc_connection(call));
        gpr_free(peer);
        holding_forget(call);
        forward_cancel(call);
    }
    if (tells_handler)
        call->on_cancel(call->cancel_context);
    object_unref(call);
}

/* Called with the lock held; returns without it. If the call has closed already, an empty batch
 * reports that again. */
static void watch_and_unlock(struct rpc_call *call)
{
    grpc_op watch = {GRPC_OP_RECV_CLOSE_ON_SERVER,
                     .data.recv_close_on_server.cancelled = &call->was_cancelled};
    bool is_first = !call->is_watched, starts = is_first || (call->has_closed && call->is_armed);

    call->is_watched = true;
    pthread_mutex_unlock(&call->lock);
    if (starts) {
        object_ref(call);
        start_batch(call->grpc, &watch, is_first, &call->closed, closed);
    }
}

void call_watch(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    if (call->is_watched)
        pthread_mutex_unlock(&call->lock);
    else
        watch_and_unlock(call);
}

/* Only a call that waits pays for a batch that reports its cancellation. */
void call_watch_if_waiting(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    if (call->on_cancel && (!call->is_finished || call->was_cut) && !call->is_armed) {
        call->is_armed = true;
        watch_and_unlock(call);
    } else {
        pthread_mutex_unlock(&call->lock);
    }
}

void rpc_on_cancel(struct rpc_call *call, void (*cancelled)(void *context), void *context)
{
    if (call->on_cancel)
        return; /* a stream's first choice stands */
    call->on_cancel = cancelled;
    call->cancel_context = context;
}

/* Being answered */

static void unlist(struct rpc_call *call)
{
    pthread_mutex_lock(&call->queue->server->lock);
    list_remove(&call->link);
    list_remove(&call->waiting);
    call->has_left = true;
    pthread_mutex_unlock(&call->queue->server->lock);
}

static void finished(struct tag *tag, bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, finished);
    int64_t latency = clock_now() - call->arrived;

    counter_add(&call->counters->errors, call->has_failed || !ok);
    counter_add(&call->counters->latency_sum, (uint64_t)latency);
    counter_add(&call->counters->latency[rpc_latency_bucket(latency)], 1);
    call->counters->ended++;
    if (timeline_is_on())
        timeline_record(TIMELINE_CALL, call->route->method->name, "call", call->arrived);
    if (call->sending)
        grpc_byte_buffer_destroy(call->sending);
    if (call_is_stream(call) || call_may_wait_for_ever(call))
        unlist(call);
    call->has_ended = true;
    server_reply_left(call->queue->server, call->is_owed);
    object_unref(call);
}

void call_set_trailer(struct rpc_call *call, grpc_metadata trailer)
{
    grpc_slice_unref(call->trailer.value);
    call->trailer = trailer;
}

/* The batch takes over the handler's reference. */
void call_send_status(struct rpc_call *call, struct status *status, bool with_headers)
{
    grpc_slice details =
        status ? grpc_slice_from_copied_string(status->message) : grpc_empty_slice();
    grpc_op operations[4];
    size_t used = 0;

    if (!status && call->origin && call->held_failure)
        call_set_trailer(call, forward_describe_failure(call->held_failure));
    else if (!status)
        call_set_trailer(call, (grpc_metadata){0});

    pthread_mutex_lock(&call->lock);
    bool watches = !call->is_watched && !call_is_stream(call) && !status;
    call->is_watched |= watches;
    call->is_finished = true;
    call->has_failed |= status != NULL;
    pthread_mutex_unlock(&call->lock);

    if (with_headers)
        operations[used++] = (grpc_op){GRPC_OP_SEND_INITIAL_METADATA};
    if (call->sending) {
        counter_add(&call->counters->bytes_out, grpc_byte_buffer_length(call->sending));
        operations[used++] =
            (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->sending};
    }
    operations[used++] =
        (grpc_op){GRPC_OP_SEND_STATUS_FROM_SERVER,
                  .data.send_status_from_server = {.trailing_metadata_count =
                                                       !GRPC_SLICE_IS_EMPTY(call->trailer.key),
                                                   .trailing_metadata = &call->trailer,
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

bool call_take_from_handler(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    bool is_taken = call->is_taken = !call->is_answered;
    if (is_taken)
        object_ref(call);
    pthread_mutex_unlock(&call->lock);
    return is_taken;
}

static bool handler_may_answer(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    bool may_answer = call->is_answered = !call->is_taken;
    pthread_mutex_unlock(&call->lock);
    return may_answer;
}

void rpc_finish(struct rpc_call *call, struct status *status, struct wire_writer *reply)
{
    if (call->request && !handler_may_answer(call)) {
        if (reply)
            wire_writer_done(reply);
        object_unref(status);
        object_unref(call);
        return;
    }
    status = rpc_explain(call, status);
    if (status && reply)
        wire_writer_done(reply);
    if (call_is_stream(call)) {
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

void rpc_set_error_details(struct rpc_call *call, struct wire_writer *details)
{
    struct buffer flat = {0};

    wire_writer_flatten(details, &flat);
    if (flat.size && !flat.failure && handler_may_answer(call))
        call_set_trailer(call,
                         (grpc_metadata){grpc_slice_from_static_string(ERROR_DETAILS_KEY),
                                         grpc_slice_from_copied_buffer(flat.data, flat.size)});
    buffer_done(&flat);
    wire_writer_done(details);
}

void rpc_count_error(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->has_failed = true;
    pthread_mutex_unlock(&call->lock);
}
