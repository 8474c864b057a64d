/* The service's table, and the methods that manage contexts. */
#include "collectives/collectives.h"
#include "coordination/coordination.h"
#include "eager/contexts.h"
#include "proto/eager.pb-c.h"

/* A hundred years, which leaves room in an int64_t of nanoseconds. */
#define KEEP_ALIVE_SECONDS_MAX (INT64_C(100) * 365 * 24 * 3600)

static struct status *read_view(struct rpc_call *call, const Tensorflow__ServerDef *def,
                                Tensorflow__DeviceAttributes *const *devices, size_t device_count,
                                struct view_spec *view, struct session_config *config)
{
    struct device_info *known;

    if (!def)
        return invalid_argument("the request has no server_def");
    TRY(session_config_read(rpc_arena(call), span_of_bytes(def->default_session_config), config));
    ARENA_TRY(rpc_arena(call), known, device_count);
    for (size_t i = 0; i < device_count; i++)
        known[i] = (struct device_info){devices[i]->name, devices[i]->incarnation};
    *view = (struct view_spec){
        .session = {.job = def->job_name,
                    .replica = def->replica,
                    .index = def->task_index,
                    .isolated = config->fields->isolate_session_state,
                    .collective_leader = config->collective_leader},
        .devices = known,
        .device_count = device_count,
        .timeout = MAX(0, MIN(config->timeout_ms, KEEP_ALIVE_SECONDS_MAX * 1000)) * MILLISECOND};
    return cluster_from_def(rpc_arena(call), def->cluster, &view->session.cluster);
}

/* Turns coordination on, if the client asks for it, for as long as the view lasts. */
static struct status *enrol(const struct task *task, struct rpc_call *call,
                            const struct session_config *config, struct view_spec *view)
{
    const struct cluster_spec *cluster = view->session.cluster;
    struct coordination_request request = {config, cluster ? cluster : task->cluster,
                                           view->session.job, view->session.index};
    struct enrolment *enrolment;

    TRY(coordination_enrol(task, &request, &enrolment));
    view->kept = enrolment;
    return enrolment ? arena_adopt(rpc_arena(call), enrolment) : NULL;
}

/* A reference that lasts as long as the call. */
static struct status *find_context(struct contexts *contexts, struct rpc_call *call, uint64_t id,
                                   struct context **context)
{
    TRY(contexts_enter(contexts, id, context));
    clients_note_use(contexts->task->clients, &(*context)->client);
    (*context)->client.connection = rpc_connection(call);
    return arena_adopt(rpc_arena(call), *context);
}

/* A CreateContext, while it waits to hear whether earlier clients have gone. */
struct creation {
    struct inquiry inquiry;
    struct contexts *contexts;
    struct rpc_call *call;
    struct context_spec spec;
    struct session_config config;
};

static struct status *finish_creating(struct creation *creation)
{
    struct contexts *contexts = creation->contexts;
    struct task *task = contexts->task;
    struct context_spec *spec = &creation->spec;
    struct rpc_call *call = creation->call;
    const Tensorflow__Eager__CreateContextRequest *request = rpc_message(call);
    Tensorflow__Eager__CreateContextResponse response =
        TENSORFLOW__EAGER__CREATE_CONTEXT_RESPONSE__INIT;
    struct context *context;

    TRY(steps_check_serving(task->steps));
    contexts_expire(contexts, spec->client_name);
    if (request->clear_existing_contexts) {
        contexts_close_all(contexts);
        resources_clear(task->resources, NULL);
    }
    TRY(enrol(task, call, &creation->config, &spec->view));
    TRY(contexts_create(contexts, spec));
    collectives_recover(task);
    TRY(find_context(contexts, call, spec->id, &context));

    Tensorflow__DeviceAttributes device = device_attributes(task, context->device->name);
    response.n_device_attributes = 1;
    response.device_attributes = &(Tensorflow__DeviceAttributes *){&device};
    return rpc_reply(call, &response);
}

static void inquiry_ended(struct job *job)
{
    struct creation *creation = CONTAINER_OF(job, struct creation, inquiry.done);
    struct rpc_call *call = creation->call;
    struct status *status = finish_creating(creation);

    if (status)
        rpc_finish(call, status, NULL);
    object_unref(call);
}

/* A client lists its own devices last. */
static struct status *identify_client(struct task *task, struct arena *arena,
                                      struct context_spec *spec)
{
    const struct view_spec *view = &spec->view;

    if (!view->device_count || !view->session.cluster)
        return NULL;

    const struct device_info *last = &view->devices[view->device_count - 1];
    const char *end = strstr(last->name, "/device:");
    if (!end || last->incarnation == task->incarnation)
        return NULL;
    if (!(spec->client_name =
              arena_string(arena, (struct span){last->name, (size_t)(end - last->name)})))
        return arena_failure(arena);
    spec->client_incarnation = last->incarnation;
    clients_introduce(task->clients, view->session.cluster, last->name, last->incarnation);
    return NULL;
}

static struct status *create_context(void *self, struct rpc_call *call)
{
    struct contexts *contexts = self;
    const Tensorflow__Eager__CreateContextRequest *request = rpc_message(call);
    int64_t seconds = MAX(0, MIN(request->keep_alive_secs, KEEP_ALIVE_SECONDS_MAX));
    struct creation *creation;

    TRY(steps_check_serving(contexts->task->steps));
    ARENA_TRY(rpc_arena(call), creation, 1);
    *creation = (struct creation){{.done.run = inquiry_ended},
                                  contexts,
                                  call,
                                  {request->context_id, request->context_view_id, seconds * SECOND,
                                   "", .connection = rpc_connection(call)}};
    TRY(read_view(call, request->server_def, request->cluster_device_attributes,
                  request->n_cluster_device_attributes, &creation->spec.view, &creation->config));
    TRY(identify_client(contexts->task, rpc_arena(call), &creation->spec));
    object_ref(call);
    task_inquire(contexts->task, &creation->inquiry);
    return NULL;
}

static struct status *update_context(void *self, struct rpc_call *call)
{
    struct contexts *contexts = self;
    const Tensorflow__Eager__UpdateContextRequest *request = rpc_message(call);
    Tensorflow__Eager__UpdateContextResponse response =
        TENSORFLOW__EAGER__UPDATE_CONTEXT_RESPONSE__INIT;
    struct context *context;
    struct session_config config;
    struct view_spec view;

    TRY(find_context(contexts, call, request->context_id, &context));
    /* Without devices, the change does not concern this task. */
    if (!request->n_cluster_device_attributes) {
        TRY(context_update(context, request->context_view_id, NULL));
        return rpc_reply(call, NULL);
    }
    TRY(read_view(call, request->server_def, request->cluster_device_attributes,
                  request->n_cluster_device_attributes, &view, &config));
    TRY(enrol(contexts->task, call, &config, &view));
    TRY(context_update(context, request->context_view_id, &view));
    collectives_recover(contexts->task);

    Tensorflow__DeviceAttributes device = device_attributes(contexts->task, context->device->name);
    response.n_device_attributes = 1;
    response.device_attributes = &(Tensorflow__DeviceAttributes *){&device};
    return rpc_reply(call, &response);
}

/* Every item has run by the time that it is answered, so nothing is ever left to wait for. */
static struct status *wait_queue_done(void *contexts, struct rpc_call *call)
{
    const Tensorflow__Eager__WaitQueueDoneRequest *request = rpc_message(call);
    struct context *context;

    TRY(find_context(contexts, call, request->context_id, &context));
    if (request->n_op_id)
        return unimplemented("WaitQueueDone cannot wait for particular ops, in TensorFlow either");
    return rpc_reply(call, NULL);
}

static struct status *keep_alive(void *contexts, struct rpc_call *call)
{
    const Tensorflow__Eager__KeepAliveRequest *request = rpc_message(call);
    Tensorflow__Eager__KeepAliveResponse response = TENSORFLOW__EAGER__KEEP_ALIVE_RESPONSE__INIT;
    struct context *context;

    TRY(find_context(contexts, call, request->context_id, &context));
    response.context_view_id = context->view_id;
    return rpc_reply(call, &response);
}

static struct status *close_context(void *self, struct rpc_call *call)
{
    struct contexts *contexts = self;
    const Tensorflow__Eager__CloseContextRequest *request = rpc_message(call);

    contexts_close(contexts, request->context_id, request->context_view_id);
    return rpc_reply(call, NULL);
}

#define REQUEST(name) &tensorflow__eager__##name##_request__descriptor

static const struct rpc_method methods[] = {
    {"CreateContext", create_context, REQUEST(create_context)},
    {"UpdateContext", update_context, REQUEST(update_context)},
    {"Enqueue", handle_enqueue, NULL, RPC_LARGE},
    {"StreamingEnqueue", handle_streaming_enqueue, NULL, RPC_LARGE | RPC_STREAM},
    {"WaitQueueDone", wait_queue_done, REQUEST(wait_queue_done)},
    {"RunComponentFunction", handle_run_component, NULL, RPC_LARGE},
    {"KeepAlive", keep_alive, REQUEST(keep_alive)},
    {"CloseContext", close_context, REQUEST(close_context), RPC_SLOW},
};

const struct rpc_service eager_service = {"tensorflow.eager.EagerService", methods,
                                          ARRAY_SIZE(methods)};
