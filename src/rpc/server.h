/* A gRPC server: its threads, each with a completion queue, and the calls that they keep posted.
 * Only this folder includes gRPC. Any thread may call these, unless said otherwise. */
#pragma once

#include "base/pool.h"
#include "base/timer.h"
#include "rpc/address.h"
#include "rpc/call.h"

enum rpc_method_flag {
    /* Requests may be large, so reading one waits its turn when memory is short. Without this, a
     * request over RPC_SMALL_REQUEST_MAX is refused. */
    RPC_LARGE = 1 << 0,
    /* `handle` may take long, and runs on a slow thread. */
    RPC_SLOW = 1 << 1,
    /* A stream in both directions. */
    RPC_STREAM = 1 << 2,
};

#define RPC_SMALL_REQUEST_MAX (16 * MIB)

struct rpc_method {
    const char *name;

    /* Called for a request or, one at a time, for each message of a stream. It returns a failure,
     * which ends the call, or NULL if it has called rpc_finish or rpc_write, or will. */
    struct status *(*handle)(void *context, struct rpc_call *call);

    /* If set, the request is decoded as this message first; see rpc_message. */
    const ProtobufCMessageDescriptor *request;
    unsigned flags;
    size_t depth; /* calls kept posted on each thread; 0 means 1 */

    /* For a stream: no more messages will come. If NULL, the call then finishes with OK. */
    void (*requests_ended)(void *context, struct rpc_call *call);
};

struct rpc_service {
    const char *name; /* with its package */
    const struct rpc_method *methods;
    size_t method_count;
    bool is_extension; /* more methods of a service that is bound under the same name */
};

struct rpc_binding {
    const struct rpc_service *service;
    void *context;
};

/* Overrides the depth of every method of this name. */
struct rpc_depth {
    const char *method;
    size_t depth;
};

/* Paths of PEM files. */
struct rpc_tls {
    const char *certificate, *key;
    const char *ca; /* checks peers that we dial, and clients if they must show a certificate */
    bool require_client_certificate;
};

/* Nothing here is needed after rpc_server_start but the pools, the timers and what is bound. */
struct rpc_server_options {
    const char *listen;     /* plain text; may be NULL */
    const char *listen_tls; /* may be NULL */
    struct rpc_tls tls;
    const struct network *allow; /* none: everyone */
    size_t allow_count;
    const struct rpc_binding *bindings;
    size_t binding_count;
    const struct rpc_depth *depths;
    size_t depth_count;
    size_t threads;
    size_t memory_quota; /* for gRPC's own buffers: a backstop, at which it resets streams */
    /* An outgoing connection fails when what it sent has gone unacknowledged this long. 0: gRPC's
     * default. */
    int64_t peer_timeout;
    struct pool *pool, *slow_pool;
    struct timers *timers;

    /* Both are optional. The first adds what it knows to a failure that is about to be sent. */
    struct status *(*explain)(void *context, struct status *failure);
    void (*connection_closed)(void *context);
    void *context;
};

struct rpc_server;

/* Binds the ports. Handlers are called only after rpc_server_start. */
MUST_USE struct status *rpc_server_new(const struct rpc_server_options *options,
                                       struct rpc_server **server);
MUST_USE struct status *rpc_server_start(struct rpc_server *server);

/* The port that was bound, or 0. */
int rpc_server_port(const struct rpc_server *server, bool tls);

/* When the connection that rpc_connection named was closed, on clock_now's scale. NEVER while it is
 * open, and 0 if that was too long ago to remember. */
int64_t rpc_server_closed_at(struct rpc_server *server, uint64_t connection);

MUST_USE struct status *rpc_server_set_allow(struct rpc_server *server, const struct network *allow,
                                             size_t count);
void rpc_server_set_memory_quota(struct rpc_server *server, size_t quota);

/* From now on every request that has not reached its handler fails with `refusal`, a constant. NULL
 * ends that. */
void rpc_server_refuse(struct rpc_server *server, struct status *refusal);

/* Closes the ports, lets replies leave until `deadline`, cancels the calls that remain, and
 * returns when the last call, incoming or outgoing, has ended. So whatever waits without a call
 * must have been cancelled before. False if a reply was cut short. Not for a serving thread. */
bool rpc_server_stop(struct rpc_server *server, int64_t deadline);

/* Brings the deadline of a stop, which another thread may be in, forward to now. */
void rpc_server_hurry(struct rpc_server *server);

/* Stops it first, at once, if it still runs. */
void rpc_server_free(struct rpc_server *server);
