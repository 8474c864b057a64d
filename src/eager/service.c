/* The service's table, and the methods that manage contexts. */
#include "eager/eager.h"

#include "collectives/collectives.h"
#include "eager/contexts.h"
#include "proto/eager.pb-c.h"
#include "task/devices.h"
#include "task/task.h"

/* A hundred years, which leaves room in an int64_t of nanoseconds. */
#define KEEP_ALIVE_SECONDS_MAX (INT64_C(100) * 365 * 24 * 3600)

enum {
    CONFIG_ISOLATE_SESSION_STATE = 15
};

static bool wants_isolation(const Tensorflow__ServerDef *def)
{
    struct wire_reader config = wire_reader_of(span_of_bytes(def->default_session_config));
    struct wire_field field;
    bool isolated = false;

    while (wire_read_field(&config, &field))
        if (wire_field_is(&field, CONFIG_ISOLATE_SESSION_STATE, WIRE_VARINT))
            isolated = field.value;
    return isolated;
}

static struct status *read_view(struct rpc_call *call, const Tensorflow__ServerDef *def,
                                Tensorflow__DeviceAttributes *const *devices, size_t device_count,
                                struct view_spec *view)
{
    struct device_info *known;

    if (!def)
        return invalid_argument("the request has no server_def");
    ARENA_TRY(rpc_arena(call), known, device_count);
    for (size_t i = 0; i < device_count; i++)
        known[i] = (struct device_info){devices[i]->name, devices[i]->incarnation};
    *view = (struct view_spec){.session = {.job = def->job_name,
                                           .replica = def->replica,
                                           .index = def->task_index,
                                           .isolated = wants_isolation(def),
                                           .connection = rpc_connection(call)},
                               .devices = known,
                               .device_count = device_count};
    TRY(collectives_leader_in_config(rpc_arena(call), span_of_bytes(def->default_session_config),
                                     &view->session.collective_leader));
    return cluster_from_def(rpc_arena(call), def->cluster, &view->session.cluster);
}

/* Turns coordination on, if the client asks for it, for as long as the view lasts. */
static struct status *enrol(const struct server *server, struct rpc_call *call,
                            const Tensorflow__ServerDef *def, struct view_spec *view)
{
    const struct cluster_spec *cluster = view->session.cluster;
    struct coordination_request request = {span_of_bytes(def->default_session_config),
                                           cluster ? cluster : server->worker->cluster,
                                           def->job_name, def->task_index};
    struct enrolment *enrolment;

    TRY(coordination_enrol(server->coordination, &request, &enrolment));
    view->kept = enrolment;
    return enrolment ? arena_adopt(rpc_arena(call), enrolment) : NULL;
}

/* A reference that lasts as long as the call. */
static struct status *find_context(const struct server *server, struct rpc_call *call, uint64_t id,
                                   struct context **context)
{
    TRY(contexts_enter(server->worker->contexts, id, context));
    (*context)->last_used = clock_now();
    (*context)->connection = rpc_connection(call);
    return arena_adopt(rpc_arena(call), *context);
}

/* A CreateContext, while it waits to hear whether earlier clients have gone. */
struct creation {
    struct inquiry inquiry;
    const struct server *server;
    struct rpc_call *call;
    struct context_spec spec;
};

static struct status *finish_creating(const struct server *server, struct rpc_call *call,
                                      struct context_spec *spec)
{
    struct worker *worker = server->worker;
    const Tensorflow__Eager__CreateContextRequest *request = rpc_message(call);
    Tensorflow__Eager__CreateContextResponse response =
        TENSORFLOW__EAGER__CREATE_CONTEXT_RESPONSE__INIT;
    struct expiry expiry = clients_expiry(worker->clients, 0);
    struct context *context;

    TRY(steps_check_serving(worker->steps));
    contexts_drop_dead(worker->contexts, &expiry, spec->client);
    if (request->clear_existing_contexts) {
        contexts_close_all(worker->contexts);
        resources_clear(worker->resources, NULL);
    }
    TRY(enrol(server, call, request->server_def, &spec->view));
    TRY(contexts_create(worker->contexts, spec));
    collectives_recover(worker->collectives);
    TRY(find_context(server, call, spec->id, &context));

    Tensorflow__DeviceAttributes device = device_attributes(worker, context->device->name);
    response.n_device_attributes = 1;
    response.device_attributes = &(Tensorflow__DeviceAttributes *){&device};
    return rpc_reply(call, &response);
}

static void inquiry_ended(struct job *job)
{
    struct creation *creation = CONTAINER_OF(job, struct creation, inquiry.done);
    struct rpc_call *call = creation->call;
    struct status *status = finish_creating(creation->server, call, &creation->spec);

    if (status)
        rpc_finish(call, status, NULL);
    object_unref(call);
}

/* A client lists its own devices last. */
static struct status *identify_client(struct worker *worker, struct arena *arena,
                                      struct context_spec *spec)
{
    const struct view_spec *view = &spec->view;

    if (!view->device_count || !view->session.cluster)
        return NULL;

    const struct device_info *last = &view->devices[view->device_count - 1];
    const char *end = strstr(last->name, "/device:");
    if (!end || last->incarnation == worker->incarnation)
        return NULL;
    if (!(spec->client =
              arena_string(arena, (struct span){last->name, (size_t)(end - last->name)})))
        return arena_failure(arena);
    spec->client_incarnation = last->incarnation;
    clients_introduce(worker->clients, view->session.cluster, last->name, last->incarnation);
    return NULL;
}

static struct status *create_context(void *service, struct rpc_call *call)
{
    const struct server *server = service;
    const Tensorflow__Eager__CreateContextRequest *request = rpc_message(call);
    int64_t seconds = MAX(0, MIN(request->keep_alive_secs, KEEP_ALIVE_SECONDS_MAX));
    struct creation *creation;

    TRY(steps_check_serving(server->worker->steps));
    ARENA_TRY(rpc_arena(call), creation, 1);
    *creation =
        (struct creation){{.done.run = inquiry_ended},
                          server,
                          call,
                          {request->context_id, request->context_view_id, seconds * SECOND}};
    TRY(read_view(call, request->server_def, request->cluster_device_attributes,
                  request->n_cluster_device_attributes, &creation->spec.view));
    TRY(identify_client(server->worker, rpc_arena(call), &creation->spec));
    object_ref(call);
    clients_inquire(server->worker->clients, &creation->inquiry);
    return NULL;
}

static struct status *update_context(void *service, struct rpc_call *call)
{
    const struct server *server = service;
    const Tensorflow__Eager__UpdateContextRequest *request = rpc_message(call);
    Tensorflow__Eager__UpdateContextResponse response =
        TENSORFLOW__EAGER__UPDATE_CONTEXT_RESPONSE__INIT;
    struct context *context;
    struct view_spec view;

    TRY(find_context(server, call, request->context_id, &context));
    /* Without devices, the change does not concern this task. */
    if (!request->n_cluster_device_attributes) {
        TRY(context_update(context, request->context_view_id, NULL));
        return rpc_reply(call, NULL);
    }
    TRY(read_view(call, request->server_def, request->cluster_device_attributes,
                  request->n_cluster_device_attributes, &view));
    TRY(enrol(server, call, request->server_def, &view));
    TRY(context_update(context, request->context_view_id, &view));
    collectives_recover(server->worker->collectives);

    Tensorflow__DeviceAttributes device = device_attributes(server->worker, context->device->name);
    response.n_device_attributes = 1;
    response.device_attributes = &(Tensorflow__DeviceAttributes *){&device};
    return rpc_reply(call, &response);
}

/* Every item has run by the time that it is answered, so nothing is ever left to wait for. */
static struct status *wait_queue_done(void *server, struct rpc_call *call)
{
    const Tensorflow__Eager__WaitQueueDoneRequest *request = rpc_message(call);
    struct context *context;

    TRY(find_context(server, call, request->context_id, &context));
    if (request->n_op_id)
        return unimplemented("WaitQueueDone cannot wait for particular ops, in TensorFlow either");
    return rpc_reply(call, NULL);
}

static struct status *keep_alive(void *server, struct rpc_call *call)
{
    const Tensorflow__Eager__KeepAliveRequest *request = rpc_message(call);
    Tensorflow__Eager__KeepAliveResponse response = TENSORFLOW__EAGER__KEEP_ALIVE_RESPONSE__INIT;
    struct context *context;

    TRY(find_context(server, call, request->context_id, &context));
    response.context_view_id = context->view_id;
    return rpc_reply(call, &response);
}

static struct status *close_context(void *service, struct rpc_call *call)
{
    const struct server *server = service;
    const Tensorflow__Eager__CloseContextRequest *request = rpc_message(call);

    contexts_close(server->worker->contexts, request->context_id, request->context_view_id);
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
