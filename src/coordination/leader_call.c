#include "coordination/leader_call.h"

#define PAYLOAD_TYPE(name) "type.googleapis.com/tensorflow." name

/* Of GrpcPayloadContainer, which is a map. */
enum {
    CONTAINER_PAYLOAD = 1,
    PAYLOAD_KEY = 1,
    PAYLOAD_VALUE = 2
};

static void write_payload(struct wire_writer *container, const char *type, const void *message)
{
    struct wire_writer entry = {0};

    wire_write_bytes_field(&entry, PAYLOAD_KEY, span_of(type));
    message_encode_field(&entry, PAYLOAD_VALUE, message);
    wire_write_nested(container, CONTAINER_PAYLOAD, &entry);
}

/* By these TensorFlow tells the leader's word, which it does not retry, from a fault of the
 * network, and learns which use of a barrier comes next. */
static struct status *with_payloads(struct rpc_call *call, struct status *status,
                                    const Tensorflow__BarrierError *barrier)
{
    struct wire_writer container = {0};

    write_payload(
        &container, PAYLOAD_TYPE("CoordinationServiceError"),
        &(Tensorflow__CoordinationServiceError)TENSORFLOW__COORDINATION_SERVICE_ERROR__INIT);
    if (barrier)
        write_payload(&container, PAYLOAD_TYPE("BarrierError"), barrier);
    rpc_set_error_details(call, &container);
    return status;
}

static void fail(struct leader_call *asked, struct status *status)
{
    Tensorflow__BarrierError barrier = TENSORFLOW__BARRIER_ERROR__INIT;
    const char *id = asked->barrier_id;
    bool names_barrier = id && strlen(id) <= BARRIER_ID_MAX;

    barrier.barrier_id = (char *)id;
    barrier.counter = (int64_t)asked->waiter.counter;
    rpc_finish(asked->call, with_payloads(asked->call, status, names_barrier ? &barrier : NULL),
               NULL);
}

static void answered(struct waiter *waiter)
{
    struct leader_call *asked = CONTAINER_OF(waiter, struct leader_call, waiter);
    struct rpc_call *call = object_ref(asked->call);
    struct status *status = waiter->status;

    if (!status)
        status = asked->reply ? asked->reply(asked) : rpc_reply(call, NULL);
    if (status)
        fail(asked, status);
    object_unref(waiter->record);
    object_unref(waiter->alive);
    object_unref(call);
}

static void abandoned(void *context)
{
    static struct status cancelled = STATUS_CONSTANT(STATUS_CANCELLED, "the client has given up");
    struct leader_call *asked = context;

    if (leader_withdraw(asked->leader, &asked->waiter))
        rpc_finish(asked->call, &cancelled, NULL);
}

struct status *leader_call_begin(struct coordination *coordination, struct rpc_call *call,
                                 struct leader_call **asked)
{
    struct leader_call *new;
    struct leader *leader;
    struct status *status = coordination_leader(coordination, &leader);

    if (status)
        return with_payloads(call, status, NULL);
    TRY(arena_adopt(rpc_arena(call), leader));
    ARENA_TRY(rpc_arena(call), new, 1);
    *new = (struct leader_call){.waiter.answered = answered, .call = call, .leader = leader};
    *asked = new;
    return NULL;
}

struct waiter *leader_call_waiter(struct leader_call *asked,
                                  struct status *(*reply)(struct leader_call *asked))
{
    asked->reply = reply;
    rpc_on_cancel(asked->call, abandoned, asked);
    return &asked->waiter;
}

struct status *leader_call_end(struct leader_call *asked, struct status *status,
                               struct status *(*reply)(struct leader_call *asked))
{
    asked->reply = reply;
    asked->waiter.status = status;
    answered(&asked->waiter);
    return NULL;
}
