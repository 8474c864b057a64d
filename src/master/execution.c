#include "master/execution.h"

#include "base/hash.h"
#include "base/memory.h"
#include "collectives/collectives.h"
#include "proto/worker.pb-c.h"
#include "task/session.h"

enum {
    RUN_GRAPH_STEP_STATS = 2,
    RUN_GRAPH_PARTITION_GRAPH = 4,
    RUN_GRAPH_STATUS_CODE = 5,
    RUN_GRAPH_STATUS_MESSAGE = 6,
    METADATA_STEP_STATS = 1,
    METADATA_PARTITION_GRAPHS = 3,
};

struct execution {
    struct object object;
    struct call_group *group;
    const struct compiled_step *compiled;
    Tensorflow__ExecutorOpts options;
    int64_t id;
    struct step *step;
    struct run_scope scope;

    struct relay from_step, from_group; /* whichever is cancelled, the other follows */
    atomic_bool has_started;

    /* For the caller of execution_new. */
    struct execution **result;
    continuation *next;
    void *context;

    pthread_mutex_t lock;
    struct list watches;
    bool has_ended;
    struct status *outcome;

    struct wire_writer metadata[]; /* from each of the other tasks */
};

static void clean_up(struct execution *execution)
{
    const struct compiled_step *compiled = execution->compiled;
    struct master *master = execution->group->master;
    Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;

    request.step_id = execution->id;
    for (size_t i = 0; execution->has_started && i < compiled->part_count; i++)
        master_send_chore(master, compiled->parts[i].task, WORKER_METHOD("CleanupGraph"), &request);
    task_clean_up_step(master->task, execution->id);
}

static void execution_destroy(void *self)
{
    struct execution *execution = self;

    if (execution->step)
        clean_up(execution);
    for (size_t i = 0; i < execution->compiled->part_count; i++)
        wire_writer_done(&execution->metadata[i]);
    object_unref(execution->scope.trace);
    object_unref(execution->step);
    object_unref(execution->outcome);
    call_group_end(execution->group);
    pthread_mutex_destroy(&execution->lock);
    mem_free(execution);
}

static struct status *begin_step(struct execution *execution)
{
    const struct task *task = execution->group->master->task;
    const struct registered_graph *local = execution->compiled->local;

    TRY(steps_enter(task->steps, execution->id, execution->compiled->session->client.connection,
                    &execution->step));
    step_leave(execution->step); /* each call of the client enters it for itself */
    if (!local)
        return NULL;
    execution->scope = session_scope(local->session, execution->step, local->functions);
    return execution->options.record_timeline ? trace_new(&execution->scope.trace) : NULL;
}

static void numbered(void *context, struct status *status, int64_t id)
{
    struct execution *execution = context;
    continuation *next = execution->next;

    context = execution->context;
    execution->id = id;
    execution->group->step_id = id;
    if (!status)
        status = begin_step(execution);
    *execution->result = status ? NULL : execution;
    if (status)
        object_unref(execution);
    next(context, status);
}

static void number_step(struct execution *execution)
{
    struct call_group *group = execution->group;
    const struct master_session *session = group->session;

    if (!execution->compiled->collective_key) {
        numbered(execution, NULL, (int64_t)(random_id() >> 1));
        return;
    }

    collectives_take_step_id(
        group->master->task,
        &(struct step_id_request){.graph_key = execution->compiled->collective_key,
                                  .task_name = session->task_name,
                                  .leader = session->config.collective_leader,
                                  .cluster = session->cluster,
                                  .cancellation = &group->cancellation,
                                  .done = numbered,
                                  .context = execution});
}

void execution_new(struct call_group *group, const struct compiled_step *compiled,
                   const Tensorflow__RunOptions *options, struct execution **execution,
                   continuation *next, void *context)
{
    struct execution *new =
        mem_zalloc(1, sizeof *new + compiled->part_count * sizeof new->metadata[0]);

    if (!new) {
        *execution = NULL;
        call_group_end(group);
        next(context, status_no_memory());
        return;
    }
    *new = (struct execution){.group = group,
                              .compiled = compiled,
                              .options = TENSORFLOW__EXECUTOR_OPTS__INIT,
                              .result = execution,
                              .next = next,
                              .context = context};
    object_init(&new->object, execution_destroy);
    new->options.record_timeline = options && options->trace_level;
    new->options.record_partition_graphs = options && options->output_partition_graphs;
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->watches);
    number_step(new);
}

struct call_group *execution_group(const struct execution *execution)
{
    return execution->group;
}

const struct compiled_step *execution_compiled(const struct execution *execution)
{
    return execution->compiled;
}

struct step *execution_step(const struct execution *execution)
{
    return execution->step;
}

static void abort_group(void *execution, struct status *reason)
{
    call_group_abort(((struct execution *)execution)->group, object_ref(reason));
}

static void tie_step_and_group(struct execution *execution)
{
    struct cancellation *step = step_cancellation(execution->step);

    execution->from_step = (struct relay){.owner = execution, .pass_on = abort_group};
    execution->from_group = (struct relay){step, execution};
    call_group_abort(execution->group, relay_add(&execution->from_step, step));

    struct status *reason = relay_add(&execution->from_group, &execution->group->cancellation);
    if (reason)
        cancellation_cancel(step, reason);
    object_unref(reason);
}

static void ended(void *context, struct status *status)
{
    struct execution *execution = context;
    struct call_group *group = execution->group;
    struct list watches = LIST_INIT(watches);

    relay_remove(&execution->from_step);
    relay_remove(&execution->from_group);
    if (status)
        cancellation_cancel(step_cancellation(execution->step), status);
    if (execution->compiled->collective_key)
        collectives_retire_step_id(group->master->task, execution->compiled->collective_key,
                                   execution->id);

    pthread_mutex_lock(&execution->lock);
    execution->has_ended = true;
    execution->outcome = status;
    list_move_all(&watches, &execution->watches);
    pthread_mutex_unlock(&execution->lock);

    LIST_EACH (watch, &watches, struct end_watch, link)
        watch->ended(watch, object_ref(status));
    object_unref(execution);
}

static void copy_field(struct wire_writer *writer, uint32_t number, struct wire_reader bytes)
{
    size_t size = bytes.left;

    wire_write_header(writer, number, size);

    char *room = buffer_extend(&writer->own, size);
    if (room && !wire_read(&bytes, room, size))
        wire_writer_fail(writer, status_new(STATUS_INTERNAL, "a field is shorter than it was"));
}

/* Traces and graphs are passed on as they came, since we know only some of their fields. */
static struct status *part_answered(void *metadata, struct wire_reader reply)
{
    struct wire_reader message = {0};
    uint64_t code = STATUS_OK;
    struct wire_field field;

    while (reply.left) {
        if (!wire_read_field(&reply, &field))
            return status_new(STATUS_INTERNAL, "the answer to RunGraph is malformed");
        if (wire_field_is(&field, RUN_GRAPH_STATUS_CODE, WIRE_VARINT))
            code = field.value;
        if (wire_field_is(&field, RUN_GRAPH_STATUS_MESSAGE, WIRE_BYTES))
            message = field.bytes;
        if (wire_field_is(&field, RUN_GRAPH_STEP_STATS, WIRE_BYTES))
            copy_field(metadata, METADATA_STEP_STATS, field.bytes);
        if (wire_field_is(&field, RUN_GRAPH_PARTITION_GRAPH, WIRE_BYTES))
            copy_field(metadata, METADATA_PARTITION_GRAPHS, field.bytes);
    }
    return code ? status_from_peer(code, message) : NULL;
}

static void start_there(struct execution *execution, size_t index)
{
    const struct remote_graph *part = &execution->compiled->parts[index];
    Tensorflow__RunGraphRequest request = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
    struct wire_writer message = {0};

    request.session_handle = execution->compiled->session->handle;
    request.create_worker_session_called = true;
    request.graph_handle = part->handle;
    request.step_id = execution->id;
    request.exec_opts = &execution->options;
    request.store_errors_in_response_body = true;
    request.request_id = (int64_t)random_id();
    message_encode(&message, &request);
    call_group_add(execution->group,
                   &(struct worker_call){part->task, WORKER_METHOD("RunGraph"),
                                         .answered = part_answered,
                                         .context = &execution->metadata[index]},
                   &message);
}

static void ended_here(void *group, struct status *status)
{
    call_group_release(group, status);
}

static struct status *start_here(struct execution *execution)
{
    const struct master_session *session = execution->compiled->session;
    struct session_name name = {session->handle, true, session->client.connection};
    struct registered_graph *graph;

    /* The compiled step has it already, but this is how a worker session learns that it is in use.
     */
    TRY(worker_find_graph(session->master->task, &name, execution->compiled->local->handle,
                          &graph));
    call_group_hold(execution->group);
    run_start(&(struct run_request){.plan = graph->plan,
                                    .scope = &execution->scope,
                                    .done = ended_here,
                                    .context = execution->group});
    object_unref(graph);
    return NULL;
}

void execution_start(struct execution *execution)
{
    struct call_group *group = execution->group;

    if (atomic_exchange(&execution->has_started, true))
        return;
    tie_step_and_group(execution);
    for (size_t i = 0; i < execution->compiled->part_count; i++)
        start_there(execution, i);
    if (execution->compiled->local)
        call_group_abort(group, start_here(execution));
    call_group_then(group, ended, object_ref(execution));
}

void execution_watch(struct execution *execution, struct end_watch *watch)
{
    pthread_mutex_lock(&execution->lock);
    bool has_ended = execution->has_ended;
    if (!has_ended)
        list_append(&execution->watches, &watch->link);
    pthread_mutex_unlock(&execution->lock);

    if (has_ended)
        watch->ended(watch, object_ref(execution->outcome));
}

void execution_describe(struct execution *execution, struct wire_writer *metadata)
{
    const struct registered_graph *local = execution->compiled->local;

    if (execution->scope.trace)
        graph_write_trace(local, execution->scope.trace, metadata, METADATA_STEP_STATS);
    if (local && execution->options.record_partition_graphs)
        graph_write_def(local, metadata, METADATA_PARTITION_GRAPHS);
    for (size_t i = 0; i < execution->compiled->part_count; i++)
        wire_write_all(metadata, &execution->metadata[i]);
}
