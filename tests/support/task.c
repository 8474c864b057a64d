#include "support/task.h"

#include "base/memory.h"
#include "graph/signature.h"
#include "graph/tfra.h"
#include "kernels/registry.h"
#include "resource/variable.h"
#include "support/must.h"

#define SESSION "test"
#define SETTLING_TURNS 2

void parse_all_signatures(void)
{
    static const struct {
        const char *op, *inputs, *outputs, *attrs;
        bool is_stateful;
    } rows[] = {
#define STATEFUL true
#include "graph/foreign_signatures.def"
#include "graph/signatures.def"
    };
    const Tensorflow__OpDef *signature;

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        MUST(signature_find(rows[i].op, &signature));
}

const struct feature *const worker_only[] = {&worker_feature, NULL};

struct task *test_task_new(const char *root, find_kernel_fn *find_kernel)
{
    const struct task_options options = {.job = "ps",
                                         .live.storage = {&root, root != NULL},
                                         .compute_threads = 1,
                                         .live.memory_limit = budget_usage().limit};
    struct task *task;

    parse_all_signatures();
    MUST(task_new(&options, worker_only, find_kernel ? find_kernel : kernel_find, &task));
    test_task_reset(task);
    return task;
}

void test_task_reset(struct task *task)
{
    worker_delete_session(task, SESSION);
    MUST(worker_create_session(task, &(struct session_spec){.handle = SESSION, .isolated = true},
                               &(struct session_maker){""}));
}

struct status *test_task_register_bytes(struct task *task, struct span graph_def,
                                        struct registered_graph **graph)
{
    const struct session_name name = {.handle = SESSION, .was_created = true};
    Tensorflow__GraphDef *def;
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status =
        message_decode(arena, &tensorflow__graph_def__descriptor, wire_reader_of(graph_def), &def);
    if (!status && !(status = worker_register_graph(task, &name, arena, def, graph)))
        object_unref(*graph);
    object_unref(arena);
    return status;
}

struct status *test_task_register(struct task *task, struct blueprint blueprint,
                                  struct registered_graph **graph)
{
    struct buffer bytes = {0};

    blueprint_encode(&blueprint, &bytes);
    blueprint_done(&blueprint);
    struct status *status = test_task_register_bytes(task, buffer_span(&bytes), graph);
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

struct tensor *test_task_variable(struct resources *resources, const char *name)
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
static void await_slow_work(struct task *task)
{
    while (pool_is_busy(task->slow_pool))
        sched_yield();
}

void test_task_settle(struct task *task)
{
    await_slow_work(task);
    for (int turn = 0; turn < SETTLING_TURNS && pool_is_busy(task->pool); turn++) {
        await_turn(task->pool);
        await_slow_work(task);
    }
}

static void ended(void *context, struct status *status)
{
    struct trial *trial = context;

    trial->status = status;
    trial->has_ended = true;
    sem_post(&trial->ended);
}

void trial_start(struct trial *trial, struct task *task, const struct registered_graph *graph,
                 const struct kernel_call *caller)
{
    static int64_t last_id;

    *trial = (struct trial){.task = task};
    sem_init(&trial->ended, 0, 0);

    struct status *status = steps_enter(task->steps, ++last_id, 0, &trial->step);
    if (status) {
        ended(trial, status);
        return;
    }
    trial->scope = session_scope(graph->session, trial->step, graph->functions);
    run_start(&(struct run_request){.plan = graph->plan,
                                    .scope = &trial->scope,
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
    await_slow_work(trial->task);
    if (pool_is_busy(trial->task->pool))
        await_turn(trial->task->pool); /* it may still be releasing things */
    return trial->status;
}

void trial_done(struct trial *trial)
{
    if (trial->step) {
        step_leave(trial->step);
        task_clean_up_step(trial->task, step_id(trial->step));
        object_unref(trial->step);
    }
}
