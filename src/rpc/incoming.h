/* The inside of an incoming call. For this folder. */
#pragma once

#include "rpc/body.h"
#include "rpc/internal.h"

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

    struct tag received, closed, written, finished;
    int was_cancelled;
    grpc_byte_buffer *sending;
    grpc_metadata error_details; /* its key is empty if there are none */

    pthread_mutex_t lock;
    bool is_watched, is_finished, has_failed;
    bool is_owed, has_ended; /* only on the queue's thread */
    void (*on_cancel)(void *context);
    void *cancel_context;

    /* Of a stream. */
    struct list link, outbox;
    size_t outbox_count, pauses, cut_delays;
    bool is_reading, is_writing, has_ended_requests, has_sent_headers, has_sent_status;
    bool is_cut_due;
    bool was_cut; /* it was finished by us, not by its handler */
    struct status *final_status;
};

/* Takes over `grpc`, which has just arrived. */
void call_begin(struct queue *queue, struct route *route, grpc_call *grpc);

/* Reads the next message and hands it to the handler, for whom `is_reading` must have been set. */
void call_read(struct rpc_call *call);

/* Sends the headers if `with_headers`, call->sending if any, and `status`, which it consumes. */
void call_send_status(struct rpc_call *call, struct status *status, bool with_headers);

/* A stream is among the server's from its admission until its status has left. */
MUST_USE struct status *stream_open(struct rpc_call *call);
void stream_close(struct rpc_call *call);

/* A stream's handler has returned, or its requests have ended. */
void stream_message_handled(struct rpc_call *call, bool was_last);
void stream_finish(struct rpc_call *call, struct status *status);

/* As stream_finish, where the handler did not choose to and has to be told. */
void stream_cut(struct rpc_call *call, struct status *status);
