#include "kernels/flow/edge.h"
#include "kernels/registry.h"
#include "task/session.h"

struct pending_receive {
    struct receive receive;
    struct kernel_call *call;
};

_Static_assert(sizeof(struct pending_receive) <= KERNEL_WAITING_ROOM, "it waits there");

static struct status *prepare_edge(struct kernel_setup *setup)
{
    const struct edge_names names = {kernel_attr_string(setup, "send_device"),
                                     kernel_attr_string(setup, "recv_device"),
                                     kernel_attr_string(setup, "tensor_name"),
                                     kernel_attr_int(setup, "send_device_incarnation")};
    struct edge *edge = setup->state;

    edge->is_streamed = setup->consumers == KERNEL_STREAMS;
    return edge_init(edge, setup->arena, &names);
}

/* The input is NULL if it is dead. */
static struct status *run_send(struct kernel_call *call)
{
    struct span key;

    TRY(edge_key(call->state, call, &key));
    return step_send(kernel_scope(call)->rendezvous, key, call->inputs[0]);
}

static void received(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct kernel_call *call = CONTAINER_OF(receive, struct pending_receive, receive)->call;

    call->outputs[0] = tensor;
    kernel_finish(call, status);
}

static struct status *run_receive(struct kernel_call *call)
{
    struct edge *edge = call->state;
    struct pending_receive *pending = kernel_waiting_room(call);
    struct span key;

    TRY(edge_key(call->state, call, &key));
    *pending = (struct pending_receive){.receive = {.key = key,
                                                    .cancellation = call->cancellation,
                                                    .last_size = &edge->last_size,
                                                    .takes_scattered = edge->is_streamed,
                                                    .done = received},
                                        .call = call};
    scope_receive(kernel_scope(call), &edge->parsed, &pending->receive);
    return KERNEL_PENDING;
}

#define TRANSFER(op, run, flags_)                                                                  \
    {                                                                                              \
        op, run, prepare_edge, sizeof(struct edge), .flags = KERNEL_CHEAP | (flags_)               \
    }

static const struct kernel kernels[] = {
    TRANSFER("_Send", run_send, 0),
    TRANSFER("_HostSend", run_send, 0),
    TRANSFER("_Recv", run_receive, KERNEL_WAITS),
    TRANSFER("_HostRecv", run_receive, KERNEL_WAITS),
};

const struct kernel_family transfer_kernels = KERNEL_FAMILY("Transfers between tasks", kernels);
