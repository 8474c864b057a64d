#include "master/exchange.h"

#include "tensor/codec.h"
#include "transport/step_messages.h"

/* The same in the replies to RunStep and RunCallable. */
enum {
    REPLY_TENSOR = 1,
    REPLY_METADATA = 2
};

struct status *exchange_init(struct exchange *exchange, size_t feed_count, size_t fetch_count)
{
    ARENA_TRY(rpc_arena(exchange->rpc), exchange->feeds, feed_count + fetch_count);
    exchange->fetches = exchange->feeds + feed_count;
    exchange->feed_count = feed_count;
    exchange->fetch_count = fetch_count;
    for (size_t i = 0; i < feed_count; i++)
        exchange->feeds[i].port = i;
    for (size_t i = 0; i < fetch_count; i++)
        exchange->fetches[i].port = i;
    return NULL;
}

static struct status *encode_reply(struct exchange *exchange, struct wire_writer *reply)
{
    char *const *names = execution_compiled(exchange->execution)->signature->fetch;
    struct wire_writer metadata = {0};

    for (size_t i = 0; i < exchange->fetch_count; i++) {
        const struct exchanged *fetch = &exchange->fetches[i];

        if (!fetch->tensor)
            return invalid_argument("The tensor returned for %s was not valid: it is in a branch "
                                    "that was not taken.",
                                    names[fetch->port]);
        if (exchange->step_request)
            named_tensor_encode(reply, REPLY_TENSOR, names[fetch->port], fetch->tensor);
        else
            tensor_encode(reply, REPLY_TENSOR, fetch->tensor);
    }
    if (exchange->is_last)
        execution_describe(exchange->execution, &metadata);
    wire_write_nested(reply, REPLY_METADATA, &metadata);
    return wire_writer_status(reply);
}

/* Consumes `status`. The reply leaves before the step is cleaned up. */
static void answer(struct exchange *exchange, struct status *status)
{
    const Tensorflow__RunStepRequest *request = exchange->step_request;
    struct execution *execution = exchange->execution;
    struct wire_writer reply = {0};

    if (!status)
        status = encode_reply(exchange, &reply);
    for (size_t i = 0; i < exchange->feed_count + exchange->fetch_count; i++)
        tensors_release(&exchange->feeds[i].tensor, 1);
    if (status && execution && !exchange->is_last) {
        struct call_group *group = execution_group(execution);

        call_group_abort(group, object_ref(status));
        catalog_remove(&group->session->partial_runs, span_of(request->partial_run_handle));
    }
    if (exchange->entered)
        step_leave(exchange->entered);
    object_unref(exchange->entered);

    step_reply(exchange->rpc, status, &reply, &tensorflow__run_step_response__descriptor,
               request && request->store_errors_in_response_body);
    object_unref(execution);
}

void exchange_fail(struct exchange *exchange, struct status *status)
{
    struct call_group *group = exchange->group;

    answer(exchange, status);
    if (group)
        call_group_end(group);
}

/* A fetch fails only because the step has, and the step knows best why. */
static void step_ended(struct end_watch *watch, struct status *status)
{
    struct exchange *exchange = CONTAINER_OF(watch, struct exchange, watch);

    if (status)
        object_unref(exchange->fetching.failure);
    answer(exchange, status ? status : exchange->fetching.failure);
}

static void fetch_ended(struct exchange *exchange, struct status *status)
{
    if (!join_leave(&exchange->fetching, status))
        return;
    exchange->watch.ended = step_ended;
    if (exchange->is_last || exchange->fetching.failure)
        execution_watch(exchange->execution, &exchange->watch);
    else
        answer(exchange, NULL);
}

static void fetched(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct exchanged *fetch = CONTAINER_OF(receive, struct exchanged, receive);

    fetch->tensor = tensor;
    fetch_ended(fetch->exchange, status);
}

static struct status *give_feeds(struct exchange *exchange)
{
    const struct compiled_step *compiled = execution_compiled(exchange->execution);
    struct step *step = execution_step(exchange->execution);

    TRY(steps_enter(compiled->session->master->task->steps, step_id(step),
                    rpc_connection(exchange->rpc), &exchange->entered));
    for (struct exchanged *feed = exchange->feeds; feed < exchange->fetches; feed++) {
        const struct port *port = &compiled->extract.feeds[feed->port];

        if (feed->tensor->dtype != port->dtype)
            return invalid_argument("'%s' is %s, and was fed %s",
                                    compiled->signature->feed[feed->port], dtype_name(port->dtype),
                                    dtype_name(feed->tensor->dtype));
        TRY(step_send(step, port->key, feed->tensor));
        tensors_release(&feed->tensor, 1);
    }
    return NULL;
}

void exchange_run(struct exchange *exchange, struct execution *execution)
{
    const struct port *ports = execution_compiled(execution)->extract.fetches;

    exchange->execution = execution;

    struct status *status = give_feeds(exchange);
    if (status) {
        call_group_abort(execution_group(execution), object_ref(status));
        answer(exchange, status);
        return;
    }
    join_begin(&exchange->fetching);
    join_add(&exchange->fetching, exchange->fetch_count);
    for (size_t i = 0; i < exchange->fetch_count; i++) {
        struct exchanged *fetch = &exchange->fetches[i];

        fetch->exchange = exchange;
        fetch->receive = (struct receive){.key = ports[fetch->port].key, .done = fetched};
        step_receive(execution_step(execution), &fetch->receive);
    }
    execution_start(execution);
    fetch_ended(exchange, NULL);
}

struct status *exchange_open(struct exchange *exchange, struct master_session *session)
{
    int64_t timeout = exchange->options ? exchange->options->timeout_in_ms : 0;

    TRY(steps_check_serving(session->master->task->steps));
    TRY(call_group_new(session->master, session, &exchange->group));
    call_group_limit(exchange->group, timeout ? timeout : session->config.timeout_ms);
    exchange->is_last = true;
    return call_group_follow(exchange->group, exchange->rpc);
}

static void execution_made(void *context, struct status *status)
{
    struct exchange *exchange = context;

    if (status)
        answer(exchange, status);
    else
        exchange_run(exchange, exchange->execution);
}

void exchange_run_whole(void *context, struct status *status)
{
    struct exchange *exchange = context;

    if (status)
        exchange_fail(exchange, status);
    else
        execution_new(exchange->group, exchange->compiled, exchange->options, &exchange->execution,
                      execution_made, exchange);
}
