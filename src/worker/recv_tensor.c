#include <inttypes.h>

#include "graph/names.h"
#include "proto/worker.pb-c.h"
#include "transport/tensor_reply.h"
#include "worker/internal.h"

/* It lives in the call's arena. */
struct fetch {
    struct cached_receive wait;
    struct rpc_call *call;
    struct response_cache *cache;
};

static void answer(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct fetch *fetch = CONTAINER_OF(receive, struct fetch, wait.receive);
    struct wire_writer reply = {0};

    if (!status)
        tensor_reply_encode(&reply, tensor, fetch->wait.cached);
    object_unref(tensor);
    rpc_finish(fetch->call, status, &reply);
}

/* The step goes on, and its tensor can still be fetched by another call. */
static void withdraw(void *context)
{
    static struct status cancelled = STATUS_CONSTANT(STATUS_CANCELLED, "RecvTensor was cancelled");
    struct fetch *fetch = context;

    if (response_cache_withdraw(fetch->cache, &fetch->wait))
        rpc_finish(fetch->call, &cancelled, NULL);
}

/* The task's name is not checked, since sessions rename it. The incarnation tells it apart. */
struct status *check_sender(const struct task *task, struct span text)
{
    struct rendezvous_key key;

    TRY(rendezvous_key_parse(text, &key));
    if (!span_equal(key.source.type, span_of("CPU")) || key.source.id != 0)
        return invalid_argument("%.*s unknown device.", SPAN_ARGS(key.sender));
    if (key.incarnation != task->incarnation)
        return status_new(STATUS_ABORTED,
                          "RecvTensor expects a different device incarnation: %" PRIu64
                          " vs. %" PRIu64 ". The task %s was probably restarted.",
                          key.incarnation, task->incarnation, task->name);
    return NULL;
}

struct status *handle_recv_tensor(void *self, struct rpc_call *call)
{
    const struct task *task = task_of(self);
    const Tensorflow__RecvTensorRequest *request = rpc_message(call);
    struct span key = span_of(request->rendezvous_key);
    struct fetch *fetch;

    TRY(check_sender(task, key));
    ARENA_TRY(rpc_arena(call), fetch, 1);
    *fetch = (struct fetch){.wait = {.receive = {.key = key, .done = answer},
                                     .label = "RecvTensor (GrpcWorker)",
                                     .request_id = request->request_id,
                                     .step_id = request->step_id},
                            .call = call,
                            .cache = task->response_cache};
    rpc_on_cancel(call, withdraw, fetch);
    response_cache_receive(task->response_cache, &fetch->wait);
    return NULL;
}
