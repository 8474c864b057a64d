/* RunStep, whose request names its feeds, fetches and targets. */
#include "master/exchange.h"
#include "tensor/codec.h"
#include "transport/step_messages.h"

enum {
    REQUEST_FEED = 2
};

static struct status *take_feeds(struct exchange *exchange, const struct named_tensor *feeds,
                                 Tensorflow__CallableOptions *signature)
{
    TRY(exchange_init(exchange, signature->n_feed, signature->n_fetch));
    ARENA_TRY(rpc_arena(exchange->rpc), signature->feed, signature->n_feed);
    for (size_t i = 0; i < signature->n_feed; i++) {
        signature->feed[i] = (char *)feeds[i].name.data;
        TRY(status_prefix(tensor_decode(feeds[i].encoded, &exchange->feeds[i].tensor),
                          "cannot feed %s: ", signature->feed[i]));
    }
    return NULL;
}

static struct status *run(struct master_session *session, struct exchange *exchange,
                          const struct named_tensor *feeds, size_t feed_count)
{
    const Tensorflow__RunStepRequest *request = exchange->step_request;
    Tensorflow__CallableOptions *signature;

    ARENA_TRY(rpc_arena(exchange->rpc), signature, 1);
    tensorflow__callable_options__init(signature);
    signature->n_feed = feed_count;
    signature->fetch = request->fetch;
    signature->n_fetch = request->n_fetch;
    signature->target = request->target;
    signature->n_target = request->n_target;
    exchange->options = signature->run_options = request->options;
    TRY(take_feeds(exchange, feeds, signature));
    if (request->partial_run_handle[0])
        return partial_run_continue(session, exchange, signature->feed);

    TRY(exchange_open(exchange, session));
    compiled_step_get(exchange->group, signature, false, &exchange->compiled, exchange_run_whole,
                      exchange);
    return NULL;
}

struct status *handle_run_step(void *self, struct rpc_call *rpc)
{
    struct master *master = self;
    struct master_session *session = NULL;
    struct exchange *exchange;
    struct named_tensor *feeds;
    struct status *status;
    size_t feed_count;

    ARENA_TRY(rpc_arena(rpc), exchange, 1);
    exchange->rpc = rpc;
    TRY(named_tensors_split(rpc_arena(rpc), &tensorflow__run_step_request__descriptor,
                            rpc_request(rpc), REQUEST_FEED, &exchange->step_request, &feeds,
                            &feed_count));

    const Tensorflow__RunStepRequest *request = exchange->step_request;
    if ((status =
             request_ids_check(&master->request_ids, request->request_id, "RunStep (Master)")) ||
        (status = master_session_find(master, rpc, request->session_handle, &session)) ||
        (status = run(session, exchange, feeds, feed_count)))
        exchange_fail(exchange, status);
    object_unref(session);
    return NULL;
}
