/* Each allocation of a step's calls fails in turn, in two whole tasks and in their client: the
 * parameter server pulls a gradient from the worker, adds it to a variable and is asked for that.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "daemon/features.h"
#include "kernels/registry.h"
#include "proto/worker.pb-c.h"
#include "rpc/client.h"
#include "support/task.h"
#include "support/test.h"

#define PATH(method) "/tensorflow.WorkerService/" method
#define WORKER "/job:worker/replica:0/task:0/device:CPU:0"
#define GRADIENT "tensor_name=gradient send_device=" WORKER " send_device_incarnation=%" PRId64

struct peer {
    struct task *task;
    struct rpc_channel *channel;
    char address[32];
    struct registered_graph *graph;
};

struct call {
    sem_t ended;
    struct status *status;
};

static void start_peer(struct peer *peer, const char *job, const struct peer *worker, bool fuses)
{
    const struct cluster_task cluster[] = {{job, 0, "127.0.0.1:1"},
                                           {"worker", 0, worker ? worker->address : NULL}};

    assert_ok(task_new(&(struct task_options){job, 0, cluster, worker ? 2 : 1, .compute_threads = 1,
                                              .live = {.fuses_receives = fuses,
                                                       .response_cache_enabled = !fuses,
                                                       .response_cache_max_size = MIB},
                                              .listen = "127.0.0.1:0"},
                       daemon_features, kernel_find, &peer->task));
    assert_ok(task_start(peer->task));
    snprintf(peer->address, sizeof peer->address, "127.0.0.1:%d", peer->task->port);
    assert_ok(rpc_channel_new(peer->task->rpc, peer->address, false, &peer->channel));
}

static void stop_peer(struct peer *peer)
{
    ck_assert_uint_eq(steps_stats(peer->task->steps).known, 0);
    object_unref(peer->graph);
    object_unref(peer->channel);
    task_free(peer->task);
}

/* Consumes the blueprint. */
static void set_graph(struct peer *peer, struct blueprint blueprint)
{
    object_unref(peer->graph);
    assert_ok(worker_register_graph(peer->task, &(struct session_name){""}, blueprint.arena,
                                    blueprint.def, &peer->graph));
    blueprint_done(&blueprint);
}

static void call_ended(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    struct call *call = context;

    call->status = status;
    sem_post(&call->ended);
}

static void call_start(struct call *call, const struct peer *peer, const char *path,
                       const void *request)
{
    struct wire_writer message = {0};

    sem_init(&call->ended, 0, 0);
    message_encode(&message, request);
    rpc_send(peer->channel,
             &(struct rpc_request){.path = path, .done = call_ended, .context = call}, &message);
}

static struct status *call_wait(struct call *call)
{
    sem_wait(&call->ended);
    return call->status;
}

static struct status *run_graph(const struct peer *peer, int64_t step)
{
    Tensorflow__RunGraphRequest request = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
    struct call call;

    request.graph_handle = peer->graph->handle;
    request.step_id = request.request_id = step;
    call_start(&call, peer, PATH("RunGraph"), &request);
    return call_wait(&call);
}

static struct status *clean_up(const struct peer *peer, int64_t step)
{
    Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;
    struct call call;

    request.step_id = step;
    call_start(&call, peer, PATH("CleanupGraph"), &request);
    return call_wait(&call);
}

static void start_fetch(struct call *call, const struct peer *ps, int64_t step)
{
    Tensorflow__RecvTensorRequest request = TENSORFLOW__RECV_TENSOR_REQUEST__INIT;
    char key[256];

    snprintf(key, sizeof key, BLUEPRINT_DEVICE ";%016" PRIx64 ";" BLUEPRINT_DEVICE ";sum;0:0",
             ps->task->incarnation);
    request.rendezvous_key = key;
    request.step_id = step;
    request.request_id = -step;
    call_start(call, ps, PATH("RecvTensor"), &request);
}

/* Every element must be the same. */
static int updates_so_far(const struct peer *ps)
{
    struct tensor *value = test_task_variable(ps->task->resources, "sum");
    int updates = (int)tensor_real(value, 0);

    for (int64_t i = 0; i < value->count; i++)
        ck_assert_msg(tensor_real(value, i) == updates, "the variable is torn");
    object_unref(value);
    return updates;
}

/* Returns whether the failure came. */
static bool train(const struct peer *ps, const struct peer *worker, int64_t step, long allocations)
{
    int before = updates_so_far(ps);
    struct call fetch;

    mem_fail_after(allocations);
    start_fetch(&fetch, ps, step);
    struct status *status = run_graph(worker, step);
    status = status ? status : run_graph(ps, step);
    bool has_run = !status;
    status = status ? status : call_wait(&fetch);
    status = status ? status : clean_up(ps, step);
    bool has_failed = !mem_fail_after(-1);

    assert_ok(clean_up(ps, step));
    assert_ok(clean_up(worker, step));
    if (!has_run)
        object_unref(call_wait(&fetch));
    if (status)
        assert_error(status, has_failed ? STATUS_RESOURCE_EXHAUSTED : STATUS_OK, "");

    int made = updates_so_far(ps) - before;
    ck_assert(made == 1 || (made == 0 && !has_run));
    return has_failed;
}

static void fail_each_allocation(bool fuses)
{
    struct peer ps = {0}, worker = {0};
    struct blueprint graph = blueprint_of("");
    long allocations = 0;

    parse_all_signatures();
    size_t used = budget_usage().used;
    start_peer(&worker, "worker", NULL, fuses);
    start_peer(&ps, "ps", &worker, fuses);

    int64_t source = (int64_t)worker.task->incarnation;
    blueprint_add(&graph, "ones = float [3] 1,1,1; send = _Send ones " GRADIENT, source);
    set_graph(&worker, graph);
    set_graph(&ps, blueprint_of("sum = VarHandleOp shared_name=sum; zeros = float [3];"
                                "set = AssignVariableOp sum zeros"));
    assert_ok(run_graph(&ps, 1));
    assert_ok(clean_up(&ps, 1));
    graph = blueprint_of("sum = VarHandleOp shared_name=sum");
    blueprint_add(&graph,
                  "gradient = _Recv " GRADIENT "; add = AssignAddVariableOp sum gradient;"
                  "read = ReadVariableOp sum ^add;"
                  "send = _Send read tensor_name=sum send_device_incarnation=%" PRId64,
                  source, (int64_t)ps.task->incarnation);
    set_graph(&ps, graph);

    while (train(&ps, &worker, 2 + allocations, allocations))
        allocations++;
    ck_assert_int_gt(allocations, 50);
    stop_peer(&ps);
    stop_peer(&worker);
    ck_assert_uint_eq(budget_usage().used, used);
}

START_TEST(a_step_with_a_fused_pull_leaks_nothing_and_tears_no_variable)
{
    fail_each_allocation(true);
}

START_TEST(nor_does_one_with_a_plain_pull_through_the_response_cache)
{
    fail_each_allocation(false);
}

TEST_SUITE("allocation in calls", a_step_with_a_fused_pull_leaks_nothing_and_tears_no_variable,
           nor_does_one_with_a_plain_pull_through_the_response_cache)
