#include "task/task.h"

#include "base/heap.h"
#include "base/memory.h"
#include "collectives/collectives.h"
#include "coordination/service.h"
#include "eager/contexts.h"
#include "eager/eager.h"
#include "health/health.h"
#include "kernels/registry.h"
#include "master/master.h"
#include "program_cache/program_cache.h"
#include "reflection/reflection.h"
#include "task/holdings.h"
#include "transport/pulls.h"
#include "worker/internal.h"
#include "worker/pull_stream.h"

/* Even after the deadline, the calls that were cut get this long to be told so. */
#define LAST_REPLIES_TIME (500 * MILLISECOND)

const struct rpc_service *const server_services[] = {
    &worker_service,        &transfer_service,         &eager_service,
    &master_service,        &program_service,          &program_internal_service,
    &program_store_service, &coordination_service,     &health_service,
    &reflection_service,    &reflection_alpha_service, NULL,
};

static void probe_peers(struct timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, probing);

    peers_probe(server->peers);
    timer_set(server->worker->timers, timer, clock_now() + server->probe_interval);
}

static struct status *explain(void *server, struct status *failure)
{
    return holdings_explain(((struct server *)server)->worker, failure);
}

static void note_closed(void *server)
{
    housekeeping_soon(&((struct server *)server)->housekeeping);
}

static struct status *bind_services(struct server *server, const struct server_options *options)
{
    const struct rpc_binding bindings[] = {
        {&worker_service, server->worker},
        {&transfer_service, server->worker},
        {&eager_service, server},
        {&master_service, server->master},
        PROGRAM_BINDINGS(server),
        {&coordination_service, server},
        {&health_service, server->health},
        {&reflection_service, (void *)server_services},
        {&reflection_alpha_service, (void *)server_services},
    };
    bool has_tls = options->tls.certificate, only_tls = has_tls && !options->tls_listen;

    if (options->tls_listen && !has_tls)
        return invalid_argument("listening with TLS needs a certificate");
    TRY(rpc_server_new(
        &(struct rpc_server_options){.listen = only_tls ? NULL : options->listen,
                                     .listen_tls = only_tls ? options->listen : options->tls_listen,
                                     .tls = options->tls,
                                     .bindings = bindings,
                                     .binding_count = ARRAY_SIZE(bindings),
                                     .depths = options->depths,
                                     .depth_count = options->depth_count,
                                     .threads = options->serving_threads,
                                     .peer_timeout = options->peer_timeout,
                                     .pool = server->worker->pool,
                                     .slow_pool = server->worker->slow_pool,
                                     .explain = explain,
                                     .connection_closed = note_closed,
                                     .context = server,
                                     .timers = server->worker->timers},
        &server->rpc));
    server->port = rpc_server_port(server->rpc, only_tls);
    server->tls_port = only_tls ? 0 : rpc_server_port(server->rpc, true);
    return NULL;
}

static struct status *set_up(struct server *server, const struct server_options *options)
{
    struct worker_options worker = options->worker;

    worker.find_kernel = worker.find_kernel ? worker.find_kernel : kernel_find;
    TRY(worker_new(&worker, &server->worker));
    TRY(master_new(server, &server->master));
    TRY(health_new(server_services, &server->health));
    TRY(bind_services(server, options));
    TRY(programs_new(server, options, &server->programs));
    TRY(peers_new(server->rpc, options->tls_jobs, options->tls_job_count, &server->peers));
    TRY(clients_new(server->worker, server->rpc, server->peers, &server->worker->clients));
    TRY(coordination_new(server->worker, server->peers, &server->coordination));
    TRY(pulls_new(server->worker, server->peers, &server->pulls));
    if ((server->probe_interval = options->peer_timeout / 4))
        probe_peers(&server->probing);
    TRY(collectives_new(server->worker, server->peers, options->collective_leader,
                        &server->collectives));
    return server_configure(server, &options->live);
}

struct status *server_new(const struct server_options *options, struct server **server)
{
    struct server *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    housekeeping_init(&new->housekeeping, new);
    timer_init(&new->probing, probe_peers);

    struct status *status = set_up(new, options);
    if (status)
        server_free(new);
    else
        *server = new;
    return status;
}

struct status *server_start(struct server *server)
{
    heap_tune();
    TRY(programs_start(server->programs, server->worker->task));
    return rpc_server_start(server->rpc);
}

struct status *server_configure(struct server *server, const struct server_live_options *options)
{
    size_t limit = options->memory_limit ? options->memory_limit : SIZE_MAX;

    TRY(rpc_server_set_allow(server->rpc, options->allow, options->allow_count));
    TRY(programs_configure(server->programs, &options->programs, options->allow,
                           options->allow_count));
    budget_set_limit(limit);
    pulls_set_fusion(server->pulls, options->fuses_receives);
    rpc_server_set_memory_quota(server->rpc, limit);
    response_cache_configure(server->worker->response_cache, options->response_cache_enabled,
                             options->response_cache_max_size);
    collectives_set_max_chunk(server->collectives, options->recv_buf_max_chunk);
    housekeeping_configure(&server->housekeeping, options->expire_after);
    return NULL;
}

void server_drain(struct server *server)
{
    health_set_serving(server->health, false);
    steps_drain(server->worker->steps);
    programs_drain(server->programs);
}

void server_resume(struct server *server)
{
    steps_resume(server->worker->steps);
    programs_resume(server->programs);
    health_set_serving(server->health, true);
}

size_t server_in_flight(struct server *server)
{
    return steps_in_flight(server->worker->steps) + programs_in_flight(server->programs);
}

size_t server_cut(struct server *server)
{
    return steps_cut(server->worker->steps) + programs_cut(server->programs);
}

/* A trainer that is killed, or just exits, never deletes its session; its connection closes. */
int64_t server_idle_since(struct server *server)
{
    struct worker *worker = server->worker;
    int64_t by_sessions = sessions_last_used(worker->sessions);
    int64_t by_contexts = contexts_last_used(worker->contexts);
    int64_t last_used = MAX(by_sessions, by_contexts);
    struct expiry expiry = clients_expiry(server->worker->clients, 0);

    if (!last_used)
        return NEVER;

    bool is_busy = server_in_flight(server) || sessions_have_client(worker->sessions, &expiry) ||
                   contexts_have_client(worker->contexts, &expiry);
    if (is_busy)
        server->last_busy = clock_now();
    return is_busy ? NEVER : MAX(last_used, server->last_busy);
}

bool server_stop(struct server *server, int64_t deadline)
{
    server_drain(server);
    bool was_idle = server_cut(server) == 0;

    clients_stop(server->worker->clients);
    housekeeping_stop(&server->housekeeping);
    master_stop(server->master);
    coordination_stop(server->coordination);
    timer_stop_and_wait(server->worker->timers, &server->probing);
    contexts_stop(server->worker->contexts);
    if (server->collectives)
        collectives_stop(server->collectives);
    was_idle &= programs_stop(server->programs, MAX(deadline, clock_now() + LAST_REPLIES_TIME));
    return rpc_server_stop(server->rpc, MAX(deadline, clock_now() + LAST_REPLIES_TIME)) && was_idle;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    if (server->programs)
        server_stop(server, 0);
    master_free(server->master);
    coordination_free(server->coordination);
    pulls_free(server->pulls);
    programs_free(server->programs);
    collectives_free(server->collectives);
    clients_free(server->worker ? server->worker->clients : NULL);
    peers_free(server->peers);
    rpc_server_free(server->rpc);
    health_free(server->health);
    worker_free(server->worker);
    housekeeping_done(&server->housekeeping);
    mem_free(server);
}
