#include "master/callables.h"

#include <inttypes.h>

#include "base/memory.h"
#include "master/exchange.h"
#include "tensor/codec.h"

/* It lives in the call's arena. */
struct making {
    struct rpc_call *rpc;
    struct call_group *group;
    struct compiled_step *compiled;
    const Tensorflow__RunOptions *options;
};

static void callable_destroy(void *self)
{
    struct callable *callable = self;

    object_unref(callable->compiled);
    mem_free(callable);
}

struct status *callable_add(struct compiled_step *compiled, const Tensorflow__RunOptions *options,
                            int64_t handle)
{
    struct callable *callable = mem_zalloc(1, sizeof *callable);

    if (!callable)
        return status_no_memory();
    object_init(&callable->object, callable_destroy);
    callable->compiled = object_ref(compiled);
    if (options) {
        callable->options.trace_level = options->trace_level;
        callable->options.timeout_in_ms = options->timeout_in_ms;
        callable->options.output_partition_graphs = options->output_partition_graphs;
    }

    struct status *status = catalog_add(&compiled->session->callables, KEY_OF(handle), callable);
    object_unref(callable);
    return status;
}

static void made(void *context, struct status *status)
{
    Tensorflow__MakeCallableResponse response = TENSORFLOW__MAKE_CALLABLE_RESPONSE__INIT;
    struct making making = *(struct making *)context;

    response.handle = (int64_t)++making.group->session->serial;
    if (status || (status = callable_add(making.compiled, making.options, response.handle)))
        rpc_finish(making.rpc, status, NULL);
    else
        rpc_reply(making.rpc, &response);
    call_group_end(making.group);
}

/* A client sends a request that a drain refuses again, with the same id. */
static struct status *admit(struct master *master, int64_t request_id, const char *label)
{
    TRY(steps_check_serving(master->task->steps));
    return request_ids_check(&master->request_ids, request_id, label);
}

struct status *handle_make_callable(void *self, struct rpc_call *rpc)
{
    struct master *master = self;
    const Tensorflow__MakeCallableRequest *request = rpc_message(rpc);
    struct making *making;

    TRY(admit(master, request->request_id, "MakeCallable (Master)"));
    if (!request->options)
        return invalid_argument("a callable needs its options");
    ARENA_TRY(rpc_arena(rpc), making, 1);
    *making = (struct making){.rpc = rpc, .options = request->options->run_options};
    TRY(master_session_begin_group(master, rpc, request->session_handle, &making->group));
    compiled_step_get(making->group, request->options, false, &making->compiled, made, making);
    return NULL;
}

static struct status *open_run(struct master_session *session, struct exchange *exchange)
{
    const Tensorflow__RunCallableRequest *request = rpc_message(exchange->rpc);
    struct callable *callable = catalog_get(&session->callables, KEY_OF(request->handle));

    if (!callable)
        return invalid_argument("No such callable handle: %" PRId64, request->handle);
    exchange->compiled = callable->compiled;
    exchange->options = &callable->options;

    struct status *status = exchange_open(exchange, session);
    if (status) {
        object_unref(callable);
        return status;
    }
    TRY(arena_adopt(exchange->group->arena, callable));

    const Tensorflow__CallableOptions *signature = exchange->compiled->signature;
    if (request->n_feed != signature->n_feed)
        return invalid_argument("the callable takes %zu feeds, not %zu", signature->n_feed,
                                request->n_feed);
    TRY(exchange_init(exchange, signature->n_feed, signature->n_fetch));
    for (size_t i = 0; i < request->n_feed; i++)
        TRY(status_prefix(tensor_decode(wire_reader_of(span_of_bytes(request->feed[i])),
                                        &exchange->feeds[i].tensor),
                          "cannot feed %s: ", signature->feed[i]));
    return NULL;
}

struct status *handle_run_callable(void *self, struct rpc_call *rpc)
{
    struct master *master = self;
    const Tensorflow__RunCallableRequest *request = rpc_message(rpc);
    struct master_session *session;
    struct exchange *exchange;

    TRY(admit(master, request->request_id, "RunCallable (Master)"));
    ARENA_TRY(rpc_arena(rpc), exchange, 1);
    exchange->rpc = rpc;
    TRY(master_session_find(master, rpc, request->session_handle, &session));
    exchange_run_whole(exchange, open_run(session, exchange));
    object_unref(session);
    return NULL;
}

struct status *handle_release_callable(void *self, struct rpc_call *rpc)
{
    struct master *master = self;
    const Tensorflow__ReleaseCallableRequest *request = rpc_message(rpc);
    struct master_session *session;

    TRY(master_session_find(master, rpc, request->session_handle, &session));
    catalog_remove(&session->callables, KEY_OF(request->handle));
    object_unref(session);
    return rpc_reply(rpc, NULL);
}
