/* DeepRec's FuseRecvTensor: one reply, once every key has its tensor. */
#include "base/join.h"
#include "graph/names.h"
#include "proto/transfer.pb-c.h"
#include "transport/fusion/frame.h"
#include "worker/internal.h"

struct slot {
    struct receive receive;
    struct gathering *gathering;
    struct tensor *tensor;
};

/* It lives in the call's arena. */
struct gathering {
    const struct task *task;
    struct rpc_call *call;
    int64_t step_id;
    struct slot *slots;
    size_t count;
    struct join join;
    atomic_size_t bytes;
};

static void reply(struct gathering *gathering)
{
    struct status *status = gathering->join.failure;
    struct wire_writer frame = {0};

    frame_begin(&frame, gathering->count);
    for (size_t i = 0; i < gathering->count; i++) {
        if (!status)
            frame_add(&frame, gathering->slots[i].tensor);
        object_unref(gathering->slots[i].tensor);
    }
    pulls_fusion_stats(gathering->task->pulls)->calls += !status;
    pulls_fusion_stats(gathering->task->pulls)->tensors += status ? 0 : gathering->count;
    rpc_finish(gathering->call, status, &frame);
}

/* The caller has not left the join, so the call cannot end meanwhile. */
static void withdraw_all(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->count; i++)
        gathering->join.pending -= steps_withdraw(gathering->task->steps, gathering->step_id,
                                                  &gathering->slots[i].receive);
}

/* Consumes `status`. */
static void leave(struct gathering *gathering, struct status *status)
{
    if (join_fail(&gathering->join, status))
        withdraw_all(gathering);
    if (join_leave(&gathering->join, NULL))
        reply(gathering);
}

static void fill(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct slot *slot = CONTAINER_OF(receive, struct slot, receive);
    struct gathering *gathering = slot->gathering;
    size_t size = tensor ? tensor_footprint(tensor) : 0;
    size_t bytes = atomic_fetch_add(&gathering->bytes, size) + size;

    slot->tensor = tensor;
    if (!status && bytes > WIRE_MESSAGE_MAX)
        status = invalid_argument("the tensors of one FuseRecvTensor call have at least %zu bytes, "
                                  "and the limit of a message is 2 GiB: partition the variables, "
                                  "or turn tensor_fuse off",
                                  bytes);
    leave(gathering, status);
}

/* The tensors taken so far are lost, so the step could never finish. DeepRec aborts it too. */
static void cancel(void *context)
{
    static struct status cancelled =
        STATUS_CONSTANT(STATUS_CANCELLED, "FuseRecvTensor was cancelled");
    struct gathering *gathering = context;

    if (!join_try_add(&gathering->join))
        return;
    steps_abort(gathering->task->steps, gathering->step_id, &cancelled);
    leave(gathering, &cancelled);
}

static struct status *check_keys(const struct task *task, struct arena *arena,
                                 const Tensorworker__FuseRecvTensorRequest *request)
{
    struct span *keys;

    ARENA_TRY(arena, keys, request->n_rendezvous_key);
    for (size_t i = 0; i < request->n_rendezvous_key; i++)
        keys[i] = span_of(request->rendezvous_key[i]);
    TRY(rendezvous_keys_check_group(keys, request->n_rendezvous_key));
    for (size_t i = 0; i < request->n_rendezvous_key; i++)
        TRY(check_sender(task, keys[i]));
    return NULL;
}

struct status *handle_fuse_recv_tensor(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorworker__FuseRecvTensorRequest *request = rpc_message(call);
    size_t count = request->n_rendezvous_key;
    struct gathering *gathering;
    struct slot *slots;

    TRY(request_ids_check(task->request_ids, request->request_id, "RecvTensor (GrpcWorker)"));
    TRY(check_keys(task, rpc_arena(call), request));
    ARENA_TRY(rpc_arena(call), gathering, 1);
    ARENA_TRY(rpc_arena(call), slots, count);
    *gathering = (struct gathering){task, call, request->step_id, slots, count};
    join_begin(&gathering->join);
    for (size_t i = 0; i < count; i++)
        slots[i] =
            (struct slot){{.key = span_of(request->rendezvous_key[i]), .done = fill}, gathering};

    rpc_on_cancel(call, cancel, gathering);
    for (size_t i = 0; i < count && !gathering->join.failure; i++) {
        join_add(&gathering->join, 1);
        steps_receive(task->steps, request->step_id, &slots[i].receive);
    }
    if (gathering->join.failure) /* it may have missed the last slot */
        withdraw_all(gathering);
    leave(gathering, NULL);
    return NULL;
}
