#include "task/core.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "eager/contexts.h"
#include "exec/parking.h"
#include "storage/storage.h"

/* There is a slow thread for each compute thread, and these for those that wait for a disk. */
#define EXTRA_SLOW_THREADS 4

static struct status *set_up(struct worker *worker, const struct worker_options *options)
{
    TRY(arena_new(&worker->arena));
    worker->job = arena_string(worker->arena, span_of(options->job));
    worker->index = options->index;
    worker->task =
        arena_printf(worker->arena, "/job:%s/replica:0/task:%d", options->job, options->index);
    worker->device =
        worker->task ? arena_printf(worker->arena, "%s/device:CPU:0", worker->task) : NULL;
    if (!worker->job || !worker->device)
        return arena_failure(worker->arena);
    worker->incarnation = random_id();
    worker->find_kernel = options->find_kernel;

    TRY(cluster_spec_new(options->cluster, options->cluster_size, &worker->cluster));
    TRY(storage_new(options->storage_roots, options->storage_root_count, worker->task,
                    &worker->storage));
    TRY(resources_new(worker->job, &worker->resources));
    TRY(pool_new(PACE_COMPUTE, MAX(options->compute_threads, 1), &worker->pool));
    TRY(pool_new(PACE_SLOW, options->compute_threads + EXTRA_SLOW_THREADS, &worker->slow_pool));
    TRY(timers_new(&worker->timers));
    TRY(stalls_new(worker->timers, &worker->stalls));
    TRY(steps_new(&worker->steps));
    TRY(sessions_new(worker, &worker->sessions));
    TRY(contexts_new(worker, &worker->contexts));
    TRY(response_cache_new(worker->steps, &worker->response_cache));
    return transfer_log_new(&worker->transfer_log);
}

struct status *worker_new(const struct worker_options *options, struct worker **worker)
{
    struct worker *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    struct status *status = set_up(new, options);
    if (status)
        worker_free(new);
    else
        *worker = new;
    return status;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    timers_free(worker->timers);
    pool_free(worker->slow_pool);
    pool_free(worker->pool);
    stalls_free(worker->stalls);
    steps_free(worker->steps); /* its aborts reach the cache */
    transfer_log_free(worker->transfer_log);
    response_cache_free(worker->response_cache);
    contexts_free(worker->contexts);
    sessions_free(worker->sessions);
    object_unref(worker->resources);
    object_unref(worker->storage);
    object_unref(worker->cluster);
    object_unref(worker->arena);
    mem_free(worker);
}

void worker_clean_up_step(struct worker *worker, int64_t step_id)
{
    steps_clean_up(worker->steps, step_id);
    response_cache_forget_step(worker->response_cache, step_id);
}

void worker_expire(struct worker *worker, const struct expiry *expiry)
{
    struct buffer ids = {0};

    steps_expire(worker->steps, expiry, &ids);
    size_t steps = ids.size / sizeof(int64_t);
    for (size_t i = 0; i < steps; i++)
        response_cache_forget_step(worker->response_cache, ((int64_t *)(void *)ids.data)[i]);
    buffer_done(&ids);

    size_t sessions = sessions_expire(worker->sessions, expiry);
    if (steps || sessions)
        log_info("dropped %zu steps and %zu sessions of clients that have gone", steps, sessions);
}
