/* DeepRec's FuseRecvTensor: one reply, once every key has its tensor. */
#include "graph/names.h"
#include "proto/transfer.pb-c.h"
#include "task/core.h"
#include "transport/fusion/frame.h"
#include "worker/service.h"

struct slot {
    struct receive receive;
    struct gathering *gathering;
    struct tensor *tensor;
};

/* It lives in the call's arena. Whoever takes `pending` to zero finishes the call. */
struct gathering {
    const struct worker *worker;
    struct rpc_call *call;
    int64_t step_id;
    struct slot *slots;
    size_t count;
    atomic_size_t pending; /* the slots, and one for whoever is going through them */
    atomic_size_t bytes;
    struct status *_Atomic failure; /* the first */
};

static void reply(struct gathering *gathering)
{
    struct status *status = gathering->failure;
    struct wire_writer frame = {0};

    frame_begin(&frame, gathering->count);
    for (size_t i = 0; i < gathering->count; i++) {
        if (!status)
            frame_add(&frame, gathering->slots[i].tensor);
        object_unref(gathering->slots[i].tensor);
    }
    gathering->worker->transport->fused_calls += !status;
    gathering->worker->transport->fused_tensors += status ? 0 : gathering->count;
    rpc_finish(gathering->call, status, &frame);
}

static void count_down(struct gathering *gathering)
{
    if (--gathering->pending == 0)
        reply(gathering);
}

/* The caller's own share of `pending` keeps the call from ending meanwhile. */
static void withdraw_all(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->count; i++)
        gathering->pending -=
            steps_withdraw(gathering->worker->steps, &gathering->slots[i].receive);
}

/* Consumes `status`. */
static void fail(struct gathering *gathering, struct status *status)
{
    struct status *none = NULL;

    if (atomic_compare_exchange_strong(&gathering->failure, &none, status))
        withdraw_all(gathering);
    else
        object_unref(status);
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
    if (status)
        fail(gathering, status);
    count_down(gathering);
}

/* The tensors taken so far are lost, so the step could never finish. DeepRec aborts it too. */
static void cancel(void *context)
{
    static struct status cancelled =
        STATUS_CONSTANT(STATUS_CANCELLED, "FuseRecvTensor was cancelled");
    struct gathering *gathering = context;
    size_t pending = gathering->pending;

    while (pending && !atomic_compare_exchange_weak(&gathering->pending, &pending, pending + 1))
        continue;
    if (!pending)
        return;
    steps_abort(gathering->worker->steps, gathering->step_id, &cancelled);
    fail(gathering, &cancelled);
    count_down(gathering);
}

static struct status *check_keys(const struct worker *worker, struct arena *arena,
                                 const Tensorworker__FuseRecvTensorRequest *request)
{
    struct span *keys;

    ARENA_TRY(arena, keys, request->n_rendezvous_key);
    for (size_t i = 0; i < request->n_rendezvous_key; i++)
        keys[i] = span_of(request->rendezvous_key[i]);
    TRY(rendezvous_keys_check_group(keys, request->n_rendezvous_key));
    for (size_t i = 0; i < request->n_rendezvous_key; i++)
        TRY(check_sender(worker, keys[i]));
    return NULL;
}

struct status *handle_fuse_recv_tensor(void *context, struct rpc_call *call)
{
    const struct worker *worker = context;
    const Tensorworker__FuseRecvTensorRequest *request = rpc_message(call);
    size_t count = request->n_rendezvous_key;
    struct gathering *gathering;
    struct slot *slots;

    TRY(response_cache_check_id(worker->response_cache, request->request_id,
                                "RecvTensor (GrpcWorker)"));
    TRY(check_keys(worker, rpc_arena(call), request));
    ARENA_TRY(rpc_arena(call), gathering, 1);
    ARENA_TRY(rpc_arena(call), slots, count);
    *gathering = (struct gathering){worker, call, request->step_id, slots, count, .pending = 1};
    for (size_t i = 0; i < count; i++)
        slots[i] =
            (struct slot){{.key = span_of(request->rendezvous_key[i]), .done = fill}, gathering};

    rpc_on_cancel(call, cancel, gathering);
    for (size_t i = 0; i < count && !gathering->failure; i++) {
        gathering->pending++;
        steps_receive(worker->steps, request->step_id, &slots[i].receive);
    }
    if (gathering->failure) /* it may have missed the last slot */
        withdraw_all(gathering);
    count_down(gathering);
    return NULL;
}
