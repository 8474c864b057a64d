#include "program_cache/programs.h"

#include "base/memory.h"
#include "task/sample.h"

/* The port is guarded as server.listen is: by server.allow, and by TLS if that one is. */
static struct status *open_own_port(struct programs *programs, const struct task_options *options)
{
    const struct rpc_binding bindings[] = {{&program_service, programs},
                                           {&program_internal_service, programs},
                                           {&program_store_service, programs}};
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
                                                    .timers = programs->task->timers},
                       &programs->rpc));
    programs->port = rpc_server_port(programs->rpc, tls);
    return NULL;
}

static struct status *init(void *self, struct task *task, const struct task_options *options)
{
    const char *directory = options->programs.directory, *upstream = options->programs.upstream;
    struct programs *programs = self;

    programs->task = task;
    if (directory && !(programs->directory = mem_strdup(directory)))
        return status_no_memory();
    TRY(program_cache_new(options->live.programs.max_size, &programs->cache));
    TRY(pool_new(PACE_SLOW, 1, &programs->disk_thread));
    if (options->programs.listen)
        TRY(status_prefix(open_own_port(programs, options), "program_cache.listen: "));
    if (!upstream)
        return NULL;
    TRY(peers_new(programs->rpc ? programs->rpc : task->rpc, options->tls_jobs,
                  options->tls_job_count, &programs->peers));
    return upstream_new(&(struct upstream_options){upstream, programs->peers, programs->cache,
                                                   programs->disk_thread},
                        &programs->upstream);
}

static struct status *start(void *self)
{
    struct programs *programs = self;

    if (programs->directory)
        TRY(status_prefix(
            program_cache_use_folder(programs->cache, programs->directory, programs->task->name),
            "program_cache.directory: "));
    return programs->rpc ? rpc_server_start(programs->rpc) : NULL;
}

static struct status *configure(void *self, const struct live_options *options)
{
    struct programs *programs = self;

    if (programs->rpc) {
        TRY(rpc_server_set_allow(programs->rpc, options->allow, options->allow_count));
        rpc_server_set_memory_quota(programs->rpc, options->programs.memory_quota);
    }
    programs->accepts_puts = options->programs.accepts_puts;
    program_cache_resize(programs->cache, options->programs.max_size);
    return NULL;
}

static void set_draining(void *self, bool is_draining)
{
    struct programs *programs = self;

    if (!is_draining && programs->upstream)
        upstream_resume(programs->upstream);
    programs->is_draining = is_draining;
}

static size_t in_flight(void *self)
{
    return ((struct programs *)self)->in_flight;
}

/* A reply that is on its way counts as cut, but goes on until the port closes. */
static size_t cut(void *self)
{
    struct programs *programs = self;
    size_t count = programs->in_flight;

    if (programs->upstream)
        upstream_cut(programs->upstream);
    return count;
}

static struct rpc_server *own_server(void *self)
{
    return ((struct programs *)self)->rpc;
}

static void done(void *self)
{
    struct programs *programs = self;

    pool_free(programs->disk_thread);
    upstream_free(programs->upstream);
    peers_free(programs->peers);
    rpc_server_free(programs->rpc);
    program_cache_free(programs->cache);
    mem_free(programs->directory);
}

static void count(void *self, struct sample *sample)
{
    struct programs *programs = self;
    struct program_cache_stats cache = program_cache_stats(programs->cache);
    struct upstream_stats upstream =
        programs->upstream ? upstream_stats(programs->upstream) : (struct upstream_stats){0};

    sample_add_cache(sample, "program_cache", cache.common);
    sample_add(sample, "program_calls_in_flight", GAUGE, programs->in_flight,
               "Programs being fetched or put");
    sample_add(sample, "program_pinned_bytes", GAUGE, cache.pinned_bytes,
               "Bytes of pinned programs");
    sample_add(sample, "program_damaged_files", TOTAL, cache.damaged_files,
               "Files of the program cache that were found damaged");
    sample_add(sample, "program_upstream_fetches", TOTAL, upstream.fetches,
               "Calls to the upstream");
    sample_add(sample, "program_upstream_errors", TOTAL, upstream.errors,
               "Calls to the upstream that failed, other than by a miss");
}

const struct feature program_cache_feature = {
    .services = {&program_service, &program_internal_service, &program_store_service},
    .size = sizeof(struct programs),
    .init = init,
    .configure = configure,
    .start = start,
    .done = done,
    .name = "program_cache",
    .save = programs_save,
    .load = programs_load,
    .own_server = own_server,
    .set_draining = set_draining,
    .in_flight = in_flight,
    .cut = cut,
    .count = count,
};

int program_cache_port(const struct task *task)
{
    return ((struct programs *)task_feature(task, &program_cache_feature))->port;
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
