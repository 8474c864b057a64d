/* Outgoing calls that stream in both directions. Any thread may call these, even under a lock that
 * the callbacks take: those come only from a serving thread, one at a time. */
#pragma once

#include "rpc/client.h"

/* A counted object. The server cannot stop while a reference is held. */
struct rpc_stream;

struct rpc_stream_request {
    const char *path; /* a string constant */

    /* Borrows `message`. Returns the size of the next if that is known to be large, so that reading
     * it waits its turn for memory, and otherwise 0. */
    size_t (*received)(void *context, struct wire_reader message);

    /* Called once, last. Owns `status`. */
    void (*ended)(void *context, struct status *status);
    void *context;

    const char *origin; /* for the relay: the client whose stream this passes on */
};

/* Empties `first`, the first message. After a failure no callback is made. */
MUST_USE struct status *rpc_stream_open(struct rpc_channel *channel,
                                        const struct rpc_stream_request *request,
                                        struct wire_writer *first, struct rpc_stream **stream);

/* Queues a message and empties `message`. If it cannot be queued, the stream fails. */
void rpc_stream_write(struct rpc_stream *stream, struct wire_writer *message);

/* Tells the peer, after the queued messages, that no more will come. */
void rpc_stream_close(struct rpc_stream *stream);

/* Ends the stream with `reason`, which is consumed, unless it has ended or failed before. */
void rpc_stream_cancel(struct rpc_stream *stream, struct status *reason);
