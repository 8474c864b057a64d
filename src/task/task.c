#include "task/task.h"

#include "base/hash.h"
#include "base/heap.h"
#include "base/memory.h"
#include "exec/parking.h"
#include "graph/names.h"
#include "storage/storage.h"
#include "task/holdings.h"
#include "task/housekeeping.h"

/* There is a slow thread for each compute thread, and these for those that wait for a disk. */
#define EXTRA_SLOW_THREADS 4

/* As many as TensorFlow remembers. */
#define REMEMBERED_REQUESTS 100000

/* Even after the deadline, the calls that were cut get this long to be told so. */
#define LAST_REPLIES_TIME (500 * MILLISECOND)

void *task_feature(const struct task *task, const struct feature *row)
{
    const struct installed_feature *feature = task->features;

    while (feature->row && feature->row != row)
        feature++;
    return feature->state;
}

/* Starting */

static struct status *take_identity(struct task *task, const struct task_options *options)
{
    task->job = arena_string(task->arena, span_of(options->job));
    task->index = options->index;
    task->name = arena_printf(task->arena, TASK_FORMAT, options->job, options->index);
    task->device_name =
        arena_printf(task->arena, TASK_FORMAT "/device:CPU:0", options->job, options->index);
    task->incarnation = random_id();
    if (!task->job || !task->name || !task->device_name)
        return arena_failure(task->arena);
    return cluster_spec_new(options->cluster, options->cluster_size, &task->cluster);
}

static struct status *prepare_for_steps(struct task *task, const struct task_options *options)
{
    TRY(storage_new(NULL, 0, task->name, &task->storage));
    TRY(resources_new(task->job, &task->resources));
    TRY(pool_new(PACE_COMPUTE, MAX(options->compute_threads, 1), &task->pool));
    TRY(pool_new(PACE_SLOW, options->compute_threads + EXTRA_SLOW_THREADS, &task->slow_pool));
    TRY(timers_new(&task->timers));
    TRY(stalls_new(task->timers, &task->stalls));
    TRY(steps_new(&task->steps));
    ARENA_TRY(task->arena, task->request_ids, 1);
    TRY(request_ids_init(task->request_ids, REMEMBERED_REQUESTS));
    TRY(response_cache_new(task->steps, task->request_ids, &task->response_cache));
    return transfer_log_new(&task->transfer_log);
}

static struct status *explain(void *task, struct status *failure)
{
    return holdings_explain(task, failure);
}

static void note_closed(void *task)
{
    housekeeping_soon(((struct task *)task)->housekeeping);
}

static struct status *open_server(struct task *task, const struct task_options *options,
                                  const struct feature *const *rows, size_t count)
{
    bool has_tls = options->tls.certificate, only_tls = has_tls && !options->tls_listen;
    struct rpc_binding *bindings;
    size_t binding_count = 0;

    if (options->tls_listen && !has_tls)
        return invalid_argument("listening with TLS needs a certificate");
    ARENA_TRY(task->arena, bindings, count * ARRAY_SIZE(rows[0]->services));
    for (size_t i = 0; i < count; i++) {
        if (!(task->features[i].state = arena_alloc(task->arena, 1, rows[i]->size)))
            return arena_failure(task->arena);
        EACH_SERVICE (service, rows[i])
            bindings[binding_count++] = (struct rpc_binding){*service, task->features[i].state};
    }
    TRY(rpc_server_new(
        &(struct rpc_server_options){.listen = only_tls ? NULL : options->listen,
                                     .listen_tls = only_tls ? options->listen : options->tls_listen,
                                     .tls = options->tls,
                                     .bindings = bindings,
                                     .binding_count = binding_count,
                                     .depths = options->depths,
                                     .depth_count = options->depth_count,
                                     .threads = options->serving_threads,
                                     .peer_timeout = options->peer_timeout,
                                     .pool = task->pool,
                                     .slow_pool = task->slow_pool,
                                     .explain = explain,
                                     .connection_closed = note_closed,
                                     .context = task,
                                     .timers = task->timers},
        &task->rpc));
    task->port = rpc_server_port(task->rpc, only_tls);
    task->tls_port = only_tls ? 0 : rpc_server_port(task->rpc, true);
    return NULL;
}

static struct status *set_up(struct task *task, const struct task_options *options,
                             const struct feature *const *rows)
{
    size_t count = 0;

    while (rows[count])
        count++;
    TRY(arena_new(&task->arena));
    ARENA_TRY(task->arena, task->features, count + 1);
    TRY(take_identity(task, options));
    TRY(prepare_for_steps(task, options));
    TRY(open_server(task, options, rows, count));
    TRY(peers_new(task->rpc, options->tls_jobs, options->tls_job_count, &task->peers));
    TRY(pulls_new(task->peers, task->transfer_log, &task->pulls));
    TRY(lenders_new(task->peers, options->borrow_from, options->borrow_from_count, &task->lenders));
    TRY(clients_new(task->incarnation, task->rpc, task->peers, task->slow_pool, &task->clients));
    for (size_t i = 0; i < count; i++) {
        task->features[i].row = rows[i];
        if (rows[i]->init)
            TRY(rows[i]->init(task->features[i].state, task, options));
    }
    TRY(housekeeping_new(task, options->peer_timeout / 4, &task->housekeeping));
    return task_configure(task, &options->live);
}

struct status *task_new(const struct task_options *options, const struct feature *const *features,
                        find_kernel_fn *find_kernel, struct task **task)
{
    struct task *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->find_kernel = find_kernel;

    struct status *status = set_up(new, options, features);
    if (status)
        task_free(new);
    else
        *task = new;
    return status;
}

struct status *task_start(struct task *task)
{
    heap_tune();
    task->lives_elsewhere = false;
    EACH_FEATURE (feature, task, start)
        TRY(feature->row->start(feature->state));
    return rpc_server_start(task->rpc);
}

struct status *task_configure(struct task *task, const struct live_options *options)
{
    size_t limit = options->memory_limit ? options->memory_limit : SIZE_MAX;

    TRY(storage_configure(task->storage, &options->storage));
    TRY(rpc_server_set_allow(task->rpc, options->allow, options->allow_count));
    EACH_FEATURE (feature, task, configure)
        TRY(feature->row->configure(feature->state, options));
    budget_set_limit(limit);
    pulls_set_fusion(task->pulls, options->fuses_receives);
    rpc_server_set_memory_quota(task->rpc, limit);
    response_cache_configure(task->response_cache, options->response_cache_enabled,
                             options->response_cache_max_size);
    housekeeping_configure(task->housekeeping, options->expire_after);
    return NULL;
}

/* Draining and stopping */

void task_drain(struct task *task)
{
    EACH_FEATURE (feature, task, set_draining)
        feature->row->set_draining(feature->state, true);
    steps_drain(task->steps);
}

void task_resume(struct task *task)
{
    steps_resume(task->steps);
    EACH_FEATURE (feature, task, set_draining)
        feature->row->set_draining(feature->state, false);
}

size_t task_in_flight(const struct task *task)
{
    size_t count = steps_in_flight(task->steps);

    EACH_FEATURE (feature, task, in_flight)
        count += feature->row->in_flight(feature->state);
    return count;
}

size_t task_cut(struct task *task)
{
    size_t count = steps_cut(task->steps);

    EACH_FEATURE (feature, task, cut)
        count += feature->row->cut(feature->state);
    return count;
}

static size_t count_clients(const struct task *task)
{
    size_t count = 0;

    EACH_FEATURE (feature, task, count_clients)
        count += feature->row->count_clients(feature->state);
    return count;
}

/* A trainer that is killed, or just exits, never deletes its session; its connection closes. */
int64_t task_idle_since(struct task *task)
{
    int64_t last_use = clients_last_use(task->clients);

    if (!last_use)
        return NEVER;
    if (!task_in_flight(task) && !count_clients(task))
        return MAX(last_use, task->last_busy);
    task->last_busy = clock_now();
    return NEVER;
}

static bool stop_server(struct rpc_server *server, int64_t deadline)
{
    return !server || rpc_server_stop(server, MAX(deadline, clock_now() + LAST_REPLIES_TIME));
}

bool task_stop(struct task *task, int64_t deadline)
{
    task_drain(task);
    bool was_idle = task_cut(task) == 0;

    lenders_stop(task->lenders);
    clients_stop(task->clients);
    housekeeping_stop(task->housekeeping);
    EACH_FEATURE (feature, task, stop)
        feature->row->stop(feature->state);
    EACH_FEATURE (feature, task, own_server)
        was_idle &= stop_server(feature->row->own_server(feature->state), deadline);
    return stop_server(task->rpc, deadline) && was_idle;
}

void task_free(struct task *task)
{
    if (!task)
        return;
    if (task->housekeeping) /* which is made last */
        task_stop(task, 0);
    pool_free(task->slow_pool);
    pool_free(task->pool);
    if (task->features)
        EACH_FEATURE (feature, task, done)
            feature->row->done(feature->state);
    housekeeping_free(task->housekeeping);
    lenders_free(task->lenders);
    clients_free(task->clients);
    object_unref(task->pulls);
    peers_free(task->peers);
    rpc_server_free(task->rpc);
    timers_free(task->timers);
    stalls_free(task->stalls);
    steps_free(task->steps); /* its aborts reach the cache */
    transfer_log_free(task->transfer_log);
    response_cache_free(task->response_cache);
    if (task->request_ids)
        request_ids_done(task->request_ids);
    object_unref(task->resources);
    object_unref(task->storage);
    object_unref(task->cluster);
    object_unref(task->arena);
    mem_free(task);
}

/* For the features */

void task_clean_up_step(const struct task *task, int64_t step_id)
{
    steps_clean_up(task->steps, step_id);
    response_cache_forget_step(task->response_cache, step_id);
}

/* Judging notes which clients hold state, and which of them are in doubt. */
void task_inquire(const struct task *task, struct inquiry *inquiry)
{
    int64_t began = clock_now();

    count_clients(task);
    clients_inquire(task->clients, began, inquiry);
}

void task_clear_containers(const struct task *task, char *const *names, size_t count)
{
    if (!count)
        resources_clear(task->resources, "");
    for (size_t i = 0; i < count; i++)
        resources_clear(task->resources, names[i]);
}
