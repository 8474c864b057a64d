/* RunGraph feeds a step's rendezvous, runs a registered graph, and fetches from the rendezvous.
 *
 * A partial run is several such calls. The first starts the graph, each is answered as soon as its
 * own fetches have been sent, and the last waits for the graph's end too. */
#include "base/join.h"
#include "proto/worker.pb-c.h"
#include "tensor/codec.h"
#include "transport/step_messages.h"
#include "worker/internal.h"

enum {
    REQUEST_SEND = 3
};
enum {
    RESPONSE_RECV = 1,
    RESPONSE_STEP_STATS = 2,
    RESPONSE_PARTITION_GRAPH = 4
};

/* A partial run sends a dead tensor under this key when it ends. No edge's key looks like it. */
#define END_OF_RUN "the end of the partial run"

struct fetch {
    struct receive receive;
    struct graph_call *call;
    struct tensor *tensor;
};

/* It lives in the call's arena, which also keeps the graph and the step. */
struct graph_call {
    struct rpc_call *rpc;
    struct arena *arena;
    const struct task *task;
    const Tensorflow__RunGraphRequest *request;
    struct registered_graph *graph;
    struct step *step; /* set once the call has been admitted */
    struct run_scope scope;
    struct fetch *fetches; /* one for each recv_key, and one for the end of a partial run */
    struct join fetching;  /* of a partial run */
};

void graph_write_trace(const struct registered_graph *graph, struct trace *trace,
                       struct wire_writer *writer, uint32_t number)
{
    struct wire_writer stats = {0};

    trace_take(trace, graph->session->device->name, &stats);
    wire_write_nested(writer, number, &stats);
}

void graph_write_def(const struct registered_graph *graph, struct wire_writer *writer,
                     uint32_t number)
{
    struct arena *scratch = NULL;
    struct status *status = arena_new(&scratch);
    Tensorflow__GraphDef *def;

    if (!status && !(status = graph_to_def(scratch, &graph->plan->graph, &def)))
        message_encode_field(writer, number, def);
    wire_writer_fail(writer, status);
    object_unref(scratch);
}

static struct status *encode_results(struct graph_call *call, struct wire_writer *reply)
{
    const Tensorflow__RunGraphRequest *request = call->request;

    for (size_t i = 0; i < request->n_recv_key; i++) {
        struct tensor **tensor = &call->fetches[i].tensor;

        if (!request->is_partial)
            TRY(step_take(call->step, span_of(request->recv_key[i]), tensor));
        if (!*tensor)
            return status_new(request->is_partial ? STATUS_INVALID_ARGUMENT : STATUS_INTERNAL,
                              "The tensor returned for %s was not valid.", request->recv_key[i]);
        named_tensor_encode(reply, RESPONSE_RECV, request->recv_key[i], *tensor);
    }
    if (call->scope.trace)
        graph_write_trace(call->graph, call->scope.trace, reply, RESPONSE_STEP_STATS);
    if (request->exec_opts && request->exec_opts->record_partition_graphs)
        graph_write_def(call->graph, reply, RESPONSE_PARTITION_GRAPH);
    return wire_writer_status(reply);
}

/* Consumes `status`. The call may be gone when this returns. */
static void answer(void *context, struct status *status)
{
    struct graph_call *call = context;
    struct wire_writer reply = {0};

    if (!status)
        status = encode_results(call, &reply);
    for (size_t i = 0; call->fetches && i < call->request->n_recv_key; i++)
        tensors_release(&call->fetches[i].tensor, 1);
    if (call->step) {
        if (status)
            cancellation_cancel(step_cancellation(call->step), status);
        step_leave(call->step);
    }
    step_reply(call->rpc, status, &reply, &tensorflow__run_graph_response__descriptor,
               call->request->store_errors_in_response_body);
}

static void abort_step(void *step)
{
    static struct status cancelled =
        STATUS_CONSTANT(STATUS_CANCELLED, "the step was cancelled by its client");

    cancellation_cancel(step_cancellation(step), &cancelled);
}

static void start(struct graph_call *call, void (*done)(void *context, struct status *status))
{
    run_start(&(struct run_request){
        .plan = call->graph->plan, .scope = &call->scope, .done = done, .context = call});
}

static void fetch_ended(struct graph_call *call, struct status *status)
{
    if (join_leave(&call->fetching, status))
        answer(call, call->fetching.failure);
}

static void fetched(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct fetch *fetch = CONTAINER_OF(receive, struct fetch, receive);

    if (fetch < fetch->call->fetches + fetch->call->request->n_recv_key)
        fetch->tensor = tensor;
    else
        object_unref(tensor);
    fetch_ended(fetch->call, status);
}

/* A failure has aborted the step already, which is how the calls that wait learn of it. */
static void partial_run_ended(void *context, struct status *status)
{
    struct graph_call *first = context;

    if (!status && (status = step_send(first->step, span_of(END_OF_RUN), NULL)))
        cancellation_cancel(step_cancellation(first->step), status);
    object_unref(status);
    object_unref(first->rpc);
}

static void run_part(struct graph_call *call)
{
    const Tensorflow__RunGraphRequest *request = call->request;
    size_t count = request->n_recv_key + (request->is_last_partial_run != 0);

    if (step_claim_partial_run(call->step)) {
        object_ref(call->rpc); /* the run outlasts the answer */
        start(call, partial_run_ended);
    }
    join_begin(&call->fetching);
    join_add(&call->fetching, count);
    for (size_t i = 0; i < count; i++) {
        const char *key = i < request->n_recv_key ? request->recv_key[i] : END_OF_RUN;

        call->fetches[i] =
            (struct fetch){.receive = {.key = span_of(key), .done = fetched}, .call = call};
        step_receive(call->step, &call->fetches[i].receive);
    }
    fetch_ended(call, NULL);
}

static struct status *feed(struct step *step, const struct named_tensor *named)
{
    struct tensor *tensor;

    TRY(status_prefix(tensor_decode(named->encoded, &tensor),
                      "cannot feed %.*s: ", SPAN_ARGS(named->name)));
    struct status *status = step_send(step, named->name, tensor);
    object_unref(tensor);
    return status;
}

static struct status *admit(struct graph_call *call)
{
    const Tensorflow__RunGraphRequest *request = call->request;
    const struct task *task = call->task;
    struct session_name session = {request->session_handle, request->create_worker_session_called,
                                   rpc_connection(call->rpc)};
    struct step *step;

    TRY(request_ids_check(task->request_ids, request->request_id, "RunGraph (Worker)"));
    TRY(worker_find_graph(task, &session, request->graph_handle, &call->graph));
    TRY(arena_adopt(call->arena, call->graph));
    if (call->graph->plan->arguments.count || call->graph->plan->results.count)
        return invalid_argument("a registered graph cannot have _Arg or _Retval nodes");

    TRY(steps_enter(task->steps, request->step_id, session.connection, &step));
    struct status *status = arena_adopt(call->arena, object_ref(step));
    if (status)
        step_leave(step);
    else
        call->step = step;
    object_unref(step);
    return status;
}

static struct status *prepare(struct graph_call *call, const struct named_tensor *feeds,
                              size_t count)
{
    const Tensorflow__ExecutorOpts *options = call->request->exec_opts;

    TRY(admit(call));
    rpc_on_cancel(call->rpc, abort_step, call->step);
    ARENA_TRY(call->arena, call->fetches, call->request->n_recv_key + 1);
    call->scope = session_scope(call->graph->session, call->step, call->graph->functions);
    if (options && (options->record_timeline || options->record_costs)) {
        TRY(trace_new(&call->scope.trace));
        TRY(arena_adopt(call->arena, call->scope.trace));
    }
    for (size_t i = 0; i < count; i++)
        TRY(feed(call->step, &feeds[i]));
    return NULL;
}

struct status *handle_run_graph(void *self, struct rpc_call *rpc)
{
    struct arena *arena = rpc_arena(rpc);
    struct named_tensor *feeds;
    struct graph_call *call;
    size_t feed_count;

    ARENA_TRY(arena, call, 1);
    *call = (struct graph_call){.rpc = rpc, .arena = arena, .task = task_of(self)};
    TRY(named_tensors_split(arena, &tensorflow__run_graph_request__descriptor, rpc_request(rpc),
                            REQUEST_SEND, &call->request, &feeds, &feed_count));

    struct status *status = prepare(call, feeds, feed_count);
    if (status)
        answer(call, status);
    else if (call->request->is_partial)
        run_part(call);
    else
        start(call, answer);
    return NULL;
}
