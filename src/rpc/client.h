/* Outgoing calls. They complete on the server's threads. Any thread may call these. */
#pragma once

#include "base/cancel.h"
#include "rpc/server.h"

/* A counted object. It connects when first used, and never through a proxy. */
struct rpc_channel;

/* With `tls`, it uses the server's certificates. */
MUST_USE struct status *rpc_channel_new(struct rpc_server *server, const char *address, bool tls,
                                        struct rpc_channel **channel);

/* "idle", "connecting", "ready" or "failing". */
const char *rpc_channel_state(struct rpc_channel *channel);

/* Whether a call has found that it cannot connect. It then fails calls at once for a while, where
 * a new channel would try again. */
bool rpc_channel_is_broken(const struct rpc_channel *channel);

#define RPC_SIZE_UNKNOWN SIZE_MAX

struct rpc_request {
    const char *path;                  /* a string constant: "/package.Service/Method" */
    struct cancellation *cancellation; /* optional; must last until `done` */
    int64_t timeout;                   /* 0: none */
    bool wait_for_ready;               /* for a peer that may not be up yet */
    size_t expected_size;              /* of the reply: a large one waits its turn for memory */

    /* Optional. For a large reply it is set, while `done` runs, to a counted object that keeps the
     * reply's bytes in place. */
    const void **reply_owner;

    /* Called once, possibly before rpc_send returns. Owns `status` and borrows `reply`. */
    void (*done)(void *context, struct status *status, struct wire_reader reply);
    void *context;
};

/* A `done` for a call whose outcome does not matter. */
void rpc_ignore_reply(void *context, struct status *status, struct wire_reader reply);

/* Whether a call failed only because it began just as its peer asked for a new connection. The peer
 * has not seen it. rpc_send repeats such a call itself. */
bool rpc_was_never_sent(const struct status *status);

/* Empties `message`. */
void rpc_send(struct rpc_channel *channel, const struct rpc_request *request,
              struct wire_writer *message);
