/* DeepRec's receives of many tensors from one task. */
#include "base/join.h"
#include "graph/names.h"
#include "kernels/flow/edge.h"
#include "kernels/registry.h"
#include "task/session.h"

struct member {
    struct receive receive;
    struct pending_group *group;
    struct tensor **output;
};

struct pending_group {
    struct kernel_call *call;
    struct join join;
};

static struct status *read_names(struct kernel_setup *setup, const char *attr,
                                 const struct span **names)
{
    size_t count;

    TRY(kernel_attr_strings(setup, attr, names, &count));
    if (count != setup->output_count)
        return invalid_argument("%s lists %zu names for %zu tensors", attr, count,
                                setup->output_count);
    return NULL;
}

static struct status *prepare_edges(struct kernel_setup *setup)
{
    struct edge **edges = setup->state;
    const struct span *senders, *receivers, *tensors;
    const int64_t *incarnations;
    size_t count = setup->output_count;
    struct span *keys;

    if (!count)
        return invalid_argument("a fused receive must name at least one tensor");
    TRY(read_names(setup, "send_devices", &senders));
    TRY(read_names(setup, "recv_devices", &receivers));
    TRY(read_names(setup, "tensor_names", &tensors));
    if (kernel_attr_ints(setup, "send_device_incarnations", &incarnations) != count)
        return invalid_argument("send_device_incarnations must have one entry for each tensor");

    ARENA_TRY(setup->arena, *edges, count);
    ARENA_TRY(setup->arena, keys, count);
    for (size_t i = 0; i < count; i++) {
        TRY(edge_init(&(*edges)[i], setup->arena,
                      &(struct edge_names){senders[i], receivers[i], tensors[i], incarnations[i]}));
        keys[i] = (*edges)[i].key;
    }
    return rendezvous_keys_check_group(keys, count);
}

static bool is_all_dead(const struct kernel_call *call)
{
    for (size_t i = 0; i < call->output_count; i++)
        if (call->outputs[i])
            return false;
    return true;
}

static void leave(struct pending_group *group, struct status *status)
{
    if (!join_leave(&group->join, status))
        return;
    if (is_all_dead(group->call))
        kernel_mark_dead(group->call);
    kernel_finish(group->call, group->join.failure);
}

static void received(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct member *member = CONTAINER_OF(receive, struct member, receive);

    *member->output = tensor;
    leave(member->group, status);
}

static struct status *run_fused_receive(struct kernel_call *call)
{
    struct edge *edges = *(struct edge **)call->state;
    size_t count = call->output_count;
    struct pending_group *group;
    struct member *members;
    struct receive **receives;

    TRY(kernel_scratch(call, 1, sizeof *group, &group));
    TRY(kernel_scratch(call, (int64_t)count, sizeof *members, &members));
    TRY(kernel_scratch(call, (int64_t)count, sizeof(struct receive *), &receives));
    group->call = call;
    join_begin(&group->join);
    join_add(&group->join, count);
    for (size_t i = 0; i < count; i++) {
        members[i] = (struct member){.receive = {.cancellation = call->cancellation,
                                                 .last_size = &edges[i].last_size,
                                                 .done = received},
                                     .group = group,
                                     .output = &call->outputs[i]};
        receives[i] = &members[i].receive;
        TRY(edge_key(&edges[i], call, &receives[i]->key));
    }
    scope_receive_group(kernel_scope(call), &edges[0].parsed, receives, count);
    leave(group, NULL);
    return KERNEL_PENDING;
}

#define FUSED_RECEIVE(op)                                                                          \
    {                                                                                              \
        op, run_fused_receive, prepare_edges, sizeof(struct edge *),                               \
            .flags = KERNEL_CHEAP | KERNEL_WAITS                                                   \
    }

static const struct kernel kernels[] = {FUSED_RECEIVE("_FuseRecv"), FUSED_RECEIVE("_HostFuseRecv")};

const struct kernel_family fused_receive_kernels =
    KERNEL_FAMILY("DeepRec's fused receives", kernels);
