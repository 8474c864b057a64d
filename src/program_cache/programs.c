#include "program_cache/programs.h"

#include "base/memory.h"
#include "program_cache/program_cache.h"
#include "task/task.h"

/* The port is guarded as server.listen is: by server.allow, and by TLS if that one is. */
static struct status *open_own_port(struct programs *programs, struct server *server,
                                    const struct server_options *options)
{
    const struct rpc_binding bindings[] = {PROGRAM_BINDINGS(server)};
    bool tls = options->tls.certificate && !options->tls_listen;
    const char *listen = options->programs.listen;

    TRY(rpc_server_new(&(struct rpc_server_options){.listen = tls ? NULL : listen,
                                                    .listen_tls = tls ? listen : NULL,
                                                    .tls = options->tls,
                                                    .bindings = bindings,
                                                    .binding_count = ARRAY_SIZE(bindings),
                                                    .depths = options->depths,
                                                    .depth_count = options->depth_count,
                                                    .threads = options->programs.serving_threads,
                                                    .pool = programs->disk_thread,
                                                    .slow_pool = programs->disk_thread,
                                                    .timers = server->worker->timers},
                       &programs->rpc));
    programs->port = rpc_server_port(programs->rpc, tls);
    return NULL;
}

static struct status *set_up(struct programs *programs, struct server *server,
                             const struct server_options *options)
{
    const struct program_options *own = &options->programs;

    if (own->directory && !(programs->directory = mem_strdup(own->directory)))
        return status_no_memory();
    TRY(program_cache_new(options->live.programs.max_size, &programs->cache));
    TRY(pool_new(PACE_SLOW, 1, &programs->disk_thread));
    if (own->listen)
        TRY(status_prefix(open_own_port(programs, server, options), "program_cache.listen: "));
    if (!own->upstream)
        return NULL;
    TRY(peers_new(programs->rpc ? programs->rpc : server->rpc, options->tls_jobs,
                  options->tls_job_count, &programs->peers));
    return upstream_new(&(struct upstream_options){own->upstream, programs->peers, programs->cache,
                                                   programs->disk_thread},
                        &programs->upstream);
}

struct status *programs_new(struct server *server, const struct server_options *options,
                            struct programs **programs)
{
    struct programs *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();

    struct status *status = set_up(new, server, options);
    if (status)
        programs_free(new);
    else
        *programs = new;
    return status;
}

struct status *programs_start(struct programs *programs, const char *task)
{
    if (programs->directory)
        TRY(status_prefix(program_cache_use_folder(programs->cache, programs->directory, task),
                          "program_cache.directory: "));
    return programs->rpc ? rpc_server_start(programs->rpc) : NULL;
}

struct status *programs_configure(struct programs *programs,
                                  const struct program_live_options *options,
                                  const struct network *allow, size_t allow_count)
{
    if (programs->rpc) {
        TRY(rpc_server_set_allow(programs->rpc, allow, allow_count));
        rpc_server_set_memory_quota(programs->rpc, options->memory_quota);
    }
    programs->accepts_puts = options->accepts_puts;
    program_cache_resize(programs->cache, options->max_size);
    return NULL;
}

void programs_drain(struct programs *programs)
{
    programs->is_draining = true;
}

void programs_resume(struct programs *programs)
{
    if (programs->upstream)
        upstream_resume(programs->upstream);
    programs->is_draining = false;
}

/* A reply that is on its way counts as cut, but goes on until the port closes. */
size_t programs_cut(struct programs *programs)
{
    size_t count = programs->in_flight;

    if (programs->upstream)
        upstream_cut(programs->upstream);
    return count;
}

bool programs_stop(struct programs *programs, int64_t deadline)
{
    return !programs->rpc || rpc_server_stop(programs->rpc, deadline);
}

void programs_free(struct programs *programs)
{
    if (!programs)
        return;
    programs_stop(programs, 0);
    pool_free(programs->disk_thread);
    upstream_free(programs->upstream);
    peers_free(programs->peers);
    rpc_server_free(programs->rpc);
    program_cache_free(programs->cache);
    mem_free(programs->directory);
    mem_free(programs);
}

void programs_fetch(struct programs *programs, struct program_waiter *waiter)
{
    struct program_entry *entry = program_cache_find(programs->cache, &waiter->query);

    if (entry)
        waiter->done(waiter, NULL, entry);
    else if (programs->upstream)
        upstream_fetch(programs->upstream, waiter);
    else
        waiter->done(waiter, not_found("no program %s", program_query_name(&waiter->query).string),
                     NULL);
    object_unref(entry);
}

void programs_abandon(struct programs *programs, struct program_waiter *waiter)
{
    if (programs->upstream)
        upstream_abandon(programs->upstream, waiter);
}

static void run_put(struct job *job)
{
    struct program_put *put = CONTAINER_OF(job, struct program_put, job);
    struct program_entry *entry = NULL;
    struct status *status = program_cache_put(put->cache, &put->upload, &entry);

    put->done(put, status, entry);
    object_unref(entry);
}

void programs_put(struct programs *programs, struct program_put *put)
{
    put->cache = programs->cache;
    put->job.run = run_put;
    pool_submit(programs->disk_thread, &put->job);
}

struct program_stats programs_stats(struct programs *programs)
{
    return (struct program_stats){
        .cache = program_cache_stats(programs->cache),
        .upstream =
            programs->upstream ? upstream_stats(programs->upstream) : (struct upstream_stats){0},
        .in_flight = programs->in_flight,
    };
}

void programs_add_method_stats(const struct programs *programs, struct rpc_method_stats *stats)
{
    for (size_t i = 0; programs->rpc && i < rpc_server_method_count(programs->rpc); i++) {
        struct rpc_method_stats own;

        rpc_server_method_stats(programs->rpc, i, &own);
        if (!string_equal(own.service, stats->service) || !string_equal(own.method, stats->method))
            continue;
        stats->calls += own.calls;
        stats->errors += own.errors;
        stats->in_flight += own.in_flight;
        stats->posted += own.posted;
        stats->bytes_in += own.bytes_in;
        stats->bytes_out += own.bytes_out;
        stats->latency_sum += own.latency_sum;
        for (size_t bucket = 0; bucket < RPC_LATENCY_BUCKETS; bucket++)
            stats->latency[bucket] += own.latency[bucket];
    }
}
