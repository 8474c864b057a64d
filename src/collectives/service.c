/* The table of methods, and those that a task serves as the leader of collectives. */
#include "collectives/internal.h"
#include "proto/collectives.pb-c.h"
#include "tensor/codec.h"

#define GRAPH_KEYS_MAX 10000

/* It lives in the call's arena. */
struct leader_call {
    struct question question;
    struct rpc_call *rpc;
    struct group_leader *leader;
};

static void withdraw(void *context)
{
    static struct status cancelled = STATUS_CONSTANT(STATUS_CANCELLED, "the call was cancelled");
    struct leader_call *call = context;

    group_leader_withdraw(call->leader, &call->question, &cancelled);
}

static struct status *ask(const struct collectives *collectives, struct rpc_call *rpc,
                          void (*complete)(struct group_leader *leader, struct question *question),
                          const struct question *question)
{
    struct leader_call *call;

    TRY(collectives_check_serving(collectives));
    ARENA_TRY(rpc_arena(rpc), call, 1);
    *call = (struct leader_call){*question, rpc, collectives->leader};
    rpc_on_cancel(rpc, withdraw, call);
    complete(call->leader, &call->question);
    return NULL;
}

static struct status *reply_with_group(struct rpc_call *rpc, int32_t key, const struct group *group)
{
    Tensorflow__CompleteGroupResponse response = TENSORFLOW__COMPLETE_GROUP_RESPONSE__INIT;

    response.group_key = key;
    response.group_size = group->size;
    response.device_type = (char *)group->device_type;
    response.num_tasks = group->task_count;
    response.n_device_attributes = (size_t)group->size;
    ARENA_TRY(rpc_arena(rpc), response.device_attributes, response.n_device_attributes);
    for (int i = 0; i < group->size; i++)
        response.device_attributes[i] = bytes_of_span(group->members[i].attributes);
    return rpc_reply(rpc, &response);
}

static void group_answered(struct question *question, struct status *status)
{
    struct rpc_call *rpc = CONTAINER_OF(question, struct leader_call, question)->rpc;
    struct group *group = question->group;

    if (status || (status = reply_with_group(rpc, question->group_key, group)))
        rpc_finish(rpc, status, NULL);
    object_unref(group);
}

static struct status *complete_group(void *self, struct rpc_call *call)
{
    const Tensorflow__CompleteGroupRequest *request = rpc_message(call);
    struct question question = {.group_key = request->group_key,
                                .group_size = request->group_size,
                                .device_type = request->device_type,
                                .answered = group_answered};

    TRY(member_decode(rpc_arena(call), span_of_bytes(request->device_attributes),
                      &question.member));
    return ask(self, call, group_leader_complete_group, &question);
}

static void instance_answered(struct question *question, struct status *status)
{
    struct rpc_call *rpc = CONTAINER_OF(question, struct leader_call, question)->rpc;
    Tensorflow__CompleteInstanceResponse response = TENSORFLOW__COMPLETE_INSTANCE_RESPONSE__INIT;

    response.instance_key = question->instance_key;
    response.source_rank = question->source_rank;
    if (status)
        rpc_finish(rpc, status, NULL);
    else
        rpc_reply(rpc, &response);
}

static struct status *complete_instance(void *self, struct rpc_call *call)
{
    const Tensorflow__CompleteInstanceRequest *request = rpc_message(call);
    struct question question = {.group_key = request->group_key,
                                .member.device = request->device,
                                .instance_key = request->instance_key,
                                .step_id = request->step_id,
                                .terms = {request->type, request->data_type},
                                .is_source = request->is_source,
                                .answered = instance_answered};

    TRY(shape_decode(wire_reader_of(span_of_bytes(request->shape)), &question.terms.shape));
    if (!shape_is_known(&question.terms.shape))
        return invalid_argument("the shape of a collective must be fully known");
    return ask(self, call, group_leader_complete_instance, &question);
}

static struct status *get_step_sequence(void *self, struct rpc_call *call)
{
    struct collectives *collectives = self;
    const Tensorflow__GetStepSequenceRequest *request = rpc_message(call);
    Tensorflow__GetStepSequenceResponse response = TENSORFLOW__GET_STEP_SEQUENCE_RESPONSE__INIT;
    Tensorflow__StepSequence *sequences;

    TRY(steps_check_serving(collectives->task->steps));
    if (request->n_graph_key > GRAPH_KEYS_MAX)
        return invalid_argument("at most %d graph keys can be asked about at once", GRAPH_KEYS_MAX);
    response.n_step_sequence = request->n_graph_key;
    ARENA_TRY(rpc_arena(call), sequences, request->n_graph_key);
    ARENA_TRY(rpc_arena(call), response.step_sequence, request->n_graph_key);
    for (size_t i = 0; i < request->n_graph_key; i++) {
        tensorflow__step_sequence__init(&sequences[i]);
        sequences[i].graph_key = request->graph_key[i];
        TRY(collectives_step_sequence(collectives, request->graph_key[i],
                                      &sequences[i].next_step_id));
        response.step_sequence[i] = &sequences[i];
    }
    return rpc_reply(call, &response);
}

#define REQUEST(name) &tensorflow__##name##_request__descriptor

static const struct rpc_method methods[] = {
    {"RecvBuf", handle_recv_buf, REQUEST(recv_buf), .depth = 8},
    {"CompleteGroup", complete_group, REQUEST(complete_group)},
    {"CompleteInstance", complete_instance, REQUEST(complete_instance)},
    {"GetStepSequence", get_step_sequence, REQUEST(get_step_sequence)},
};

const struct rpc_service collectives_service = {"tensorflow.WorkerService", methods,
                                                ARRAY_SIZE(methods), .is_extension = true};
