#include <inttypes.h>

#include "collectives/chunks.h"
#include "collectives/internal.h"
#include "proto/collectives.pb-c.h"

/* It lives in the call's arena. */
struct buffer_fetch {
    struct cached_receive wait;
    struct rpc_call *call;
    struct response_cache *cache;
    size_t max_chunk;
};

static void answer(struct receive *receive, struct status *status, struct tensor *buffer)
{
    struct buffer_fetch *fetch = CONTAINER_OF(receive, struct buffer_fetch, wait.receive);
    struct wire_writer reply = {0};

    if (!status && (!buffer || dtype_is_boxed(buffer->dtype)))
        status = invalid_argument("what was sent under the key is not a collective's buffer");
    if (!status)
        chunk_reply_encode(&reply, buffer, fetch->max_chunk, fetch->wait.cached);
    object_unref(buffer);
    rpc_finish(fetch->call, status, &reply);
}

static void withdraw(void *context)
{
    static struct status cancelled = STATUS_CONSTANT(STATUS_CANCELLED, "RecvBuf was cancelled");
    struct buffer_fetch *fetch = context;

    if (response_cache_withdraw(fetch->cache, &fetch->wait))
        rpc_finish(fetch->call, &cancelled, NULL);
}

static struct status *find_eager_step(struct collectives *collectives, int64_t *id)
{
    struct step *step;

    TRY(collectives_check_serving(collectives));
    TRY(collectives_eager_step(collectives->task, &step));
    *id = step_id(step);
    object_unref(step);
    return NULL;
}

struct status *handle_recv_buf(void *self, struct rpc_call *call)
{
    struct collectives *collectives = self;
    const struct task *task = collectives->task;
    const Tensorflow__RecvBufRequest *request = rpc_message(call);
    bool in_one_piece =
        span_equal(span_of_bytes(request->transport_options), span_of(CHUNK_IN_ONE_PIECE));
    struct buffer_fetch *fetch;

    if (request->src_incarnation != task->incarnation)
        return failed_precondition("RecvBuf expects a different device incarnation: %" PRIu64
                                   " vs. %" PRIu64 ". The task %s was probably restarted.",
                                   request->src_incarnation, task->incarnation, task->name);
    ARENA_TRY(rpc_arena(call), fetch, 1);
    *fetch = (struct buffer_fetch){.wait = {.receive.done = answer,
                                            .label = "RecvBuf (GrpcWorker)",
                                            .request_id = request->request_id,
                                            .step_id = request->step_id},
                                   .call = call,
                                   .cache = task->response_cache,
                                   .max_chunk = in_one_piece ? SIZE_MAX : collectives->max_chunk};
    TRY(chunk_key(rpc_arena(call), request->src_device, request->src_incarnation,
                  request->dst_device, request->buf_rendezvous_key, &fetch->wait.receive.key));
    if (request->step_id == EAGER_STEP_ID)
        TRY(find_eager_step(collectives, &fetch->wait.step_id));
    rpc_on_cancel(call, withdraw, fetch);
    response_cache_receive(task->response_cache, &fetch->wait);
    return NULL;
}
