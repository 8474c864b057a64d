#include "rpc/client_stream.h"

#include "base/memory.h"
#include "rpc/body.h"
#include "rpc/internal.h"

struct queued {
    struct list link;
    grpc_byte_buffer *buffer;
};

/* Reading holds a reference until the status has come, and so does a write while under way. */
struct rpc_stream {
    struct object object;
    struct rpc_channel *channel;
    struct rpc_stream_request request;
    grpc_call *grpc;
    grpc_metadata origin;

    struct tag read;
    struct ticket ticket;
    struct body body;
    grpc_metadata_array headers, trailers;
    grpc_status_code code;
    grpc_slice details;

    pthread_mutex_t lock;
    struct tag written;
    struct list outbox;
    grpc_byte_buffer *sending;
    bool is_writing, is_closing, is_closed;
    struct status *failure; /* our own reason to end it */
};

static void stream_destroy(void *self)
{
    struct rpc_stream *stream = self;
    struct rpc_server *server = stream->channel->server;

    LIST_EACH (queued, &stream->outbox, struct queued, link) {
        grpc_byte_buffer_destroy(queued->buffer);
        mem_free(queued);
    }
    grpc_metadata_array_destroy(&stream->headers);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_slice_unref(stream->details);
    grpc_slice_unref(stream->origin.value);
    grpc_call_unref(stream->grpc);
    object_unref(stream->failure);
    object_unref(stream->channel);
    pthread_mutex_destroy(&stream->lock);
    mem_free(stream);
    server_release(server);
}

/* Writing */

static void written(struct tag *tag, bool ok);

/* gRPC takes one write at a time. Called with the lock held; returns without it. */
static void advance_and_unlock(struct rpc_stream *stream)
{
    struct queued *next = LIST_FIRST(&stream->outbox, struct queued, link);
    grpc_op operation = {GRPC_OP_SEND_CLOSE_FROM_CLIENT};
    bool starts = !stream->is_writing && !stream->is_closed && (next || stream->is_closing);

    if (starts && next) {
        stream->sending = next->buffer;
        operation = (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = next->buffer};
        list_remove(&next->link);
        mem_free(next);
    } else if (starts) {
        stream->is_closed = true;
    }
    stream->is_writing |= starts;
    pthread_mutex_unlock(&stream->lock);
    if (starts) {
        object_ref(stream);
        start_batch(stream->grpc, &operation, 1, &stream->written, written);
    }
}

/* After a failed write the next read fails too, and the status says why. */
static void written(struct tag *tag, bool ok)
{
    struct rpc_stream *stream = CONTAINER_OF(tag, struct rpc_stream, written);

    grpc_byte_buffer_destroy(stream->sending);
    pthread_mutex_lock(&stream->lock);
    stream->sending = NULL;
    stream->is_writing = false;
    stream->is_closed |= !ok;
    advance_and_unlock(stream);
    object_unref(stream);
}

void rpc_stream_write(struct rpc_stream *stream, struct wire_writer *message)
{
    struct queued *queued = mem_alloc(sizeof *queued);
    struct status *status =
        queued ? body_from_writer(message, &queued->buffer) : status_no_memory();

    if (!queued || status) {
        wire_writer_done(message);
        mem_free(queued);
        rpc_stream_cancel(stream, status);
        return;
    }
    pthread_mutex_lock(&stream->lock);
    list_append(&stream->outbox, &queued->link);
    advance_and_unlock(stream);
}

void rpc_stream_close(struct rpc_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    stream->is_closing = true;
    advance_and_unlock(stream);
}

void rpc_stream_cancel(struct rpc_stream *stream, struct status *reason)
{
    pthread_mutex_lock(&stream->lock);
    if (stream->failure)
        object_unref(reason);
    else
        stream->failure = reason;
    pthread_mutex_unlock(&stream->lock);
    grpc_call_cancel(stream->grpc, NULL);
    gate_hurry(&stream->channel->server->gate, &stream->ticket);
}

/* Reading */

static void ended(struct tag *tag, UNUSED bool ok)
{
    struct rpc_stream *stream = CONTAINER_OF(tag, struct rpc_stream, read);

    pthread_mutex_lock(&stream->lock);
    struct status *status = object_ref(stream->failure);
    stream->is_closed = true;
    pthread_mutex_unlock(&stream->lock);
    stream->request.ended(stream->request.context,
                          status ? status
                                 : channel_outcome(stream->channel, stream->code, stream->details));
    object_unref(stream);
}

static void read_status(struct rpc_stream *stream)
{
    grpc_op operation = {
        GRPC_OP_RECV_STATUS_ON_CLIENT,
        .data.recv_status_on_client = {&stream->trailers, &stream->code, &stream->details}};

    start_batch(stream->grpc, &operation, 1, &stream->read, ended);
}

static void received(struct tag *tag, bool ok);

static void read_message(struct ticket *ticket)
{
    struct rpc_stream *stream = CONTAINER_OF(ticket, struct rpc_stream, ticket);
    grpc_op operation = {GRPC_OP_RECV_MESSAGE,
                         .data.recv_message.recv_message = &stream->body.buffer};

    start_batch(stream->grpc, &operation, 1, &stream->read, received);
}

static void received(struct tag *tag, UNUSED bool ok)
{
    struct rpc_stream *stream = CONTAINER_OF(tag, struct rpc_stream, read);
    struct gate *gate = &stream->channel->server->gate;
    bool has_message = stream->body.buffer;
    struct status *status = has_message ? body_open(&stream->body, WIRE_MESSAGE_MAX) : NULL;
    size_t next_size = 0;

    if (status)
        rpc_stream_cancel(stream, status);
    else if (has_message)
        next_size = stream->request.received(stream->request.context, stream->body.reader);
    body_done(&stream->body);
    gate_leave(gate, &stream->ticket);

    next_size = MIN(next_size, WIRE_MESSAGE_MAX);
    if (!has_message)
        read_status(stream);
    else if (next_size)
        gate_enter(gate, &stream->ticket,
                   &(struct transfer){(uintptr_t)stream->channel, next_size, next_size},
                   read_message);
    else
        read_message(&stream->ticket);
}

static void begin(struct rpc_stream *stream)
{
    const grpc_op writes[] = {
        {GRPC_OP_SEND_INITIAL_METADATA,
         .data.send_initial_metadata = {!GRPC_SLICE_IS_EMPTY(stream->origin.key), &stream->origin}},
        {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = stream->sending},
    };
    const grpc_op reads[] = {
        {GRPC_OP_RECV_INITIAL_METADATA,
         .data.recv_initial_metadata.recv_initial_metadata = &stream->headers},
        {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &stream->body.buffer},
    };

    stream->is_writing = true;
    object_ref(stream);
    start_batch(stream->grpc, writes, ARRAY_SIZE(writes), &stream->written, written);
    object_ref(stream);
    start_batch(stream->grpc, reads, ARRAY_SIZE(reads), &stream->read, received);
}

struct status *rpc_stream_open(struct rpc_channel *channel,
                               const struct rpc_stream_request *request, struct wire_writer *first,
                               struct rpc_stream **stream)
{
    grpc_byte_buffer *message;

    TRY(body_from_writer(first, &message));
    struct rpc_stream *new = mem_zalloc(1, sizeof *new);
    struct status *status =
        new ? channel_create_call(channel, request->path, 0, &new->grpc) : status_no_memory();
    if (!new || status) {
        grpc_byte_buffer_destroy(message);
        mem_free(new);
        return status;
    }
    object_init(&new->object, stream_destroy);
    new->channel = object_ref(channel);
    new->request = *request;
    new->sending = message;
    if (request->origin)
        new->origin = forward_describe_peer(request->origin);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->outbox);
    *stream = new;
    begin(new);
    return NULL;
}
