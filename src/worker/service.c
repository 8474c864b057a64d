/* The feature's row, its service's table, and the methods that do not wait. */
#include "collectives/collectives.h"
#include "proto/transfer.pb-c.h"
#include "proto/worker.pb-c.h"
#include "task/devices.h"
#include "task/holdings.h"
#include "task/sample.h"
#include "worker/internal.h"

enum {
    LOGGING_STEP = 1,
    LABELED_STEP_ID = 1,
    LABELED_STEP_STATS = 2
};

static struct status *get_status(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    Tensorflow__GetStatusResponse response = TENSORFLOW__GET_STATUS_RESPONSE__INIT;
    Tensorflow__DeviceAttributes device = device_attributes(task, task->device_name);

    response.n_device_attributes = 1;
    response.device_attributes = &(Tensorflow__DeviceAttributes *){&device};
    return rpc_reply(call, &response);
}

static struct status *create_session(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__CreateWorkerSessionRequest *request = rpc_message(call);
    const Tensorflow__ServerDef *server = request->server_def;
    struct session_maker maker = {request->master_task, (uint64_t)request->master_incarnation,
                                  rpc_connection(call)};
    struct session_spec spec = {request->session_handle,
                                .isolated = request->isolate_session_state};
    struct session_config config;

    if (server) {
        TRY(cluster_from_def(rpc_arena(call), server->cluster, &spec.cluster));
        TRY(session_config_read(rpc_arena(call), span_of_bytes(server->default_session_config),
                                &config));
        spec.collective_leader = config.collective_leader;
    }
    if (spec.cluster) {
        spec.job = server->job_name;
        spec.replica = server->replica;
        spec.index = server->task_index;
    }
    TRY(worker_create_session(task, &spec, &maker));
    clients_introduce(task->clients, spec.cluster ? spec.cluster : task->cluster, maker.master,
                      maker.incarnation);
    return rpc_reply(call, NULL);
}

static struct status *delete_session(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__DeleteWorkerSessionRequest *request = rpc_message(call);

    worker_delete_session(task, request->session_handle);
    return rpc_reply(call, NULL);
}

static struct status *register_graph(void *self, struct rpc_call *call)
{
    static const Tensorflow__GraphDef empty = TENSORFLOW__GRAPH_DEF__INIT;
    const struct task *task = task_of(self);
    const Tensorflow__RegisterGraphRequest *request = rpc_message(call);
    Tensorflow__RegisterGraphResponse response = TENSORFLOW__REGISTER_GRAPH_RESPONSE__INIT;
    struct session_name session = {request->session_handle, request->create_worker_session_called,
                                   rpc_connection(call)};
    struct registered_graph *graph;

    TRY(refuse_debug_watches(request->debug_options));
    TRY(worker_register_graph(task, &session, rpc_arena(call),
                              request->graph_def ? request->graph_def : &empty, &graph));
    response.graph_handle = graph->handle;
    rpc_reply(call, &response);
    object_unref(graph);
    return NULL;
}

static struct status *deregister_graph(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__DeregisterGraphRequest *request = rpc_message(call);
    struct session_name session = {request->session_handle, request->create_worker_session_called,
                                   rpc_connection(call)};

    TRY(worker_deregister_graph(task, &session, request->graph_handle));
    return rpc_reply(call, NULL);
}

static struct status *clean_up_graph(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__CleanupGraphRequest *request = rpc_message(call);

    task_clean_up_step(task, request->step_id);
    collectives_step_ended(task, request->step_id);
    return rpc_reply(call, NULL);
}

static struct status *clean_up_all(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__CleanupAllRequest *request = rpc_message(call);

    task_clear_containers(task, request->container, request->n_container);
    return rpc_reply(call, NULL);
}

static struct status *mark_recv_finished(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__MarkRecvFinishedRequest *request = rpc_message(call);

    response_cache_acknowledge(task->response_cache, request->request_id);
    return rpc_reply(call, NULL);
}

static struct status *logging(void *self, struct rpc_call *call)
{
    struct transfer_log *log = task_of(self)->transfer_log;
    const Tensorflow__LoggingRequest *request = rpc_message(call);
    struct wire_writer reply = {0};

    if (request->enable_rpc_logging)
        transfer_log_enable(log);
    if (request->disable_rpc_logging)
        transfer_log_disable(log);
    for (size_t i = 0; i < request->n_fetch_step_id; i++) {
        struct wire_writer labeled = {0}, stats = {0};

        if (transfer_log_take(log, request->fetch_step_id[i], &stats)) {
            wire_write_varint_field(&labeled, LABELED_STEP_ID, (uint64_t)request->fetch_step_id[i]);
            wire_write_nested(&labeled, LABELED_STEP_STATS, &stats);
            wire_write_nested(&reply, LOGGING_STEP, &labeled);
        }
    }
    if (request->clear)
        transfer_log_clear(log);
    rpc_finish(call, NULL, &reply);
    return NULL;
}

static struct status *tracing(UNUSED void *self, UNUSED struct rpc_call *call)
{
    return unimplemented("Tracing is not implemented, in TensorFlow either");
}

#define REQUEST(name) &tensorflow__##name##_request__descriptor

static const struct rpc_method methods[] = {
    {"GetStatus", get_status, REQUEST(get_status)},
    {"CreateWorkerSession", create_session, REQUEST(create_worker_session)},
    {"DeleteWorkerSession", delete_session, REQUEST(delete_worker_session), RPC_SLOW},
    {"RegisterGraph", register_graph, REQUEST(register_graph), RPC_LARGE | RPC_SLOW},
    {"DeregisterGraph", deregister_graph, REQUEST(deregister_graph), RPC_SLOW},
    {"RunGraph", handle_run_graph, NULL, RPC_LARGE, .depth = 8},
    {"CleanupGraph", clean_up_graph, REQUEST(cleanup_graph), .depth = 8},
    {"CleanupAll", clean_up_all, REQUEST(cleanup_all), RPC_SLOW},
    {"RecvTensor", handle_recv_tensor, REQUEST(recv_tensor), .depth = 8},
    {"FuseRecvTensor", handle_fuse_recv_tensor,
     &tensorworker__fuse_recv_tensor_request__descriptor},
    {"MarkRecvFinished", mark_recv_finished, REQUEST(mark_recv_finished), .depth = 10},
    {"Logging", logging, REQUEST(logging)},
    {"Tracing", tracing},
};

static const struct rpc_service service = {"tensorflow.WorkerService", methods,
                                           ARRAY_SIZE(methods)};

static size_t count_clients(void *self)
{
    return clients_count_present(task_of(self)->clients, &((struct worker *)self)->sessions);
}

static void count(void *self, struct sample *sample)
{
    sample_add(sample, "sessions", GAUGE, worker_session_count(task_of(self)), "Worker sessions");
}

static struct status *list_holders(void *self, struct arena *arena, struct buffer *holders)
{
    struct worker_session **sessions;
    size_t session_count;

    TRY(catalog_list(&((struct worker *)self)->sessions, arena, &sessions, &session_count));
    for (size_t i = 0; i < session_count; i++)
        buffer_append(holders, &(struct holder){sessions[i]->session}, sizeof(struct holder));
    return NULL;
}

const struct feature worker_feature = {
    .services = {&service, &transfer_service},
    .size = sizeof(struct worker),
    .init = sessions_init,
    .stop = sessions_stop,
    .done = sessions_done,
    .name = "worker",
    .save = sessions_save,
    .load = sessions_load,
    .count_clients = count_clients,
    .expire = sessions_expire,
    .count = count,
    .list_holders = list_holders,
};
