/* An incoming call, as its handler sees it. The call stays valid for the handler until that has
 * called rpc_finish, from any thread. It is a counted object: whoever needs it longer, as the
 * writers of a stream do, takes a reference. The server cannot stop while one is held. */
#pragma once

#include "base/message.h"

struct rpc_call;

/* Only while `handle` runs: the bytes of the request. */
struct wire_reader rpc_request(const struct rpc_call *call);

/* Holds the decoded request and whatever the handler puts there, until the call is gone. For a
 * stream each message has its own, which goes when `handle` returns unless a reference is taken. */
struct arena *rpc_arena(const struct rpc_call *call);

/* The request, if the method names its type. */
void *rpc_message(const struct rpc_call *call);

/* Stands for the connection over which the call came (address_connection_id). */
uint64_t rpc_connection(struct rpc_call *call);

/* Only while `handle` runs. `cancelled` is called at most once, on a serving thread and after
 * `handle` has returned, if the client gives up or its deadline passes before rpc_finish. The two
 * can cross, so `context` must last as long as the call, and the call must still be finished. */
void rpc_on_cancel(struct rpc_call *call, void (*cancelled)(void *context), void *context);

/* Ends the call. Consumes `status` and empties `reply`, which is sent only on success; NULL is an
 * empty message, or for a stream none. A stream may be finished again, to no effect. */
void rpc_finish(struct rpc_call *call, struct status *status, struct wire_writer *reply);

/* Passes `status` on with what rpc_finish would add, for a failure that is sent in another way. */
MUST_USE struct status *rpc_explain(const struct rpc_call *call, struct status *status);

/* As rpc_finish with success and a protobuf-c message, or none. Returns NULL, for `handle`. */
struct status *rpc_reply(struct rpc_call *call, const void *message);

/* Bytes that go with a failure, as gRPC's status details. Before rpc_finish; empties `details`. */
void rpc_set_error_details(struct rpc_call *call, struct wire_writer *details);

/* Counts the call as failed although its status will be OK. */
void rpc_count_error(struct rpc_call *call);

/* Streams. The server itself finishes a stream when it stops, cannot queue a write, or a message
 * fails, and then calls the function given to rpc_on_cancel. So whoever uses a stream outside
 * `handle` holds a reference. */

/* Queues a message and empties `message`. Reading pauses while many are queued. After the call's
 * end it does nothing. */
void rpc_write(struct rpc_call *call, struct wire_writer *message);

/* No further message is read until each pause has been matched by a resume. */
void rpc_pause(struct rpc_call *call);
void rpc_resume(struct rpc_call *call);

/* A failure that the handler keeps for a later message, and that stays with the stream over a
 * restart. The first lends it, or gives NULL; the second consumes it. Only during a message's turn.
 */
struct status *rpc_held_failure(const struct rpc_call *call);
void rpc_hold_failure(struct rpc_call *call, struct status *failure);

/* For a write that is moments away: a server that stops finishes the stream only when each delay
 * has been matched by the other. */
void rpc_delay_cut(struct rpc_call *call);
void rpc_allow_cut(struct rpc_call *call);

/* A counted object that the call keeps until it is gone; NULL at first. Only for `handle` and
 * `requests_ended`. Setting it consumes the reference. */
void *rpc_state(const struct rpc_call *call);
void rpc_set_state(struct rpc_call *call, void *counted);
