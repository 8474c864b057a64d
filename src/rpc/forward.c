/* Passes a retired server's calls on to the process that serves.
 *
 * A unary call, and each message of a stream that takes turns, becomes one call there. So nothing
 * but a call under way ties the two processes, and the next restart needs no help from this one.
 * What a call must take along is in its metadata. */
#include <grpc/support/alloc.h>

#include "base/memory.h"
#include "rpc/client_stream.h"
#include "rpc/incoming.h"

/* These three are part of the hand-over's format. A failure is a byte for its code, and its text.
 */
#define PEER_KEY "tensorworker-peer"
#define FAILURE_KEY "tensorworker-failure-bin"
static struct status ask_again =
    STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd has restarted; relay this again");

static struct status watch_again =
    STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd has restarted");

/* It holds a reference to the call. */
struct forwarding {
    struct rpc_call *call;
    grpc_byte_buffer *request;

    /* Of the present attempt. */
    struct attempt {
        struct tag ended;
        grpc_metadata sent[2];
        grpc_byte_buffer *sending, *reply;
        grpc_metadata_array headers, trailers;
        grpc_status_code code;
        grpc_slice details;
    } attempt;
};

/* Metadata */

static struct span span_of_slice(const grpc_slice *slice)
{
    return (struct span){(const char *)GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice)};
}

static const grpc_metadata *find(const grpc_metadata_array *array, const char *key)
{
    for (size_t i = 0; i < array->count; i++)
        if (span_equal(span_of_slice(&array->metadata[i].key), span_of(key)))
            return &array->metadata[i];
    return NULL;
}

grpc_metadata forward_describe_peer(const char *peer)
{
    return (grpc_metadata){grpc_slice_from_static_string(PEER_KEY),
                           grpc_slice_from_copied_string(peer)};
}

grpc_metadata forward_describe_failure(const struct status *failure)
{
    size_t size = strlen(failure->message);
    grpc_slice value = grpc_slice_malloc(1 + size);

    *GRPC_SLICE_START_PTR(value) = (uint8_t)failure->code;
    memcpy(GRPC_SLICE_START_PTR(value) + 1, failure->message, size);
    return (grpc_metadata){grpc_slice_from_static_string(FAILURE_KEY), value};
}

static struct status *read_failure(const grpc_metadata_array *array)
{
    const grpc_metadata *found = find(array, FAILURE_KEY);
    struct wire_reader bytes = wire_reader_of(found ? span_of_slice(&found->value) : span_of(""));
    uint8_t code;

    return wire_read(&bytes, &code, 1) ? status_from_peer(code, bytes) : NULL;
}

/* Only the relay's socket is a UNIX one, and that admits only our own user. */
void forward_read_headers(struct rpc_call *call, const grpc_metadata_array *headers)
{
    const grpc_metadata *origin = find(headers, PEER_KEY);
    char *peer = origin ? grpc_call_get_peer(call->grpc) : NULL;

    if (peer && strncmp(peer, "unix", strlen("unix")) == 0) {
        call->origin = grpc_slice_to_c_string(origin->value);
        call->held_failure = read_failure(headers);
    }
    gpr_free(peer);
}

/* One request and its reply */

static bool takes_turns(const struct rpc_call *call)
{
    return call->route->rule.takes_turns;
}

/* Consumes `status`, and the forwarding. */
static void answer(struct forwarding *forwarding, struct status *status)
{
    struct attempt *attempt = &forwarding->attempt;
    struct rpc_call *call = forwarding->call;
    const grpc_metadata *details = find(&attempt->trailers, ERROR_DETAILS_KEY);

    if (status)
        grpc_byte_buffer_destroy(attempt->reply);
    if (!takes_turns(call)) {
        call->sending = status ? NULL : attempt->reply;
        call_set_trailer(call,
                         details ? (grpc_metadata){grpc_slice_from_static_string(ERROR_DETAILS_KEY),
                                                   grpc_slice_ref(details->value)}
                                 : (grpc_metadata){0});
        call_send_status(call, status, true);
    } else if (status) {
        stream_cut(call, status);
    } else {
        rpc_hold_failure(call, read_failure(&attempt->trailers));
        stream_write(call, attempt->reply);
        rpc_resume(call);
    }
    grpc_byte_buffer_destroy(forwarding->request);
    object_unref(call);
}

static void attempt_done(struct attempt *attempt)
{
    for (size_t i = 0; i < ARRAY_SIZE(attempt->sent); i++)
        grpc_slice_unref(attempt->sent[i].value);
    grpc_byte_buffer_destroy(attempt->sending);
    grpc_metadata_array_destroy(&attempt->headers);
    grpc_metadata_array_destroy(&attempt->trailers);
    grpc_slice_unref(attempt->details);
    *attempt = (struct attempt){0};
}

/* Returns the one that it had before. */
static grpc_call *set_onward(struct rpc_call *call, grpc_call *onward)
{
    pthread_mutex_lock(&call->lock);
    grpc_call *earlier = call->onward;
    call->onward = onward;
    if (onward && call->has_closed)
        grpc_call_cancel(onward, NULL);
    pthread_mutex_unlock(&call->lock);
    return earlier;
}

static void begin_attempt(struct forwarding *forwarding);

static void ended(struct tag *tag, UNUSED bool ok)
{
    struct forwarding *forwarding = CONTAINER_OF(tag, struct forwarding, attempt.ended);
    struct attempt *attempt = &forwarding->attempt;
    struct rpc_server *server = forwarding->call->queue->server;
    grpc_call *onward = set_onward(forwarding->call, NULL);
    struct status *status = channel_outcome(server->relay, attempt->code, attempt->details);

    if (!status && !attempt->reply)
        status = status_new(STATUS_INTERNAL, "a relayed call ended without a reply");

    bool repeats = status_code(status) == ask_again.code && !attempt->reply &&
                   string_equal(status->message, ask_again.message);
    if (repeats)
        object_unref(status);
    else
        answer(forwarding, status);
    attempt_done(attempt);
    if (repeats)
        begin_attempt(forwarding);
    else
        mem_free(forwarding);
    grpc_call_unref(onward);
    server_release(server);
}

static void begin_attempt(struct forwarding *forwarding)
{
    struct attempt *attempt = &forwarding->attempt;
    struct rpc_call *call = forwarding->call;
    grpc_call *onward;
    struct status *status =
        channel_create_call(call->queue->server->relay, call->route->path, 0, &onward);

    if (status) {
        answer(forwarding, status);
        mem_free(forwarding);
        return;
    }

    char *peer = call_peer(call);
    attempt->sent[0] = forward_describe_peer(peer);
    gpr_free(peer);
    if (call->held_failure)
        attempt->sent[1] = forward_describe_failure(call->held_failure);
    attempt->sending = grpc_byte_buffer_copy(forwarding->request); /* sending empties it */

    const grpc_op operations[] = {
        {GRPC_OP_SEND_INITIAL_METADATA,
         .data.send_initial_metadata = {call->held_failure ? 2 : 1, attempt->sent}},
        {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = attempt->sending},
        {GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {GRPC_OP_RECV_INITIAL_METADATA,
         .data.recv_initial_metadata.recv_initial_metadata = &attempt->headers},
        {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &attempt->reply},
        {GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&attempt->trailers, &attempt->code, &attempt->details}},
    };
    set_onward(call, onward);
    start_batch(onward, operations, ARRAY_SIZE(operations), &attempt->ended, ended);
}

/* Consumes `request`. One that was relayed to us goes back, so that no chain forms. */
static struct status *forward_one(struct rpc_call *call, grpc_byte_buffer *request)
{
    struct forwarding *forwarding = call->origin ? NULL : mem_zalloc(1, sizeof *forwarding);

    if (!forwarding) {
        grpc_byte_buffer_destroy(request);
        return call->origin ? &ask_again : status_no_memory();
    }
    forwarding->call = object_ref(call);
    forwarding->request = request;
    if (takes_turns(call))
        rpc_pause(call);
    call_watch(call);
    begin_attempt(forwarding);
    return NULL;
}

void forward_again(struct rpc_call *call)
{
    if (call->route->rule.role == RPC_WATCH) {
        stream_cut(call, &watch_again);
    } else if (call_take_from_handler(call)) {
        struct status *status = forward_one(call, grpc_byte_buffer_copy(call->request));

        if (status)
            call_send_status(call, status, true);
    }
}

/* A whole stream, which is short-lived */

static struct wire_writer copy_of(struct wire_reader message)
{
    struct wire_writer copy = {0};
    char *bytes = buffer_extend(&copy.own, message.left);
    UNUSED bool is_whole = bytes && wire_read(&message, bytes, message.left);

    return copy;
}

static size_t stream_answered(void *call, struct wire_reader message)
{
    struct wire_writer copy = copy_of(message);

    rpc_write(call, &copy);
    return 0;
}

static void stream_ended(void *call, struct status *status)
{
    stream_finish(call, status);
    object_unref(call);
}

static struct status *open_stream(struct rpc_call *call, struct wire_writer *first)
{
    char *peer = call_peer(call);
    struct rpc_stream *stream;
    struct status *status = rpc_stream_open(
        call->queue->server->relay,
        &(struct rpc_stream_request){call->route->path, stream_answered, stream_ended,
                                     object_ref(call), .origin = peer},
        first, &stream);

    gpr_free(peer);
    if (status) {
        object_unref(call);
        return status;
    }
    pthread_mutex_lock(&call->lock);
    call->onward_stream = stream;
    pthread_mutex_unlock(&call->lock);
    if (call->has_closed)
        forward_cancel(call);
    call_watch(call);
    return NULL;
}

struct status *forward_request(struct rpc_call *call)
{
    if (call->route->rule.role == RPC_WATCH)
        return &watch_again;
    if (!(call->route->method->flags & RPC_STREAM) || takes_turns(call))
        return forward_one(call, body_copy(&call->body));

    struct wire_writer copy = copy_of(call->body.reader);
    if (!call->onward_stream)
        return open_stream(call, &copy);
    rpc_stream_write(call->onward_stream, &copy);
    return NULL;
}

void forward_cancel(struct rpc_call *call)
{
    static struct status cancelled = STATUS_CONSTANT(STATUS_CANCELLED, "its client has gone");

    pthread_mutex_lock(&call->lock);
    struct rpc_stream *stream = call->onward_stream;
    if (call->onward)
        grpc_call_cancel(call->onward, NULL);
    pthread_mutex_unlock(&call->lock);
    if (stream)
        rpc_stream_cancel(stream, &cancelled);
}
