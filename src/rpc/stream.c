/* What an incoming stream has beyond a unary call: gRPC takes one read and one write at a time, and
 * the status only after the last write. */
#include "base/memory.h"
#include "rpc/incoming.h"

/* Reading stops while this many replies are queued. */
#define OUTBOX_FULL 16

struct outgoing {
    struct list link;
    grpc_byte_buffer *buffer;
};

static struct status stopping = STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is stopping");

struct status *stream_open(struct rpc_call *call)
{
    struct rpc_server *server = call->queue->server;

    pthread_mutex_lock(&server->lock);
    bool is_stopping = server->is_stopping;
    if (!is_stopping)
        list_append(&server->streams, &call->link);
    pthread_mutex_unlock(&server->lock);
    return is_stopping ? &stopping : NULL;
}

static void written(struct tag *tag, bool ok);

static void write_now(struct rpc_call *call, bool with_headers)
{
    grpc_op operations[] = {
        {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->sending},
        {GRPC_OP_SEND_INITIAL_METADATA},
    };

    call->counters->bytes_out += grpc_byte_buffer_length(call->sending);
    object_ref(call);
    start_batch(call->grpc, operations, 1 + with_headers, &call->written, written);
}

/* With the lock held. */
static void update_busy(struct rpc_call *call)
{
    const struct rpc_rule *rule = &call->route->rule;
    bool is_turn_over = rule->takes_turns && !call->is_writing && !call->pauses;

    if (call->is_handling || is_turn_over || !call->has_begun || rule->role == RPC_WATCH)
        call_set_busy(call, call->is_handling);
}

void stream_set_handling(struct rpc_call *call, bool is_handling)
{
    pthread_mutex_lock(&call->lock);
    call->is_handling = is_handling;
    update_busy(call);
    pthread_mutex_unlock(&call->lock);
}

/* Starts whatever can start. Called with the lock held; returns without it. */
static void advance_and_unlock(struct rpc_call *call)
{
    struct outgoing *next =
        call->is_writing ? NULL : LIST_FIRST(&call->outbox, struct outgoing, link);
    bool ends = !call->is_writing && !next && call->is_finished && !call->has_sent_status;
    bool with_headers = !call->has_sent_headers;

    if (next) {
        list_remove(&next->link);
        call->outbox_count--;
        call->sending = next->buffer;
        call->is_writing = true;
        mem_free(next);
    }
    call->has_sent_headers |= next || ends;
    call->has_sent_status |= ends;
    update_busy(call);

    bool reads = !call->is_reading && !call->has_ended_requests && !call->is_finished &&
                 !call->pauses && call->outbox_count < OUTBOX_FULL;
    call->is_reading |= reads;
    object_ref(call); /* another thread may finish it as soon as it is unlocked */
    pthread_mutex_unlock(&call->lock);

    if (next)
        write_now(call, with_headers);
    if (reads)
        call_read(call);
    if (ends)
        call_send_status(call, call->final_status, with_headers);
    object_unref(call);
}

/* After a failed write the rest fail too, and so does the next read, which ends the call. */
static void written(struct tag *tag, UNUSED bool ok)
{
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, written);

    grpc_byte_buffer_destroy(call->sending);
    pthread_mutex_lock(&call->lock);
    call->sending = NULL;
    call->is_writing = false;
    advance_and_unlock(call);
    object_unref(call);
}

void stream_message_handled(struct rpc_call *call, bool was_last)
{
    object_unref(call->arena);
    call->arena = NULL;
    call->message = NULL;
    pthread_mutex_lock(&call->lock);
    call->is_reading = call->is_handling = false;
    call->has_ended_requests = was_last;
    advance_and_unlock(call);
}

static void end(struct rpc_call *call, struct status *status, bool is_cut)
{
    pthread_mutex_lock(&call->lock);
    if (call->is_finished) {
        object_unref(status);
    } else {
        call->final_status = status;
        call->is_finished = true;
        call->was_cut = is_cut;
    }
    advance_and_unlock(call);
}

void stream_finish(struct rpc_call *call, struct status *status)
{
    end(call, status, false);
}

void stream_cut(struct rpc_call *call, struct status *status)
{
    end(call, status, true);
}

void rpc_delay_cut(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->cut_delays++;
    pthread_mutex_unlock(&call->lock);
}

void rpc_allow_cut(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    bool cuts = --call->cut_delays == 0 && call->is_cut_due;
    pthread_mutex_unlock(&call->lock);
    if (cuts)
        stream_cut(call, &stopping);
}

void streams_cut(struct rpc_server *server)
{
    for (;;) {
        pthread_mutex_lock(&server->lock);
        struct rpc_call *call = object_ref(LIST_FIRST(&server->streams, struct rpc_call, link));
        if (call)
            list_remove(&call->link);
        pthread_mutex_unlock(&server->lock);
        if (!call)
            return;
        pthread_mutex_lock(&call->lock);
        call->is_cut_due = true;
        call->cut_delays++;
        pthread_mutex_unlock(&call->lock);
        rpc_allow_cut(call);
        object_unref(call);
    }
}

void stream_write(struct rpc_call *call, grpc_byte_buffer *buffer)
{
    struct outgoing *outgoing = mem_alloc(sizeof *outgoing);

    pthread_mutex_lock(&call->lock);
    if (!outgoing || call->is_finished) {
        pthread_mutex_unlock(&call->lock);
        grpc_byte_buffer_destroy(buffer);
        mem_free(outgoing);
        end(call, status_no_memory(), true);
        return;
    }
    outgoing->buffer = buffer;
    list_append(&call->outbox, &outgoing->link);
    call->outbox_count++;
    advance_and_unlock(call);
}

void rpc_write(struct rpc_call *call, struct wire_writer *message)
{
    grpc_byte_buffer *buffer;
    struct status *status = body_from_writer(message, &buffer);

    if (status)
        end(call, status, true);
    else
        stream_write(call, buffer);
}

struct status *rpc_held_failure(const struct rpc_call *call)
{
    return call->held_failure;
}

void rpc_hold_failure(struct rpc_call *call, struct status *failure)
{
    object_unref(call->held_failure);
    call->held_failure = failure;
}

void rpc_pause(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->pauses++;
    pthread_mutex_unlock(&call->lock);
}

void rpc_resume(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->pauses--;
    advance_and_unlock(call);
}
