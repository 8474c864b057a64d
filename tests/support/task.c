#include "support/task.h"

#include "graph/signature.h"
#include "kernels/registry.h"
#include "resource/variable.h"
#include "support/must.h"

#define SESSION "test"
#define SETTLING_TURNS 2

void parse_all_signatures(void)
{
    static const char *const rows[][5] = {
#define STATEFUL NULL
#include "graph/signatures.def"
    };
    const Tensorflow__OpDef *signature;

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        MUST(signature_find(rows[i][0], &signature));
}

struct worker *task_new(const char *root, const struct kernel *(*find_kernel)(const char *op))
{
    const struct worker_options options = {.job = "ps",
                                           .storage_roots = &root,
                                           .storage_root_count = root != NULL,
                                           .compute_threads = 1,
                                           .find_kernel = find_kernel ? find_kernel : kernel_find};
    struct worker *worker;

    parse_all_signatures();
    MUST(worker_new(&options, &worker));
    task_reset(worker);
    return worker;
}

void task_reset(struct worker *worker)
{
    sessions_delete(worker->sessions, SESSION);
    MUST(sessions_create(worker->sessions,
                         &(struct session_spec){.handle = SESSION, .isolated = true}));
}

struct status *task_register_bytes(struct worker *worker, struct span graph_def,
                                   struct registered_graph **graph)
{
    const struct session_name name = {.handle = SESSION, .was_created = true};
    Tensorflow__GraphDef *def;
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status =
        message_decode(arena, &tensorflow__graph_def__descriptor, wire_reader_of(graph_def), &def);
    if (!status && !(status = sessions_register(worker->sessions, &name, arena, def, graph)))
        object_unref(*graph);
    object_unref(arena);
    return status;
}

struct status *task_register(struct worker *worker, struct blueprint blueprint,
                             struct registered_graph **graph)
{
    struct buffer bytes = {0};

    blueprint_encode(&blueprint, &bytes);
    blueprint_done(&blueprint);
    struct status *status = task_register_bytes(worker, buffer_span(&bytes), graph);
    buffer_done(&bytes);
    return status;
}

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
    sem_destroy(semaphore);
}

struct marker {
    struct job job;
    sem_t reached;
};

static void reach(struct job *job)
{
    sem_post(&CONTAINER_OF(job, struct marker, job)->reached);
}

/* The one thread takes jobs in order, so it reaches this only after all that came before. */
static void await_turn(struct pool *pool)
{
    struct marker marker = {.job.run = reach};

    sem_init(&marker.reached, 0, 0);
    pool_submit(pool, &marker.job);
    take(&marker.reached);
}

struct tensor *task_variable(struct resources *resources, const char *name)
{
    struct tensor *handle, *value;
    struct variable *variable;

    MUST(resources_handle(resources, BLUEPRINT_DEVICE, "", name, &resource_variable_type, &handle));
    MUST(variable_open(resources, handle, DT_FLOAT, false, &variable));
    MUST(variable_read(variable, &value));
    object_unref(variable);
    object_unref(handle);
    return value;
}

/* The slow pool has several threads, so a marker would prove nothing. */
static void await_slow_work(struct worker *worker)
{
    while (pool_is_busy(worker->slow_pool))
        sched_yield();
}

void task_settle(struct worker *worker)
{
    await_slow_work(worker);
    for (int turn = 0; turn < SETTLING_TURNS && pool_is_busy(worker->pool); turn++) {
        await_turn(worker->pool);
        await_slow_work(worker);
    }
}

static void ended(void *context, struct status *status)
{
    struct trial *trial = context;

    trial->status = status;
    trial->has_ended = true;
    sem_post(&trial->ended);
}

void trial_start(struct trial *trial, struct worker *worker, const struct registered_graph *graph,
                 const struct kernel_call *caller)
{
    static int64_t last_id;

    *trial = (struct trial){.worker = worker};
    sem_init(&trial->ended, 0, 0);

    struct status *status = steps_enter(worker->steps, ++last_id, 0, &trial->step);
    if (status) {
        ended(trial, status);
        return;
    }
    step_scope_init(&trial->scope, worker, graph->session, trial->step, graph->functions);
    trial->scope.scope.collectives = NULL; /* they need a cluster */
    run_start(&(struct run_request){.plan = graph->plan,
                                    .scope = &trial->scope.scope,
                                    .caller = caller,
                                    .done = ended,
                                    .context = trial});
}

void trial_cancel(struct trial *trial)
{
    static struct status reason = STATUS_CONSTANT(STATUS_CANCELLED, "the test has given up");

    if (trial->step)
        cancellation_cancel(step_cancellation(trial->step), &reason);
}

struct status *trial_wait(struct trial *trial)
{
    take(&trial->ended);
    await_slow_work(trial->worker);
    if (pool_is_busy(trial->worker->pool))
        await_turn(trial->worker->pool); /* it may still be releasing things */
    return trial->status;
}

void trial_done(struct trial *trial)
{
    if (trial->step) {
        step_leave(trial->step);
        worker_clean_up_step(trial->worker, step_id(trial->step));
        object_unref(trial->step);
    }
}
