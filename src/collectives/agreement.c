/* A member learns its group from the leader, and has the instance's terms confirmed. What another
 * task has answered is kept, so a collective that repeats needs no call to it. */
#include "base/memory.h"
#include "base/message.h"
#include "collectives/chunks.h"
#include "collectives/internal.h"
#include "proto/cluster.pb-c.h"
#include "proto/collectives.pb-c.h"
#include "tensor/codec.h"

#define DEVICE_TYPE "CPU"

enum {
    INSTANCE_REQUEST_SHAPE = 4
};

/* All that an answer about an instance depends on. It has no padding. */
struct instance_name {
    uint64_t group_serial;
    int32_t key, kind, dtype, is_source;
    int64_t rank, dims[SHAPE_MAX_RANK];
};

/* A counted object. */
struct confirmation {
    struct object object;
    int source_rank;
};

static struct operation *operation_of(struct question *question)
{
    return CONTAINER_OF(question, struct operation, question);
}

static void ask_self(struct operation *operation,
                     void (*ask)(struct group_leader *leader, struct question *question))
{
    struct group_leader *leader = operation->collectives->leader;

    /* A failure that came just before the question found nothing to withdraw. */
    join_add(&operation->join, 1);
    ask(leader, &operation->question);
    struct status *reason = cancellation_reason(&operation->cancellation);
    if (reason)
        group_leader_withdraw(leader, &operation->question, reason);
    operation_leave(operation, NULL);
}

/* Empties `message`. The call shows among the waits until its `done` calls step_forget_pull. */
static void ask_leader(struct operation *operation, struct rpc_request request,
                       struct wire_writer *message)
{
    request.cancellation = &operation->cancellation;
    request.context = operation;
    step_note_pull(operation->step, &operation->leader_wait);
    peers_send(operation->collectives->task->peers, operation->leader, &request, message);
}

/* The instance */

static struct span name_instance(const struct operation *operation, struct instance_name *name)
{
    const struct question *question = &operation->question;
    const struct terms *terms = &question->terms;
    size_t dims_size = (size_t)terms->shape.rank * sizeof *name->dims;

    *name = (struct instance_name){
        operation->group->serial, question->instance_key, terms->kind, terms->dtype,
        question->is_source,      terms->shape.rank};
    memcpy(name->dims, terms->shape.dims, dims_size);
    return (struct span){(const char *)name, offsetof(struct instance_name, dims) + dims_size};
}

static void instance_answered(struct question *question, struct status *status)
{
    if (status)
        operation_leave(operation_of(question), status);
    else
        exchange_start(operation_of(question), question->source_rank);
}

static struct status *remember_instance(struct operation *operation, struct wire_reader reply)
{
    struct question *question = &operation->question;
    Tensorflow__CompleteInstanceResponse *response;
    struct instance_name name;

    TRY(message_decode(operation->arena, &tensorflow__complete_instance_response__descriptor, reply,
                       &response));
    int source = question->source_rank = response->source_rank;
    if (question->terms.kind == COLLECTIVE_BROADCAST &&
        (source < 0 || source >= operation->group->size ||
         (source == operation->rank) != question->is_source))
        return status_new(STATUS_INTERNAL,
                          "the leader takes rank %d for the source of broadcast %d", source,
                          question->instance_key);

    struct confirmation *confirmation = mem_alloc(sizeof *confirmation);
    if (!confirmation)
        return status_no_memory();
    object_init(&confirmation->object, mem_free);
    confirmation->source_rank = source;
    struct status *status = catalog_put(&operation->collectives->instances,
                                        name_instance(operation, &name), confirmation);
    object_unref(confirmation);
    return status;
}

static void instance_replied(void *context, struct status *status, struct wire_reader reply)
{
    struct operation *operation = context;

    step_forget_pull(operation->step, &operation->leader_wait);
    instance_answered(&operation->question, status ? status : remember_instance(operation, reply));
}

static void ask_leader_about_instance(struct operation *operation)
{
    const struct question *question = &operation->question;
    Tensorflow__CompleteInstanceRequest request = TENSORFLOW__COMPLETE_INSTANCE_REQUEST__INIT;
    struct wire_writer message = {0};

    request.name = (char *)operation->collective->name;
    request.type = question->terms.kind;
    request.data_type = question->terms.dtype;
    request.group_key = question->group_key;
    request.group_size = question->group_size;
    request.instance_key = question->instance_key;
    request.device_type = DEVICE_TYPE;
    request.device = (char *)question->member.device;
    request.is_source = question->is_source;
    /* A stock leader that is also a member takes the offsets of whoever asks first. */
    request.subdiv_offset = (int32_t *)operation->collective->subdivisions;
    request.n_subdiv_offset = operation->collective->subdivision_count;
    message_encode(&message, &request);
    shape_encode(&message, INSTANCE_REQUEST_SHAPE, &question->terms.shape);
    ask_leader(
        operation,
        (struct rpc_request){.path = WORKER_METHOD("CompleteInstance"), .done = instance_replied},
        &message);
}

static void ask_about_instance(struct operation *operation)
{
    struct instance_name name;

    operation->question.answered = instance_answered;
    if (!operation->leader) {
        ask_self(operation, group_leader_complete_instance);
        return;
    }

    struct confirmation *known =
        catalog_get(&operation->collectives->instances, name_instance(operation, &name));
    if (known)
        exchange_start(operation, known->source_rank);
    else
        ask_leader_about_instance(operation);
    object_unref(known);
}

/* The group */

static void group_answered(struct question *question, struct status *status)
{
    struct operation *operation = operation_of(question);

    if (!status) {
        operation->rank = group_rank(question->group, question->member.device);
        operation->group = question->group;
        if (operation->rank == NO_RANK)
            status = status_new(STATUS_INTERNAL, "the leader has left %s out of group %d",
                                question->member.device, question->group_key);
    }
    if (status)
        operation_leave(operation, status);
    else
        ask_about_instance(operation);
}

static struct status *remember_group(struct operation *operation, struct wire_reader reply)
{
    struct question *question = &operation->question;
    Tensorflow__CompleteGroupResponse *response;
    struct span *attributes;
    struct group *group;

    TRY(message_decode(operation->arena, &tensorflow__complete_group_response__descriptor, reply,
                       &response));
    if (response->n_device_attributes != (size_t)question->group_size)
        return status_new(STATUS_INTERNAL, "the leader lists %zu members of group %d, not %d",
                          response->n_device_attributes, question->group_key, question->group_size);
    ARENA_TRY(operation->arena, attributes, response->n_device_attributes);
    for (size_t i = 0; i < response->n_device_attributes; i++)
        attributes[i] = span_of_bytes(response->device_attributes[i]);
    TRY(group_new(DEVICE_TYPE, attributes, question->group_size, &group));

    /* Of two answers to operations that began together, the first stands. */
    struct catalog *groups = &operation->collectives->groups;
    struct status *status = catalog_add(groups, operation->group_name, group);
    if (!status && !(question->group = catalog_get(groups, operation->group_name)))
        question->group = object_ref(group);
    object_unref(group);
    return status;
}

static void group_replied(void *context, struct status *status, struct wire_reader reply)
{
    struct operation *operation = context;

    step_forget_pull(operation->step, &operation->leader_wait);
    group_answered(&operation->question, status ? status : remember_group(operation, reply));
}

static void ask_leader_about_group(struct operation *operation)
{
    const struct question *question = &operation->question;
    Tensorflow__CompleteGroupRequest request = TENSORFLOW__COMPLETE_GROUP_REQUEST__INIT;
    struct wire_writer message = {0};

    request.group_key = question->group_key;
    request.group_size = question->group_size;
    request.device_type = DEVICE_TYPE;
    request.device_attributes = bytes_of_span(question->member.attributes);
    message_encode(&message, &request);
    ask_leader(operation,
               (struct rpc_request){.path = WORKER_METHOD("CompleteGroup"),
                                    .wait_for_ready = true,
                                    .done = group_replied},
               &message);
}

static struct status *describe_self(struct operation *operation, struct member *member)
{
    Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
    struct wire_writer encoded = {0};

    device.name = (char *)operation->session->device->name;
    device.device_type = DEVICE_TYPE;
    device.incarnation = operation->collectives->task->incarnation;
    message_encode(&encoded, &device);

    struct status *status = wire_writer_status(&encoded);
    if (!status)
        status = member_decode(operation->arena, buffer_span(&encoded.own), member);
    wire_writer_done(&encoded);
    return status;
}

static struct status *name_group(struct operation *operation)
{
    const struct question *question = &operation->question;
    const struct cluster_task *leader = operation->leader;
    struct arena *arena = operation->arena;
    const char *name = arena_printf(arena, "%s %s %d %d", leader->address, question->member.device,
                                    question->group_key, question->group_size);
    const char *device =
        arena_printf(arena, "/job:%s/replica:0/task:%d/device:CPU:0", leader->job, leader->index);
    const char *what = arena_printf(arena, "%d of group %d, to be confirmed",
                                    question->instance_key, question->group_key);

    if (!name || !device || !what)
        return arena_failure(arena);
    operation->group_name = span_of(name);
    return chunk_key(arena, device, 0, question->member.device, what, &operation->leader_wait.key);
}

static struct status *prepare(struct operation *operation)
{
    const struct collective *collective = operation->collective;
    const struct session *session = operation->session;
    struct question *question = &operation->question;

    question->group_key = collective->group_key;
    question->group_size = collective->group_size;
    question->device_type = DEVICE_TYPE;
    question->instance_key = collective->instance_key;
    question->terms =
        (struct terms){collective->kind, collective->output->dtype, collective->output->shape};
    question->is_source = collective->kind == COLLECTIVE_BROADCAST && collective->input;
    question->answered = group_answered;
    TRY(describe_self(operation, &question->member));
    TRY(collectives_find_leader(operation->collectives, session->collective_leader,
                                session->task_name, session->cluster, &operation->leader));
    return operation->leader ? name_group(operation) : NULL;
}

void agreement_start(struct operation *operation)
{
    struct question *question = &operation->question;
    struct status *status = prepare(operation);

    if (status)
        operation_leave(operation, status);
    else if (!operation->leader)
        ask_self(operation, group_leader_complete_group);
    else if ((question->group =
                  catalog_get(&operation->collectives->groups, operation->group_name)))
        group_answered(question, NULL);
    else
        ask_leader_about_group(operation);
}

void agreement_forget(struct operation *operation)
{
    if (operation->group_name.size)
        catalog_remove(&operation->collectives->groups, operation->group_name);
}
