/* What the files of this folder share. */
#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
#include <pthread.h>

#include "rpc/acceptor.h"
#include "rpc/gate.h"
#include "rpc/hold.h"
#include "rpc/server.h"

/* What gRPC and we hold for a call that waits, roughly. */
#define CALL_FOOTPRINT (32 * KIB)

/* Larger ones would hold a serving thread for milliseconds. A request may be a function, which is
 * far dearer to decode than a reply's tensor. */
#define REQUEST_HEAVY_SIZE MIB
#define BODY_SLOW_SIZE (32 * MIB)

/* The tag of every operation: it says what to do when that completes. */
struct tag {
    void (*completed)(struct tag *tag, bool ok);
};

/* gRPC is not instrumented, so ThreadSanitizer must be told that a tag passes through it. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define TAG_HAND_OVER(tag) __tsan_release(tag)
#define TAG_TAKE_BACK(tag) __tsan_acquire(tag)
#else
#define TAG_HAND_OVER(tag) ((void)(tag))
#define TAG_TAKE_BACK(tag) ((void)(tag))
#endif

/* One method on one queue. */
struct counters {
    atomic_uint_fast64_t posted, started, ended, errors, bytes_in, bytes_out, latency_sum;
    atomic_uint_fast64_t busy; /* see rpc_server_busy_method */
    atomic_uint_fast64_t latency[RPC_LATENCY_BUCKETS];
};

static inline void counter_add(atomic_uint_fast64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

#define ROUTE_PATH_SIZE 128

struct route {
    const struct rpc_service *service;
    const struct rpc_method *method;
    void *context;
    char path[ROUTE_PATH_SIZE];
    void *registered; /* NULL for the route of unknown methods, which is the last */
    size_t depth;
    struct rpc_rule rule;
    atomic_size_t largest_lately;
};

struct queue {
    struct rpc_server *server;
    grpc_completion_queue *events;
    pthread_t thread;
    bool is_running;
    struct counters *counters; /* one for each route */
};

struct tls_files {
    struct buffer certificate, key, ca;
};

/* The calls that are held. Its lock is taken outside a call's, and outside those of the rules. */
struct holding_area {
    pthread_mutex_t lock;
    _Atomic enum rpc_hold hold;
    struct list calls; /* oldest first */
    atomic_size_t count;
    size_t bytes;
    void *context; /* of the rules */
};

void holding_init(struct holding_area *area);
void holding_done(struct holding_area *area);

struct rpc_server {
    grpc_server *grpc;
    grpc_resource_quota *quota;
    struct queue *queues;
    struct route *routes;
    size_t queue_count, route_count;
    struct pool *pool, *slow_pool;
    struct status *(*explain)(void *context, struct status *failure);
    void *explain_context;
    struct gate gate;
    struct holding_area holding;
    struct tls_files tls;
    struct acceptor acceptor;
    int64_t peer_timeout;
    bool is_started, is_stopped;
    atomic_bool is_stopping;
    struct status *_Atomic refusal;
    struct rpc_channel *relay; /* NULL until a restart is first tried */
    atomic_bool is_retired;
    atomic_size_t next_queue;

    /* A queue may be shut down only when nothing can post to it any more. */
    atomic_size_t
        holds; /* one for each call, posted, incoming or outgoing, and one until stopped */
    atomic_size_t serving; /* incoming calls whose reply has not left yet */
    atomic_size_t max_serving;
    atomic_size_t owed; /* those of them that have reached a handler, for which a stop waits */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list streams; /* that are open */
    struct list waiting; /* calls of RPC_WAIT and RPC_WATCH that have reached their handlers */
    struct tag shut_down;
    bool has_shut_down, is_hurried;
    struct network *allow;
    size_t allow_count;
    atomic_bool is_restricted;
    struct {
        uint64_t connection;
        int64_t when;
    } reported[16]; /* clients whose cancellations have been logged lately */
};

struct rpc_channel {
    struct object object;
    struct rpc_server *server;
    grpc_channel *grpc;
    atomic_bool is_broken;
};

/* Consumes `credentials`. */
MUST_USE struct status *channel_new(struct rpc_server *server, const char *target,
                                    grpc_channel_credentials *credentials,
                                    const grpc_channel_args *arguments,
                                    struct rpc_channel **channel);

/* The header that names the client whose call is relayed. Its value is the caller's to release. */
grpc_metadata forward_describe_peer(const char *peer);

/* The call holds the server, and its owner must release that. A `timeout` of 0 is none. */
MUST_USE struct status *channel_create_call(struct rpc_channel *channel, const char *path,
                                            int64_t timeout, grpc_call **call);

/* The status with which an outgoing call ended. */
MUST_USE struct status *channel_outcome(struct rpc_channel *channel, grpc_status_code code,
                                        grpc_slice details);

/* False once the server has stopped for good. */
bool server_hold(struct rpc_server *server);
void server_release(struct rpc_server *server);
void server_reply_left(struct rpc_server *server, bool was_owed);

/* The calling thread's own if it has one, so that a reply needs no other thread. */
struct queue *server_pick_queue(struct rpc_server *server);

/* PERMISSION_DENIED unless server.allow admits the peer. */
MUST_USE struct status *server_check_peer(struct rpc_server *server, const char *peer);
void server_report_cancellation(struct rpc_server *server, const char *peer, uint64_t connection);

/* Posts one call ahead, which replaces itself when it arrives until the server stops. */
MUST_USE struct status *call_post(struct queue *queue, struct route *route);

/* Ends every open stream with UNAVAILABLE, once the server is stopping. */
void streams_cut(struct rpc_server *server);

void start_batch(grpc_call *call, const grpc_op *operations, size_t count, struct tag *tag,
                 void (*completed)(struct tag *tag, bool ok));

MUST_USE struct status *tls_load(const struct rpc_tls *paths, struct tls_files *files);
void tls_done(struct tls_files *files);
grpc_server_credentials *tls_server_credentials(const struct tls_files *files, bool check_clients);
grpc_channel_credentials *tls_channel_credentials(const struct tls_files *files);

#define INTEGER_ARGUMENT(name, number)                                                             \
    {                                                                                              \
        .type = GRPC_ARG_INTEGER, .key = name, .value.integer = number                             \
    }

/* The minimal stack is a sixth cheaper per call. Of what it drops, deadlines are turned back on
 * (newer releases always keep them, and have no macro for it), and body.c limits sizes and
 * inflates. */
#define COMMON_ARGUMENTS(server)                                                                   \
    INTEGER_ARGUMENT(GRPC_ARG_MINIMAL_STACK, 1), INTEGER_ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),    \
        INTEGER_ARGUMENT("grpc.enable_deadline_checking", 1),                                      \
        INTEGER_ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),                                 \
    {                                                                                              \
        .type = GRPC_ARG_POINTER, .key = GRPC_ARG_RESOURCE_QUOTA, .value.pointer = {               \
            (server)->quota,                                                                       \
            grpc_resource_quota_arg_vtable()                                                       \
        }                                                                                          \
    }
