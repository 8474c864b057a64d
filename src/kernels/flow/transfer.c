#include <inttypes.h>
#include <stdio.h>

#include "exec/run.h"
#include "graph/names.h"
#include "kernels/registry.h"

#define OUTSIDE_LOOPS "0:0"

struct edge {
    struct span key; /* as it is outside loops */
    atomic_size_t last_size;
};

struct pending_receive {
    struct receive receive;
    struct kernel_call *call;
};

static struct status *prepare_edge(struct kernel_setup *setup)
{
    struct span sender = kernel_attr_string(setup, "send_device");
    struct span receiver = kernel_attr_string(setup, "recv_device");
    struct span name = kernel_attr_string(setup, "tensor_name");
    struct edge *edge = setup->state;
    struct rendezvous_key parsed;
    struct text key = {0};

    text_append(&key, sender.data, sender.size);
    text_printf(&key, ";%016" PRIx64 ";",
                (uint64_t)kernel_attr_int(setup, "send_device_incarnation"));
    text_append(&key, receiver.data, receiver.size);
    text_append(&key, ";", 1);
    text_append(&key, name.data, name.size);
    text_printf(&key, ";" OUTSIDE_LOOPS);
    TRY(arena_take_array(setup->arena, &key, 1, &edge->key.data, &edge->key.size));
    if (!utf8_is_valid(edge->key) || strlen(edge->key.data) != edge->key.size)
        return invalid_argument("the names in a transfer hold a NUL or are not UTF-8");
    edge->last_size = SIZE_MAX;
    return rendezvous_key_parse(edge->key, &parsed);
}

/* The key lasts as long as the call. */
static struct status *make_key(struct kernel_call *call, struct span *key)
{
    const struct edge *edge = call->state;
    size_t prefix = edge->key.size - strlen(OUTSIDE_LOOPS);
    const size_t room = sizeof "18446744073709551615:9223372036854775807";
    uint64_t frame;
    int64_t iteration;
    char *text;

    kernel_position(call, &frame, &iteration);
    if (!frame && !iteration) {
        *key = edge->key;
        return NULL;
    }
    TRY(kernel_scratch(call, (int64_t)(prefix + room), 1, &text));
    memcpy(text, edge->key.data, prefix);
    snprintf(text + prefix, room, "%" PRIu64 ":%" PRId64, frame, iteration);
    *key = span_of(text);
    return NULL;
}

/* The input is NULL if it is dead. */
static struct status *run_send(struct kernel_call *call)
{
    struct rendezvous *rendezvous = kernel_scope(call)->rendezvous;
    struct span key;

    TRY(make_key(call, &key));
    if (call->inputs[0] && call->inputs[0]->dtype == DT_REFERENCE)
        return invalid_argument("a reference cannot be sent");
    return rendezvous->send(rendezvous, key, call->inputs[0]);
}

static void received(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct kernel_call *call = CONTAINER_OF(receive, struct pending_receive, receive)->call;

    call->outputs[0] = tensor;
    kernel_finish(call, status);
}

static struct status *run_receive(struct kernel_call *call)
{
    struct rendezvous *rendezvous = kernel_scope(call)->rendezvous;
    struct edge *edge = call->state;
    struct pending_receive *pending;
    struct span key;

    TRY(make_key(call, &key));
    TRY(kernel_scratch(call, 1, sizeof *pending, &pending));
    *pending = (struct pending_receive){.receive = {.key = key,
                                                    .cancellation = call->cancellation,
                                                    .last_size = &edge->last_size,
                                                    .done = received},
                                        .call = call};
    rendezvous->receive(rendezvous, &pending->receive);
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
