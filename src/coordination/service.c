#include "coordination/leader_call.h"

/* Membership */

/* Heartbeat's reply has the same form. */
static struct status *reply_with_incarnation(struct leader_call *asked)
{
    Tensorflow__RegisterTaskResponse response = TENSORFLOW__REGISTER_TASK_RESPONSE__INIT;

    response.leader_incarnation = leader_incarnation(asked->leader);
    return rpc_reply(asked->call, &response);
}

static struct status *register_task(void *self, struct rpc_call *call)
{
    const Tensorflow__RegisterTaskRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    leader_register(asked->leader, request->source_task, request->incarnation,
                    leader_call_waiter(asked, reply_with_incarnation));
    return NULL;
}

static struct status *heartbeat(void *self, struct rpc_call *call)
{
    const Tensorflow__HeartbeatRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(
        asked, leader_heartbeat(asked->leader, request->source_task, request->incarnation),
        reply_with_incarnation);
}

static struct status *reply_with_devices(struct leader_call *asked)
{
    Tensorflow__WaitForAllTasksResponse response = TENSORFLOW__WAIT_FOR_ALL_TASKS_RESPONSE__INIT;

    TRY(leader_devices(asked->leader, &asked->waiter.record));
    response.leader_incarnation = leader_incarnation(asked->leader);
    response.device_info = bytes_of_span(asked->waiter.record->value);
    return rpc_reply(asked->call, &response);
}

static struct status *wait_for_all_tasks(void *self, struct rpc_call *call)
{
    const Tensorflow__WaitForAllTasksRequest *request = rpc_message(call);
    struct wire_writer devices = {0};
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    if (request->device_info)
        message_encode(&devices, request->device_info);

    struct status *status = wire_writer_status(&devices);
    if (!status)
        leader_exchange_devices(asked->leader, request->source_task, buffer_span(&devices.own),
                                leader_call_waiter(asked, reply_with_devices));
    wire_writer_done(&devices);
    return status;
}

static struct status *shutdown_task(void *self, struct rpc_call *call)
{
    const Tensorflow__ShutdownTaskRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    leader_sign_off(asked->leader, request->source_task, leader_call_waiter(asked, NULL));
    return NULL;
}

static struct status *reset_task(void *self, struct rpc_call *call)
{
    const Tensorflow__ResetTaskRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(asked, leader_reset(asked->leader, request->source_task), NULL);
}

static struct status *describe_task(struct leader *leader, task_name *name,
                                    struct wire_writer *reply)
{
    enum {
        RESPONSE_TASK_STATE = 1
    };
    Tensorflow__CoordinatedTaskStateInfo info = TENSORFLOW__COORDINATED_TASK_STATE_INFO__INIT;
    Tensorflow__CoordinationServiceError origin = TENSORFLOW__COORDINATION_SERVICE_ERROR__INIT;
    enum task_state state;
    struct status *error;

    TRY(leader_task_state(leader, name, &state, &error));
    info.task = origin.source_task = name;
    info.state = (int32_t)state;
    if (error) {
        info.error_code = (int32_t)error->code;
        info.error_message = (char *)error->message;
        info.error_payload = &origin;
    }
    message_encode_field(reply, RESPONSE_TASK_STATE, &info);
    object_unref(error);
    return NULL;
}

static struct status *reply_with_states(struct leader_call *asked)
{
    const Tensorflow__GetTaskStateRequest *request = rpc_message(asked->call);
    struct wire_writer reply = {0};
    struct status *status = NULL;

    if (request->n_source_task > COORDINATED_TASKS_MAX)
        return invalid_argument("cannot describe more than %d tasks", COORDINATED_TASKS_MAX);
    for (size_t i = 0; !status && i < request->n_source_task; i++)
        status = describe_task(asked->leader, request->source_task[i], &reply);
    if (!status)
        rpc_finish(asked->call, NULL, &reply);
    wire_writer_done(&reply);
    return status;
}

static struct status *get_task_state(void *self, struct rpc_call *call)
{
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(asked, NULL, reply_with_states);
}

static struct status *reply_with_alive(struct leader_call *asked)
{
    enum {
        RESPONSE_ALIVE_TASK = 1
    };
    const struct cluster_spec *alive = asked->waiter.alive;
    struct wire_writer reply = {0};

    for (size_t i = 0; i < alive->count; i++) {
        task_name name = coordinated_task(&alive->tasks[i]);

        message_encode_field(&reply, RESPONSE_ALIVE_TASK, &name);
    }
    rpc_finish(asked->call, NULL, &reply);
    return NULL;
}

static struct status *get_alive_tasks(void *self, struct rpc_call *call)
{
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    leader_await_alive(asked->leader, rpc_message(call),
                       leader_call_waiter(asked, reply_with_alive));
    return NULL;
}

/* Errors */

static struct status *report_error_to_task(void *self, struct rpc_call *call)
{
    const Tensorflow__ReportErrorToTaskRequest *request = rpc_message(call);
    const task_name *source = request->error_payload ? request->error_payload->source_task : NULL;

    if (!source)
        return invalid_argument("the report does not say which task has failed");

    struct status *error = status_from_peer(request->error_code,
                                            wire_reader_of(span_of_bytes(request->error_message)));
    struct status *status = coordination_take_error(self, source->job_name, source->task_id, error);
    object_unref(error);
    return status ? status : rpc_reply(call, NULL);
}

static struct status *report_error_to_service(void *self, struct rpc_call *call)
{
    const Tensorflow__ReportErrorToServiceRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));

    struct status *error = status_from_peer(request->error_code,
                                            wire_reader_of(span_of_bytes(request->error_message)));
    struct status *status = leader_report_error(asked->leader, request->error_origin, error);
    object_unref(error);
    return leader_call_end(asked, status, NULL);
}

static struct status *poll_for_error(void *self, struct rpc_call *call)
{
    const Tensorflow__PollForErrorRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    leader_await_error(asked->leader, request->source_task, leader_call_waiter(asked, NULL));
    return NULL;
}

/* Keys and values */

static Tensorflow__KeyValueEntry entry_of(const char *key, const struct record *record)
{
    Tensorflow__KeyValueEntry entry = TENSORFLOW__KEY_VALUE_ENTRY__INIT;

    entry.key = (char *)key;
    entry.value = bytes_of_span(record->value);
    return entry;
}

static struct status *insert_key_value(void *self, struct rpc_call *call)
{
    static const Tensorflow__KeyValueEntry empty = TENSORFLOW__KEY_VALUE_ENTRY__INIT;
    const Tensorflow__InsertKeyValueRequest *request = rpc_message(call);
    const Tensorflow__KeyValueEntry *entry = request->kv ? request->kv : &empty;
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(asked,
                           leader_insert(asked->leader, entry->key, span_of_bytes(entry->value),
                                         request->allow_overwrite),
                           NULL);
}

/* The key is given back as it was asked for. */
static struct status *reply_with_value(struct leader_call *asked)
{
    const Tensorflow__GetKeyValueRequest *request = rpc_message(asked->call);
    Tensorflow__GetKeyValueResponse response = TENSORFLOW__GET_KEY_VALUE_RESPONSE__INIT;
    Tensorflow__KeyValueEntry entry = entry_of(request->key, asked->waiter.record);

    response.kv = &entry;
    return rpc_reply(asked->call, &response);
}

static struct status *get_key_value(void *self, struct rpc_call *call)
{
    const Tensorflow__GetKeyValueRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    leader_await_key(asked->leader, rpc_arena(call), request->key,
                     leader_call_waiter(asked, reply_with_value));
    return NULL;
}

static struct status *try_get_key_value(void *self, struct rpc_call *call)
{
    const Tensorflow__GetKeyValueRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(asked, leader_find(asked->leader, request->key, &asked->waiter.record),
                           reply_with_value);
}

static struct status *reply_with_directory(struct leader_call *asked)
{
    const Tensorflow__GetKeyValueDirRequest *request = rpc_message(asked->call);
    Tensorflow__GetKeyValueDirResponse response = TENSORFLOW__GET_KEY_VALUE_DIR_RESPONSE__INIT;
    struct arena *arena = rpc_arena(asked->call);
    Tensorflow__KeyValueEntry *entries;
    struct record **records;

    TRY(leader_list(asked->leader, arena, request->directory_key, &records, &response.n_kv));
    ARENA_TRY(arena, entries, response.n_kv);
    ARENA_TRY(arena, response.kv, response.n_kv);
    for (size_t i = 0; i < response.n_kv; i++) {
        entries[i] = entry_of(records[i]->key, records[i]);
        response.kv[i] = &entries[i];
    }
    return rpc_reply(asked->call, &response);
}

static struct status *get_key_value_dir(void *self, struct rpc_call *call)
{
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(asked, NULL, reply_with_directory);
}

static struct status *delete_key_value(void *self, struct rpc_call *call)
{
    const Tensorflow__DeleteKeyValueRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    return leader_call_end(asked, leader_delete(asked->leader, request->key), NULL);
}

/* Barriers */

static struct status *reply_with_counter(struct leader_call *asked)
{
    Tensorflow__BarrierResponse response = TENSORFLOW__BARRIER_RESPONSE__INIT;

    response.counter = (int64_t)asked->waiter.counter;
    return rpc_reply(asked->call, &response);
}

static struct status *barrier(void *self, struct rpc_call *call)
{
    const Tensorflow__BarrierRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    asked->barrier_id = request->barrier_id;
    leader_await_barrier(asked->leader, request, leader_call_waiter(asked, reply_with_counter));
    return NULL;
}

static struct status *cancel_barrier(void *self, struct rpc_call *call)
{
    const Tensorflow__CancelBarrierRequest *request = rpc_message(call);
    struct leader_call *asked;

    TRY(leader_call_begin(self, call, &asked));
    asked->barrier_id = request->barrier_id;
    asked->waiter.counter = (uint64_t)request->counter;
    return leader_call_end(asked,
                           leader_cancel_barrier(asked->leader, request->barrier_id,
                                                 request->source_task, &asked->waiter.counter),
                           NULL);
}

#define REQUEST(name) &tensorflow__##name##_request__descriptor

static const struct rpc_method methods[] = {
    {"RegisterTask", register_task, REQUEST(register_task)},
    {"Heartbeat", heartbeat, REQUEST(heartbeat)},
    {"WaitForAllTasks", wait_for_all_tasks, REQUEST(wait_for_all_tasks)},
    {"ShutdownTask", shutdown_task, REQUEST(shutdown_task)},
    {"ResetTask", reset_task, REQUEST(reset_task)},
    {"GetTaskState", get_task_state, REQUEST(get_task_state)},
    {"GetAliveTasks", get_alive_tasks, REQUEST(get_alive_tasks)},
    {"ReportErrorToTask", report_error_to_task, REQUEST(report_error_to_task)},
    {"ReportErrorToService", report_error_to_service, REQUEST(report_error_to_service)},
    {"PollForError", poll_for_error, REQUEST(poll_for_error)},
    {"InsertKeyValue", insert_key_value, REQUEST(insert_key_value)},
    {"GetKeyValue", get_key_value, REQUEST(get_key_value)},
    {"TryGetKeyValue", try_get_key_value, REQUEST(get_key_value)},
    {"GetKeyValueDir", get_key_value_dir, REQUEST(get_key_value_dir)},
    {"DeleteKeyValue", delete_key_value, REQUEST(delete_key_value)},
    {"Barrier", barrier, REQUEST(barrier)},
    {"CancelBarrier", cancel_barrier, REQUEST(cancel_barrier)},
};

const struct rpc_service coordination_service = {"tensorflow.CoordinationService", methods,
                                                 ARRAY_SIZE(methods)};
