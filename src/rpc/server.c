#include "rpc/server.h"

#include <assert.h>
#include <stdio.h>

#include "base/memory.h"
#include "rpc/internal.h"
#include "rpc/runtime.h"

#define MIN_CALLS ((size_t)20000)

/* A client that has read all our replies answers GOAWAY at once; a frozen one never does. */
#define GOODBYE_TIME (250 * MILLISECOND)

#define DEFAULT_PEER_TIMEOUT (20 * SECOND)

static _Thread_local struct queue *own_queue;

void start_batch(grpc_call *call, const grpc_op *operations, size_t count, struct tag *tag,
                 void (*completed)(struct tag *tag, bool ok))
{
    tag->completed = completed;
    TAG_HAND_OVER(tag);
    UNUSED grpc_call_error error = grpc_call_start_batch(call, operations, count, tag, NULL);
    assert(error == GRPC_CALL_OK);
}

static void complete(void *completed, bool ok)
{
    struct tag *tag = completed;

    TAG_TAKE_BACK(tag);
    tag->completed(tag, ok);
}

static void *serve(void *queue)
{
    own_queue = queue;
    pthread_setname_np(pthread_self(), "tw-serve");
    runtime_serve(own_queue->events, complete);
    return NULL;
}

struct queue *server_pick_queue(struct rpc_server *server)
{
    if (own_queue && own_queue->server == server)
        return own_queue;
    return &server->queues[server->next_queue++ % server->queue_count];
}

bool server_hold(struct rpc_server *server)
{
    return counter_try_increment(&server->holds);
}

static void announce(struct rpc_server *server, bool *flag)
{
    pthread_mutex_lock(&server->lock);
    if (flag)
        *flag = true;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

void server_release(struct rpc_server *server)
{
    if (--server->holds == 0)
        announce(server, &server->is_stopped);
}

void server_reply_left(struct rpc_server *server, bool was_owed)
{
    server->serving--;
    if (was_owed && --server->owed == 0 && server->is_stopping)
        announce(server, NULL);
}

static void add_route(struct rpc_server *server, const struct rpc_server_options *options,
                      const struct rpc_binding *binding, const struct rpc_method *method)
{
    struct route *route = &server->routes[server->route_count++];

    *route = (struct route){.service = binding->service,
                            .method = method,
                            .context = binding->context,
                            .depth = MAX(method->depth, 1)};
    for (size_t i = 0; i < options->depth_count; i++)
        if (string_equal(options->depths[i].method, method->name))
            route->depth = MAX(options->depths[i].depth, 1);
    snprintf(route->path, sizeof route->path, "/%s/%s", binding->service->name, method->name);
    route->registered =
        grpc_server_register_method(server->grpc, route->path, NULL, GRPC_SRM_PAYLOAD_NONE, 0);
    assert(route->registered);
}

static struct status *add_routes(struct rpc_server *server,
                                 const struct rpc_server_options *options)
{
    static const struct rpc_method unknown = {""};
    size_t count = 1;

    for (size_t i = 0; i < options->binding_count; i++)
        count += options->bindings[i].service->method_count;
    if (!(server->routes = mem_zalloc(count, sizeof *server->routes)))
        return status_no_memory();
    for (const struct rpc_binding *binding = options->bindings;
         binding < options->bindings + options->binding_count; binding++)
        for (size_t i = 0; i < binding->service->method_count; i++)
            add_route(server, options, binding, &binding->service->methods[i]);
    server->routes[server->route_count++] = (struct route){.method = &unknown, .depth = 1};
    return NULL;
}

static struct status *add_queues(struct rpc_server *server, size_t count)
{
    if (!(server->queues = mem_zalloc(count, sizeof *server->queues)))
        return status_no_memory();
    while (server->queue_count < count) {
        struct queue *queue = &server->queues[server->queue_count++];

        queue->server = server;
        queue->events = grpc_completion_queue_create_for_next(NULL);
        grpc_server_register_completion_queue(server->grpc, queue->events, NULL);
        if (!(queue->counters = mem_zalloc(server->route_count, sizeof *queue->counters)))
            return status_no_memory();
    }
    return NULL;
}

static const char *const door_names[] = {"external:plain", "external:tls", "external:relay"};

static void *copy_pointer(void *pointer)
{
    return pointer;
}

static void keep_pointer(UNUSED void *pointer)
{
}

static int compare_pointers(void *a, void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static grpc_arg door_argument(struct rpc_server *server, enum door door)
{
    static const grpc_arg_pointer_vtable borrowed = {copy_pointer, keep_pointer, compare_pointers};

    return (grpc_arg){GRPC_ARG_POINTER, (char *)door_names[door],
                      .value.pointer = {&server->acceptor.doors[door].handover, &borrowed}};
}

/* Consumes `credentials`. The relay's port has no address, and is open already. */
static struct status *open_door(struct rpc_server *server, enum door door, const char *address,
                                grpc_server_credentials *credentials)
{
    struct buffer log = {0};

    runtime_capture_log(&log); /* the only place where gRPC says why it failed */
    grpc_server_add_http2_port(server->grpc, door_names[door], credentials);
    runtime_capture_log(NULL);
    grpc_server_credentials_release(credentials);

    struct status *status = NULL;
    if (!server->acceptor.doors[door].handover)
        status = failed_precondition("cannot listen on %s: %s", address ? address : "the relay",
                                     buffer_string(&log));
    else if (address)
        status = port_bind(&server->acceptor.doors[door].port, address);
    buffer_done(&log);
    return status;
}

static struct status *set_up(struct rpc_server *server, const struct rpc_server_options *options)
{
    grpc_arg arguments[] = {
        COMMON_ARGUMENTS(server),
        door_argument(server, DOOR_PLAIN),
        door_argument(server, DOOR_TLS),
        door_argument(server, DOOR_RELAY),
        /* Notices a host that has vanished without closing its connections. */
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIME_MS, 10 * MINUTE / MILLISECOND),
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10 * MINUTE / MILLISECOND),
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1),
        INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
        /* Newer releases would refuse a burst that outruns the posted calls; `admit` bounds it. */
        INTEGER_ARGUMENT("grpc.server.max_pending_requests", INT32_MAX),
        INTEGER_ARGUMENT("grpc.server.max_pending_requests_hard_limit", INT32_MAX),
        INTEGER_ARGUMENT("grpc.server_max_unrequested_time_in_server", INT32_MAX),
    };

    server->grpc = grpc_server_create(&(grpc_channel_args){ARRAY_SIZE(arguments), arguments}, NULL);
    rpc_server_set_memory_quota(server, options->memory_quota);
    TRY(rpc_server_set_allow(server, options->allow, options->allow_count));
    TRY(tls_load(&options->tls, &server->tls));
    TRY(add_routes(server, options));
    TRY(add_queues(server, MAX(options->threads, 1)));
    if (options->listen)
        TRY(open_door(server, DOOR_PLAIN, options->listen,
                      grpc_insecure_server_credentials_create()));
    if (options->listen_tls)
        TRY(open_door(
            server, DOOR_TLS, options->listen_tls,
            tls_server_credentials(&server->tls, options->tls.require_client_certificate)));
    TRY(port_inherit_relay(&server->acceptor.doors[DOOR_RELAY].port));
    if (server->acceptor.doors[DOOR_RELAY].port.socket_count)
        TRY(open_door(server, DOOR_RELAY, NULL, grpc_insecure_server_credentials_create()));
    return NULL;
}

struct status *rpc_server_new(const struct rpc_server_options *options, struct rpc_server **server)
{
    struct rpc_server *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    runtime_start();
    new->quota = grpc_resource_quota_create("tensorworkerd");
    new->pool = options->pool;
    new->slow_pool = options->slow_pool;
    new->explain = options->explain;
    new->explain_context = options->context;
    new->peer_timeout = options->peer_timeout ? options->peer_timeout : DEFAULT_PEER_TIMEOUT;
    new->holds = 1;
    list_init(&new->streams);
    list_init(&new->waiting);
    acceptor_init(&new->acceptor);
    new->acceptor.closed = options->connection_closed;
    new->acceptor.context = options->context;
    gate_init(&new->gate, options->pool, options->timers);
    holding_init(&new->holding);
    pthread_mutex_init(&new->lock, NULL);
    clock_condition_init(&new->changed);

    struct status *status = set_up(new, options);
    if (status)
        rpc_server_free(new);
    else
        *server = new;
    return status;
}

struct status *rpc_server_start(struct rpc_server *server)
{
    for (struct queue *queue = server->queues; queue < server->queues + server->queue_count;
         queue++) {
        int error = pthread_create(&queue->thread, NULL, serve, queue);

        if (error)
            return status_from_errno(error, "cannot start %zu serving threads",
                                     server->queue_count);
        queue->is_running = true;
    }
    grpc_server_start(server->grpc);
    server->is_started = true;
    for (size_t i = 0; i < server->route_count; i++)
        for (size_t posted = 0; posted < server->routes[i].depth; posted++)
            for (size_t queue = 0; queue < server->queue_count; queue++)
                TRY(call_post(&server->queues[queue], &server->routes[i]));
    return acceptor_start(&server->acceptor);
}

int rpc_server_port(const struct rpc_server *server, bool tls)
{
    return server->acceptor.doors[tls ? DOOR_TLS : DOOR_PLAIN].port.number;
}

int64_t rpc_server_closed_at(struct rpc_server *server, uint64_t connection)
{
    return connections_closed_at(&server->acceptor.connections, connection);
}

void rpc_server_set_memory_quota(struct rpc_server *server, size_t quota)
{
    quota = quota ? MIN(quota, SIZE_MAX / 4) : SIZE_MAX / 4;
    server->max_serving = MAX(quota / CALL_FOOTPRINT, MIN_CALLS);
    grpc_resource_quota_resize(server->quota, MAX(quota, MIN_CALLS * CALL_FOOTPRINT));
}

void rpc_server_refuse(struct rpc_server *server, struct status *refusal)
{
    server->refusal = refusal;
}

static void note_shutdown(struct tag *tag, UNUSED bool ok)
{
    struct rpc_server *server = CONTAINER_OF(tag, struct rpc_server, shut_down);

    announce(server, &server->has_shut_down);
}

/* With the lock held. False at the deadline. */
static bool wait_until(struct rpc_server *server, int64_t deadline)
{
    struct timespec until = clock_timespec(deadline);

    return pthread_cond_timedwait(&server->changed, &server->lock, &until) == 0;
}

/* For after calls have been cancelled. gRPC ends neither a call nor a connection in the middle of a
 * write, and a write to a frozen process never ends. */
static void wait_for(struct rpc_server *server, const bool *flag)
{
    pthread_mutex_lock(&server->lock);
    while (!*flag)
        if (!wait_until(server, clock_now() + GOODBYE_TIME))
            connections_sever(&server->acceptor.connections);
    pthread_mutex_unlock(&server->lock);
}

static bool shut_down(struct rpc_server *server, int64_t deadline)
{
    server->shut_down.completed = note_shutdown;
    TAG_HAND_OVER(&server->shut_down);
    grpc_server_shutdown_and_notify(server->grpc, server->queues[0].events, &server->shut_down);

    pthread_mutex_lock(&server->lock);
    while (server->owed && !server->is_hurried && wait_until(server, deadline))
        continue;
    bool in_time = !server->owed;
    for (int64_t until = clock_now() + GOODBYE_TIME;
         !server->has_shut_down && wait_until(server, until);)
        continue;
    pthread_mutex_unlock(&server->lock);

    grpc_server_cancel_all_calls(server->grpc);
    wait_for(server, &server->has_shut_down);
    return in_time;
}

/* gRPC insists on a shutdown even then, and no thread may be there to see it end. */
static void shut_down_unstarted(struct rpc_server *server)
{
    grpc_completion_queue *events = grpc_completion_queue_create_for_pluck(NULL);

    grpc_server_shutdown_and_notify(server->grpc, events, server);
    grpc_completion_queue_pluck(events, server, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    grpc_completion_queue_destroy(events);
}

bool rpc_server_stop(struct rpc_server *server, int64_t deadline)
{
    if (atomic_exchange(&server->is_stopping, true))
        return true;
    acceptor_stop(&server->acceptor);
    gate_open(&server->gate);
    rpc_server_hold(server, RPC_HOLD_NOTHING);
    streams_cut(server);
    if (!server->is_started)
        shut_down_unstarted(server);
    bool in_time = !server->is_started || shut_down(server, deadline);

    server_release(server);
    wait_for(server, &server->is_stopped);

    for (struct queue *queue = server->queues; queue < server->queues + server->queue_count;
         queue++) {
        grpc_completion_queue_shutdown(queue->events);
        if (queue->is_running)
            pthread_join(queue->thread, NULL);
    }
    return in_time;
}

void rpc_server_hurry(struct rpc_server *server)
{
    announce(server, &server->is_hurried);
}

void rpc_server_free(struct rpc_server *server)
{
    if (!server)
        return;
    rpc_server_stop(server, 0);
    object_unref(server->relay);
    grpc_server_destroy(server->grpc);
    for (size_t i = 0; i < server->queue_count; i++) {
        grpc_completion_queue_destroy(server->queues[i].events);
        mem_free(server->queues[i].counters);
    }
    grpc_resource_quota_unref(server->quota);
    runtime_stop();
    acceptor_done(&server->acceptor);
    gate_done(&server->gate);
    holding_done(&server->holding);
    tls_done(&server->tls);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->lock);
    mem_free(server->allow);
    mem_free(server->queues);
    mem_free(server->routes);
    mem_free(server);
}
