/* CreateSession: finds the tasks' devices, places the graph, and makes the worker sessions. */
#include "coordination/coordination.h"
#include "master/session.h"
#include "proto/worker.pb-c.h"
#include "task/devices.h"

/* It lives in the call's arena. */
struct creation {
    struct rpc_call *rpc;
    const Tensorflow__CreateSessionRequest *request;
    struct master_session *session;
    struct call_group *group;
    struct job job;
    bool has_own_cluster;
};

static void finish(void *context, struct status *status)
{
    struct creation *creation = context;
    struct master_session *session = creation->session;
    struct call_group *group = creation->group;
    Tensorflow__CreateSessionResponse response = TENSORFLOW__CREATE_SESSION_RESPONSE__INIT;

    session->client.last_used = clock_now();
    session->client.connection = rpc_connection(creation->rpc);
    if (!status)
        status = catalog_add(&session->master->sessions, span_of(session->handle), session);
    response.session_handle = session->handle;
    if (status)
        rpc_finish(creation->rpc, status, NULL);
    else
        rpc_reply(creation->rpc, &response);
    call_group_end(group);
}

static bool is_isolated(const struct creation *creation)
{
    const struct session_config *config = &creation->session->config;

    return !config->shares_state &&
           (creation->has_own_cluster || config->fields->isolate_session_state);
}

static void create_remote_session(struct creation *creation, const struct cluster_task *task)
{
    const struct master_session *session = creation->session;
    Tensorflow__CreateWorkerSessionRequest request =
        TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;
    Tensorflow__ServerDef server = TENSORFLOW__SERVER_DEF__INIT;
    struct wire_writer message = {0};

    server.cluster = creation->has_own_cluster ? session->config.fields->cluster_def : NULL;
    server.job_name = (char *)task->job;
    server.task_index = task->index;
    server.protocol = "grpc";
    if (session->config.collective_leader[0])
        server.default_session_config = bytes_of_span(session->config.encoded);
    request.session_handle = (char *)session->handle;
    request.server_def = &server;
    request.isolate_session_state = is_isolated(creation);
    request.master_task = (char *)session->task_name;
    request.master_incarnation = (int64_t)session->master->task->incarnation;
    if (session->config.shares_devices) {
        request.cluster_device_attributes = session->device_set.attributes;
        request.n_cluster_device_attributes = session->device_set.device_count;
    }
    message_encode(&message, &request);
    call_group_add(creation->group,
                   &(struct worker_call){task, WORKER_METHOD("CreateWorkerSession")}, &message);
}

static struct status *create_worker_sessions(struct creation *creation)
{
    struct master_session *session = creation->session;
    const struct task *task = session->master->task;
    const struct cluster_task *self = &session->device_set.tasks[0].task;

    TRY(worker_create_session(
        task,
        &(struct session_spec){.handle = session->handle,
                               .job = self->job,
                               .index = self->index,
                               .cluster = creation->has_own_cluster ? session->cluster : NULL,
                               .isolated = is_isolated(creation),
                               .collective_leader = session->config.collective_leader},
        &(struct session_maker){session->task_name, task->incarnation,
                                rpc_connection(creation->rpc)}));
    session->has_worker_sessions = true;
    for (size_t i = 1; i < session->device_set.task_count; i++)
        create_remote_session(creation, &session->device_set.tasks[i].task);
    return NULL;
}

static struct status *set_up(struct creation *creation)
{
    struct master_session *session = creation->session;

    TRY(master_session_take_devices(session));
    TRY(master_session_extend(session, -1, creation->request->graph_def));
    return create_worker_sessions(creation);
}

static void run_set_up(struct job *job)
{
    struct creation *creation = CONTAINER_OF(job, struct creation, job);

    call_group_abort(creation->group, set_up(creation));
    call_group_then(creation->group, finish, creation);
}

static void devices_known(void *context, struct status *status)
{
    struct creation *creation = context;

    creation->job.run = run_set_up;
    if (status)
        finish(creation, status);
    else
        pool_submit_urgent(creation->session->master->task->slow_pool, &creation->job);
}

/* In a cluster that the client brings, this task is the one at the address that it dialled. */
static struct status *find_self(const struct cluster_spec *cluster, const char *target,
                                struct cluster_task *self)
{
    struct span address = span_of(target);
    size_t matches = 0;

    span_take_prefix(&address, "grpc://");
    for (size_t i = 0; i < cluster->count; i++) {
        if (span_equal(address, span_of(cluster->tasks[i].address))) {
            *self = cluster->tasks[i];
            matches++;
        }
    }
    if (matches == 1)
        return NULL;
    return invalid_argument("the session's cluster_def must have one task at the master's address, "
                            "%.*s, and has %zu",
                            SPAN_ARGS(address), matches);
}

static struct status *choose_tasks(struct creation *creation)
{
    struct master_session *session = creation->session;
    const Tensorflow__SessionConfig *config = session->config.fields;
    const struct task *task = session->master->task;
    struct cluster_task self = {task->job, task->index, ""};

    TRY(cluster_from_def(session->arena, config->cluster_def, &session->cluster));
    creation->has_own_cluster = session->cluster;
    if (creation->has_own_cluster)
        TRY(find_self(session->cluster, creation->request->target, &self));
    else
        session->cluster = task->cluster;
    TRY(master_session_choose_tasks(session, self));

    /* Before any waiting: the tasks that it waits for may be waiting for their leader. */
    TRY(coordination_enrol(task,
                           &(struct coordination_request){&session->config, session->cluster,
                                                          self.job, self.index, .is_master = true},
                           &session->enrolment));
    return arena_adopt(session->arena, session->enrolment);
}

struct status *handle_create_session(void *self, struct rpc_call *rpc)
{
    struct master *master = self;
    struct creation *creation;

    TRY(steps_check_serving(master->task->steps));
    ARENA_TRY(rpc_arena(rpc), creation, 1);
    *creation = (struct creation){.rpc = rpc, .request = rpc_message(rpc)};
    TRY(master_session_new(master, creation->request->config, &creation->session));

    struct status *status = call_group_new(master, creation->session, &creation->group);
    object_unref(creation->session); /* the group holds it */
    TRY(status);

    if ((status = call_group_follow(creation->group, rpc)) || (status = choose_tasks(creation))) {
        finish(creation, status);
        return NULL;
    }
    /* A little early, or the client's own deadline would hide which task is missing. */
    int64_t timeout = creation->session->config.timeout_ms;
    call_group_limit(creation->group, timeout - MIN(timeout / 4, 250));
    device_set_ask(&creation->session->device_set, creation->group);
    call_group_then(creation->group, devices_known, creation);
    return NULL;
}
