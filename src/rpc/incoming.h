/* The inside of an incoming call. For this folder. */
#pragma once

#include "rpc/body.h"
#include "rpc/internal.h"

#define ERROR_DETAILS_KEY "grpc-status-details-bin"

/* The handler holds one reference until it finishes the call, and so does each batch under way. */
struct rpc_call {
    struct object object;
    struct queue *queue;
    struct route *route;
    struct counters *counters;
    grpc_call *grpc;
    int64_t arrived;
    _Atomic uint64_t connection; /* looked up when first needed */

    struct ticket ticket;
    struct job job;
    struct body body;
    struct arena *arena;
    void *message, *state;

    struct list held;      /* under the lock of the holding area */
    atomic_bool has_begun; /* a request has reached the handler */

    struct tag received, closed, written, finished;
    int was_cancelled;
    grpc_byte_buffer *sending;
    grpc_metadata trailer; /* its key is empty if there is none */

    pthread_mutex_t lock;
    bool is_watched, is_finished, has_failed;
    bool is_armed;           /* on_cancel is to be called when it closes */
    atomic_bool has_closed;  /* if it is watched */
    bool is_busy;            /* it is among its route's busy ones */
    bool is_owed, has_ended; /* only on the queue's thread */
    void (*on_cancel)(void *context);
    void *cancel_context;

    struct list link, waiting; /* among the server's streams, and its waiting calls */
    bool has_left;             /* both; under the server's lock */

    /* Of a call that was relayed to us, or that we pass on. */
    char *origin;               /* the client's address, if it came through a relay */
    grpc_byte_buffer *request;  /* kept for RPC_WAIT */
    bool is_answered, is_taken; /* of that role, under the lock: by its handler; from its handler */
    grpc_call *onward;
    struct rpc_stream *onward_stream;

    /* Of a stream. */
    struct list outbox;
    size_t outbox_count, pauses, cut_delays;
    bool is_reading, is_writing, has_ended_requests, has_sent_headers, has_sent_status;
    bool is_handling, is_cut_due;
    bool was_cut; /* it was finished by us, not by its handler */
    struct status *final_status, *held_failure;
};

static inline bool call_is_stream(const struct rpc_call *call)
{
    return call->route->method->flags & RPC_STREAM;
}

static inline bool call_may_wait_for_ever(const struct rpc_call *call)
{
    return call->route->rule.role == RPC_WAIT || call->route->rule.role == RPC_WATCH;
}

/* Takes over `grpc`, which has just arrived. */
void call_begin(struct queue *queue, struct route *route, grpc_call *grpc,
                const grpc_metadata_array *headers);

/* The client's address, as gRPC writes it. For gpr_free. */
char *call_peer(const struct rpc_call *call);

/* Sees to it that `has_closed` is set, and that a hold or a relay hears of it. */
void call_watch(struct rpc_call *call);

/* Once `handle` has returned: sees to it that the handler hears of it too, if it has asked to. */
void call_watch_if_waiting(struct rpc_call *call);

/* For a call of RPC_WAIT. True if its handler has not answered: that answer will be dropped, and
 * the caller gets a reference like the handler's. */
bool call_take_from_handler(struct rpc_call *call);

/* Consumes the value. */
void call_set_trailer(struct rpc_call *call, grpc_metadata trailer);

/* Reads the next message and hands it to the handler, for whom `is_reading` must have been set. */
void call_read(struct rpc_call *call);

/* Whether the call is to be held, with its request or, if it has none, before that is read. The
 * holding area then has the reference of the batch that reads it. */
bool holding_keeps(struct rpc_call *call);

/* Its client has gone. */
void holding_forget(struct rpc_call *call);

/* For the holding area: the call gives up what it would keep from others while it waits, and later
 * goes on from where it was, on the thread of its queue. */
void call_step_aside(struct rpc_call *call);
void call_go_on(struct rpc_call *call);

/* A stream's lock must be held. */
void call_set_busy(struct rpc_call *call, bool is_busy);

/* Sends the headers if `with_headers`, call->sending if any, and `status`, which it consumes. */
void call_send_status(struct rpc_call *call, struct status *status, bool with_headers);

/* A stream is among the server's from its admission until its status has left. */
MUST_USE struct status *stream_open(struct rpc_call *call);

/* As rpc_write. Consumes `buffer`. */
void stream_write(struct rpc_call *call, grpc_byte_buffer *buffer);

/* Whether a message of the stream is with its handler. */
void stream_set_handling(struct rpc_call *call, bool is_handling);

/* A stream's handler has returned, or its requests have ended. */
void stream_message_handled(struct rpc_call *call, bool was_last);
void stream_finish(struct rpc_call *call, struct status *status);

/* As stream_finish, where the handler did not choose to and has to be told. */
void stream_cut(struct rpc_call *call, struct status *status);

/* In a retired server: stands in for the handler; repeats a waiting call, or ends a watch; and
 * passes a cancellation on. */
MUST_USE struct status *forward_request(struct rpc_call *call);
void forward_again(struct rpc_call *call);
void forward_cancel(struct rpc_call *call);

/* In its successor: what a relayed call brings along, and takes back. */
void forward_read_headers(struct rpc_call *call, const grpc_metadata_array *headers);
grpc_metadata forward_describe_failure(const struct status *failure);
