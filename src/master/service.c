#include "master/session.h"
#include "proto/worker.pb-c.h"

/* A call that asks the tasks something outside any session. It lives in the call's arena. */
struct survey {
    struct rpc_call *rpc;
    struct call_group *group;
    struct device_set device_set;
};

static struct status *extend_session(void *master, struct rpc_call *rpc)
{
    const Tensorflow__ExtendSessionRequest *request = rpc_message(rpc);
    Tensorflow__ExtendSessionResponse response = TENSORFLOW__EXTEND_SESSION_RESPONSE__INIT;
    struct master_session *session;

    TRY(master_session_find(master, rpc, request->session_handle, &session));

    struct status *status =
        master_session_extend(session, request->current_graph_version, request->graph_def);
    object_unref(session);
    TRY(status);
    response.new_graph_version = request->current_graph_version + 1;
    return rpc_reply(rpc, &response);
}

static struct status *close_session(void *context, struct rpc_call *rpc)
{
    static struct status closed =
        STATUS_CONSTANT(STATUS_CANCELLED, "Session has been closed, and its step was cancelled.");
    const Tensorflow__CloseSessionRequest *request = rpc_message(rpc);
    struct master *master = context;
    struct master_session *session =
        catalog_take(&master->sessions, span_of(request->session_handle));

    if (!session)
        return master_session_unknown(request->session_handle);
    master_session_close(session, &closed);
    return rpc_reply(rpc, NULL);
}

static struct status *open_survey(struct master *master, struct rpc_call *rpc, char *const *filters,
                                  size_t filter_count, struct survey **survey)
{
    const struct task *task = master->task;
    struct survey *new;

    ARENA_TRY(rpc_arena(rpc), new, 1);
    new->rpc = rpc;
    TRY(device_set_choose(rpc_arena(rpc), task->cluster,
                          (struct cluster_task){task->job, task->index, ""}, filters, filter_count,
                          &new->device_set));
    TRY(call_group_new(master, NULL, &new->group));
    call_group_abort(new->group, call_group_follow(new->group, rpc));
    *survey = new;
    return NULL;
}

static void end_survey(void *context, struct status *status)
{
    struct survey *survey = context;

    call_group_end(survey->group);
    rpc_finish(survey->rpc, status, NULL);
}

/* As in TensorFlow, a task that is down does not fail it: its containers are gone anyway. */
static struct status *reset(void *context, struct rpc_call *rpc)
{
    static struct status was_reset = STATUS_CONSTANT(STATUS_CANCELLED, "the master has been reset");
    const Tensorflow__ResetRequest *request = rpc_message(rpc);
    Tensorflow__CleanupAllRequest cleanup = TENSORFLOW__CLEANUP_ALL_REQUEST__INIT;
    struct master *master = context;
    struct survey *survey;

    TRY(open_survey(master, rpc, request->device_filters, request->n_device_filters, &survey));
    master_close_sessions(master, &was_reset);
    cleanup.container = request->container;
    cleanup.n_container = request->n_container;
    for (size_t i = 1; i < survey->device_set.task_count; i++) {
        struct wire_writer message = {0};

        message_encode(&message, &cleanup);
        call_group_add(survey->group,
                       &(struct worker_call){&survey->device_set.tasks[i].task,
                                             WORKER_METHOD("CleanupAll"), .is_optional = true},
                       &message);
    }
    task_clear_containers(master->task, request->container, request->n_container);
    call_group_then(survey->group, end_survey, survey);
    return NULL;
}

/* Clients take both lists as one. */
static struct status *reply_with_devices(struct rpc_call *rpc, const struct device_set *set)
{
    Tensorflow__ListDevicesResponse response = TENSORFLOW__LIST_DEVICES_RESPONSE__INIT;

    response.local_device = set->attributes;
    response.n_local_device = 1;
    response.remote_device = set->attributes + 1;
    response.n_remote_device = set->device_count - 1;
    return rpc_reply(rpc, &response);
}

static void devices_known(void *context, struct status *status)
{
    struct survey *survey = context;
    const struct task *task = survey->group->master->task;

    if (status ||
        (status = device_set_complete(rpc_arena(survey->rpc), task, &survey->device_set))) {
        end_survey(survey, status);
        return;
    }
    call_group_end(survey->group);
    reply_with_devices(survey->rpc, &survey->device_set);
}

static struct status *list_devices(void *context, struct rpc_call *rpc)
{
    const char *handle = ((const Tensorflow__ListDevicesRequest *)rpc_message(rpc))->session_handle;
    struct master *master = context;
    struct survey *survey;

    if (handle[0]) {
        struct master_session *session = catalog_get(&master->sessions, span_of(handle));

        if (!session)
            return invalid_argument("Session %s is not found.", handle);
        reply_with_devices(rpc, &session->device_set);
        object_unref(session);
        return NULL;
    }
    TRY(open_survey(master, rpc, NULL, 0, &survey));
    device_set_ask(&survey->device_set, survey->group);
    call_group_then(survey->group, devices_known, survey);
    return NULL;
}

#define REQUEST(name) &tensorflow__##name##_request__descriptor

static const struct rpc_method methods[] = {
    {"CreateSession", handle_create_session, REQUEST(create_session), RPC_LARGE | RPC_SLOW},
    {"ExtendSession", extend_session, REQUEST(extend_session), RPC_LARGE | RPC_SLOW},
    {"CloseSession", close_session, REQUEST(close_session), RPC_SLOW},
    {"Reset", reset, REQUEST(reset), RPC_SLOW},
    {"ListDevices", list_devices, REQUEST(list_devices)},
    {"RunStep", handle_run_step, NULL, RPC_LARGE},
    {"PartialRunSetup", handle_partial_run_setup, REQUEST(partial_run_setup)},
    {"MakeCallable", handle_make_callable, REQUEST(make_callable)},
    {"RunCallable", handle_run_callable, REQUEST(run_callable), RPC_LARGE},
    {"ReleaseCallable", handle_release_callable, REQUEST(release_callable)},
};

const struct rpc_service master_service = {"tensorflow.MasterService", methods,
                                           ARRAY_SIZE(methods)};
