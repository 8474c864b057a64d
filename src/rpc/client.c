#include "rpc/client.h"

#include <stdio.h>

#include "base/memory.h"
#include "rpc/body.h"
#include "rpc/internal.h"

/* gRPC widens its windows to suit the link, until whole replies that wait at the gate lie in its
 * buffers. A channel that is made with less room than this keeps to a window that is a little
 * slower.
 */
#define ROOM_FOR_WIDE_WINDOWS GIB
#define NARROW_WINDOW MIB

/* A stock server drops a connection that pings more often than every five minutes. */
#define PING_INTERVAL (6 * MINUTE)

#define ATTEMPTS_MAX 4

/* The call holds one reference until it ends, and its cancellation's hook another. */
struct outgoing {
    struct object object;
    struct rpc_channel *channel;
    struct rpc_request request;
    grpc_call *grpc;
    struct cancel_hook hook;
    struct ticket ticket;
    struct tag answered, ended;
    struct job job;
    grpc_byte_buffer *message, *sending; /* gRPC empties the second */
    int attempt;
    grpc_metadata_array headers, trailers;
    struct body reply;
    grpc_status_code code;
    grpc_slice details;
};

static void channel_destroy(void *self)
{
    struct rpc_channel *channel = self;

    grpc_channel_destroy(channel->grpc);
    mem_free(channel);
}

struct status *channel_new(struct rpc_server *server, const char *target,
                           grpc_channel_credentials *credentials,
                           const grpc_channel_args *arguments, struct rpc_channel **channel)
{
    struct rpc_channel *new = mem_zalloc(1, sizeof *new);

    if (new) {
        object_init(&new->object, channel_destroy);
        new->server = server;
        new->grpc = grpc_channel_create(target, credentials, arguments);
        *channel = new;
    }
    grpc_channel_credentials_release(credentials);
    return new ? NULL : status_no_memory();
}

struct status *rpc_channel_new(struct rpc_server *server, const char *address, bool tls,
                               struct rpc_channel **channel)
{
    grpc_arg arguments[] = {
        COMMON_ARGUMENTS(server),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_RETRIES, 0),
        INTEGER_ARGUMENT(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
        INTEGER_ARGUMENT(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        INTEGER_ARGUMENT(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
        INTEGER_ARGUMENT(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000),
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIME_MS, PING_INTERVAL / MILLISECOND),
        INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        /* gRPC makes this the socket's TCP_USER_TIMEOUT as well. */
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, (int)(server->peer_timeout / MILLISECOND)),
        /* The last two are for narrow windows. */
        INTEGER_ARGUMENT(GRPC_ARG_HTTP2_BDP_PROBE, 0),
        INTEGER_ARGUMENT(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, NARROW_WINDOW),
    };
    size_t count = ARRAY_SIZE(arguments) - (budget_room() < ROOM_FOR_WIDE_WINDOWS ? 0 : 2);
    char target[512];

    /* With its scheme given, an address from a client cannot name a UNIX socket or an xDS server.
     */
    if (strpbrk(address, "/?#") ||
        snprintf(target, sizeof target, "dns:///%s", address) >= (int)sizeof target)
        return invalid_argument("\"%s\" is not a host and a port", address);
    return channel_new(server, target,
                       tls ? tls_channel_credentials(&server->tls)
                           : grpc_insecure_credentials_create(),
                       &(grpc_channel_args){count, arguments}, channel);
}

const char *rpc_channel_state(struct rpc_channel *channel)
{
    switch (grpc_channel_check_connectivity_state(channel->grpc, false)) {
    case GRPC_CHANNEL_IDLE:
        return "idle";
    case GRPC_CHANNEL_CONNECTING:
        return "connecting";
    case GRPC_CHANNEL_READY:
        return "ready";
    default:
        return "failing";
    }
}

bool rpc_channel_is_broken(const struct rpc_channel *channel)
{
    return channel->is_broken;
}

static gpr_timespec deadline_after(int64_t timeout)
{
    if (timeout <= 0)
        return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(timeout, GPR_TIMESPAN));
}

struct status *channel_create_call(struct rpc_channel *channel, const char *path, int64_t timeout,
                                   grpc_call **call)
{
    bool is_muted = channel->server->is_retired && channel != channel->server->relay;

    if (is_muted || !server_hold(channel->server))
        return status_new(STATUS_UNAVAILABLE, "the server has stopped");
    *call = grpc_channel_create_call(
        channel->grpc, NULL, 0, server_pick_queue(channel->server)->events,
        grpc_slice_from_static_string(path), NULL, deadline_after(timeout), NULL);
    return NULL;
}

struct status *channel_outcome(struct rpc_channel *channel, grpc_status_code code,
                               grpc_slice details)
{
    if (code == GRPC_STATUS_OK)
        return NULL;
    if (code == GRPC_STATUS_UNAVAILABLE && string_equal(rpc_channel_state(channel), "failing"))
        channel->is_broken = true;

    struct span message = {(const char *)GRPC_SLICE_START_PTR(details), GRPC_SLICE_LENGTH(details)};
    return status_from_peer(code, wire_reader_of(message));
}

static void outgoing_destroy(void *self)
{
    struct outgoing *call = self;
    struct rpc_server *server = call->channel->server;

    grpc_metadata_array_destroy(&call->headers);
    grpc_metadata_array_destroy(&call->trailers);
    grpc_slice_unref(call->details);
    grpc_byte_buffer_destroy(call->message);
    grpc_byte_buffer_destroy(call->sending);
    grpc_call_unref(call->grpc);
    object_unref(call->channel);
    mem_free(call);
    server_release(server);
}

static void cancel(struct cancel_hook *hook, UNUSED struct status *reason)
{
    struct outgoing *call = CONTAINER_OF(hook, struct outgoing, hook);

    grpc_call_cancel(call->grpc, NULL);
    gate_hurry(&call->channel->server->gate, &call->ticket);
    object_unref(call);
}

static struct status *outcome(struct outgoing *call)
{
    struct cancellation *cancellation = call->request.cancellation;

    if (cancellation && !cancellation_remove(cancellation, &call->hook))
        return object_ref(cancellation_reason(cancellation));
    if (cancellation)
        object_unref(call);

    TRY(channel_outcome(call->channel, call->code, call->details));
    if (!call->reply.buffer)
        return status_new(STATUS_INTERNAL, "%s ended without a reply", call->request.path);
    return body_open(&call->reply, WIRE_MESSAGE_MAX);
}

/* gRPC's own retries need the full stack, and it tells this case from others only in words. A
 * TensorFlow task that passes such a failure on adds lines to it. */
bool rpc_was_never_sent(const struct status *status)
{
    struct span message = span_of(status ? status->message : "");

    return status_code(status) == STATUS_UNAVAILABLE &&
           span_take_prefix(&message, "GOAWAY received") && !strchr(message.data, '\n');
}

static struct status *send_buffer(struct rpc_channel *channel, const struct rpc_request *request,
                                  grpc_byte_buffer *message, int attempt);

static void deliver(struct job *job)
{
    struct outgoing *call = CONTAINER_OF(job, struct outgoing, job);
    struct status *status = outcome(call);
    bool repeats = rpc_was_never_sent(status) && call->attempt < ATTEMPTS_MAX;

    if (repeats) {
        object_unref(status);
        status = send_buffer(call->channel, &call->request, call->message, call->attempt + 1);
    } else {
        grpc_byte_buffer_destroy(call->message);
    }
    call->message = NULL;
    if (!status && !repeats && call->request.reply_owner && body_size(&call->reply) >= SMALL_BODY)
        *call->request.reply_owner = body_share(&call->reply);
    if (status || !repeats)
        call->request.done(call->request.context, status, call->reply.reader);
    body_done(&call->reply);
    gate_leave(&call->channel->server->gate, &call->ticket);
    object_unref(call);
}

static void ended(struct tag *tag, UNUSED bool ok)
{
    struct outgoing *call = CONTAINER_OF(tag, struct outgoing, ended);

    call->job.run = deliver;
    if (body_size(&call->reply) > BODY_SLOW_SIZE)
        pool_submit_urgent(call->channel->server->slow_pool, &call->job);
    else
        deliver(&call->job);
}

#define ENDING_OPERATIONS(call)                                                                    \
    {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &(call)->reply.buffer},               \
    {                                                                                              \
        GRPC_OP_RECV_STATUS_ON_CLIENT, .data.recv_status_on_client = {                             \
            &(call)->trailers,                                                                     \
            &(call)->code,                                                                         \
            &(call)->details                                                                       \
        }                                                                                          \
    }

static void read_reply(struct ticket *ticket)
{
    struct outgoing *call = CONTAINER_OF(ticket, struct outgoing, ticket);
    const grpc_op operations[] = {ENDING_OPERATIONS(call)};

    start_batch(call->grpc, operations, ARRAY_SIZE(operations), &call->ended, ended);
}

/* A peer sends its headers with the reply, so no ticket is held while it still computes. */
static void answered(struct tag *tag, bool ok)
{
    struct outgoing *call = CONTAINER_OF(tag, struct outgoing, answered);
    bool is_guess = call->request.expected_size == RPC_SIZE_UNKNOWN;
    size_t size = is_guess ? GATE_GUESS : call->request.expected_size;

    if (ok)
        gate_enter(&call->channel->server->gate, &call->ticket,
                   &(struct transfer){(uintptr_t)call->channel, size, size, is_guess}, read_reply);
    else
        read_reply(&call->ticket);
}

static void begin(struct outgoing *call)
{
    const grpc_op operations[] = {
        {GRPC_OP_SEND_INITIAL_METADATA,
         .flags = call->request.wait_for_ready ? GRPC_INITIAL_METADATA_WAIT_FOR_READY : 0},
        {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->sending},
        {GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {GRPC_OP_RECV_INITIAL_METADATA,
         .data.recv_initial_metadata.recv_initial_metadata = &call->headers},
        ENDING_OPERATIONS(call),
    };

    if (call->request.expected_size < SMALL_BODY)
        start_batch(call->grpc, operations, ARRAY_SIZE(operations), &call->ended, ended);
    else
        start_batch(call->grpc, operations, ARRAY_SIZE(operations) - 2, &call->answered, answered);
}

/* Consumes `message`. */
static struct status *send_buffer(struct rpc_channel *channel, const struct rpc_request *request,
                                  grpc_byte_buffer *message, int attempt)
{
    struct outgoing *call = mem_zalloc(1, sizeof *call);
    struct status *status =
        call ? channel_create_call(channel, request->path, request->timeout, &call->grpc)
             : status_no_memory();

    if (!call || status) {
        grpc_byte_buffer_destroy(message);
        mem_free(call);
        return status;
    }
    object_init(&call->object, outgoing_destroy);
    call->channel = object_ref(channel);
    call->request = *request;
    call->message = message;
    call->sending = grpc_byte_buffer_copy(message);
    call->attempt = attempt;
    call->hook.cancelled = cancel;

    if (request->cancellation) {
        object_ref(call);
        if ((status = cancellation_add(request->cancellation, &call->hook))) {
            outgoing_destroy(call);
            return status;
        }
    }
    begin(call);
    return NULL;
}

void rpc_send(struct rpc_channel *channel, const struct rpc_request *request,
              struct wire_writer *message)
{
    grpc_byte_buffer *buffer;
    struct status *status = body_from_writer(message, &buffer);

    if (status || (status = send_buffer(channel, request, buffer, 1)))
        request->done(request->context, status, (struct wire_reader){0});
}

void rpc_ignore_reply(UNUSED void *context, struct status *status, UNUSED struct wire_reader reply)
{
    object_unref(status);
}
