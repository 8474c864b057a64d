#include "worker/internal.h"

#include "collectives/collectives.h"
#include "proto/transfer.pb-c.h"
#include "proto/worker.pb-c.h"
#include "task/devices.h"
#include "transport/clients.h"

enum {
    LOGGING_STEP = 1,
    LABELED_STEP_ID = 1,
    LABELED_STEP_STATS = 2
};

static struct status *get_status(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    Tensorflow__GetStatusResponse response = TENSORFLOW__GET_STATUS_RESPONSE__INIT;
    Tensorflow__DeviceAttributes device = device_attributes(worker, worker->device);

    response.n_device_attributes = 1;
    response.device_attributes = &(Tensorflow__DeviceAttributes *){&device};
    return rpc_reply(call, &response);
}

static struct status *create_session(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    const Tensorflow__CreateWorkerSessionRequest *request = rpc_message(call);
    const Tensorflow__ServerDef *server = request->server_def;
    struct session_spec spec = {.handle = request->session_handle,
                                .isolated = request->isolate_session_state,
                                .master = request->master_task,
                                .master_incarnation = request->master_incarnation,
                                .connection = rpc_connection(call)};

    if (server) {
        TRY(cluster_from_def(rpc_arena(call), server->cluster, &spec.cluster));
        TRY(collectives_leader_in_config(rpc_arena(call),
                                         span_of_bytes(server->default_session_config),
                                         &spec.collective_leader));
    }
    /* A session that brings its own cluster renames the task, and so cannot share its state. */
    if (spec.cluster) {
        spec.job = server->job_name;
        spec.replica = server->replica;
        spec.index = server->task_index;
        spec.isolated = true;
    }
    TRY(sessions_create(worker->sessions, &spec));
    clients_introduce(worker->clients, spec.cluster ? spec.cluster : worker->cluster, spec.master,
                      (uint64_t)spec.master_incarnation);
    return rpc_reply(call, NULL);
}

static struct status *delete_session(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    const Tensorflow__DeleteWorkerSessionRequest *request = rpc_message(call);

    sessions_delete(worker->sessions, request->session_handle);
    return rpc_reply(call, NULL);
}

static struct status *register_graph(void *context, struct rpc_call *call)
{
    static const Tensorflow__GraphDef empty = TENSORFLOW__GRAPH_DEF__INIT;
    const struct worker *worker = context;
    const Tensorflow__RegisterGraphRequest *request = rpc_message(call);
    Tensorflow__RegisterGraphResponse response = TENSORFLOW__REGISTER_GRAPH_RESPONSE__INIT;
    struct session_name session = {request->session_handle, request->create_worker_session_called,
                                   rpc_connection(call)};
    struct registered_graph *graph;

    TRY(sessions_register(worker->sessions, &session, rpc_arena(call),
                          request->graph_def ? request->graph_def : &empty, &graph));
    response.graph_handle = graph->handle;
    rpc_reply(call, &response);
    object_unref(graph);
    return NULL;
}

static struct status *deregister_graph(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    const Tensorflow__DeregisterGraphRequest *request = rpc_message(call);
    struct session_name session = {request->session_handle, request->create_worker_session_called,
                                   rpc_connection(call)};

    TRY(sessions_deregister(worker->sessions, &session, request->graph_handle));
    return rpc_reply(call, NULL);
}

static struct status *clean_up_graph(void *context, struct rpc_call *call)
{
    struct worker *worker = context;
    const Tensorflow__CleanupGraphRequest *request = rpc_message(call);

    worker_clean_up_step(worker, request->step_id);
    collectives_step_ended(worker->collectives, request->step_id);
    return rpc_reply(call, NULL);
}

static struct status *clean_up_all(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    const Tensorflow__CleanupAllRequest *request = rpc_message(call);

    if (!request->n_container)
        resources_clear(worker->resources, "");
    for (size_t i = 0; i < request->n_container; i++)
        resources_clear(worker->resources, request->container[i]);
    return rpc_reply(call, NULL);
}

static struct status *mark_recv_finished(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    const Tensorflow__MarkRecvFinishedRequest *request = rpc_message(call);

    response_cache_acknowledge(worker->response_cache, request->request_id);
    return rpc_reply(call, NULL);
}

static struct status *logging(void *context, struct rpc_call *call)
{
    struct transfer_log *log = ((const struct worker *)context)->transfer_log;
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

static struct status *tracing(UNUSED void *worker, UNUSED struct rpc_call *call)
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
    {"RunGraph", handle_run_graph, NULL, RPC_LARGE, .depth = 100},
    {"CleanupGraph", clean_up_graph, REQUEST(cleanup_graph), .depth = 100},
    {"CleanupAll", clean_up_all, REQUEST(cleanup_all), RPC_SLOW},
    {"RecvTensor", handle_recv_tensor, REQUEST(recv_tensor), .depth = 1000},
    {"FuseRecvTensor", handle_fuse_recv_tensor,
     &tensorworker__fuse_recv_tensor_request__descriptor},
    {"MarkRecvFinished", mark_recv_finished, REQUEST(mark_recv_finished), .depth = 10},
    {"Logging", logging, REQUEST(logging)},
    {"Tracing", tracing},
    {"RecvBuf", handle_recv_buf, REQUEST(recv_buf), .depth = 500},
    {"CompleteGroup", handle_complete_group, REQUEST(complete_group), .depth = 10},
    {"CompleteInstance", handle_complete_instance, REQUEST(complete_instance), .depth = 10},
    {"GetStepSequence", handle_get_step_sequence, REQUEST(get_step_sequence), .depth = 10},
};

const struct rpc_service worker_service = {"tensorflow.WorkerService", methods,
                                           ARRAY_SIZE(methods)};
