#include "exec/run.h"

#include <assert.h>
#include <stdalign.h>

#include "base/clock.h"
#include "base/denormals.h"
#include "base/memory.h"
#include "base/timeline.h"
#include "exec/parking.h"
#include "exec/run_state.h"
#include "resource/variable.h"
#include "storage/storage.h"
#include "tensor/scattered.h"

/* A kernel that took longer than these last time goes to the pool, and to a slow thread. */
#define HEAVY_COST (150 * MICROSECOND)
#define HUGE_COST (50 * MILLISECOND)

/* After this much work a thread passes what is ready to the pool, so that no loop can hog it. */
#define SERVING_TURN (2 * MILLISECOND)
#define POOL_TURN (50 * MILLISECOND)
#define CHEAP_COST 200

#define ASSIGNMENT_PATIENCE SECOND

struct waiting_call {
    struct kernel_call call;
    struct blocked_kernel blocked;
    struct status *status;
    int64_t started;  /* if traced */
    int64_t profiled; /* likewise, on the timeline */
    alignas(max_align_t) char room[KERNEL_WAITING_ROOM];
};

/* The activations, of any run, that this thread is to execute. Callbacks only add to it while it is
 * being worked through, so the stack stays flat however steps and calls wake one another. */
static _Thread_local struct {
    struct list ready, when_idle;
    bool working;
} here;

struct status kernel_pending = STATUS_CONSTANT(STATUS_INTERNAL, "a kernel waited unannounced");

static void finish_run(struct run *run)
{
    struct run_request request = run->request;
    struct status *status =
        run->failed ? object_ref(cancellation_reason(request.scope->cancellation)) : NULL;

    dataflow_done(&run->flow);
    if (run->names)
        catalog_done(run->names);
    mem_free(run->names);
    object_unref(run->kept);
    pthread_mutex_destroy(&run->lock);
    mem_free(run);
    object_unref(request.plan);
    request.done(request.context, status);
}

/* Consumes `status`. The first failure in a scope is the one that everything in it reports. */
static void fail(struct run *run, struct status *status)
{
    cancellation_cancel(run->request.scope->cancellation, status);
    object_unref(status);
    run->failed = true;
}

static struct status *check_outputs(const struct activation *activation)
{
    const struct ports *declared = &activation->node->node->outputs;
    bool may_be_dead = activation->node->role == NODE_SWITCH || activation->node->role == NODE_RECV;

    for (size_t i = 0; i < declared->count && !activation->is_dead; i++) {
        const struct tensor *output = activation_outputs(activation)[i];
        enum dtype dtype = declared->is_reference[i] ? DT_REFERENCE : declared->types[i];

        if (!output && !may_be_dead)
            return status_new(STATUS_INTERNAL, "output %zu has no value", i);
        if (output && output->dtype != dtype)
            return invalid_argument("output %zu is %s, but the graph declares %s", i,
                                    dtype_name(output->dtype), dtype_name(dtype));
    }
    return NULL;
}

static void send_to_pool(struct activation *activation, enum pace pace);

/* A thread that is running no kernels may have been busy with anything, so it is not kept. */
static void wake(void *parked)
{
    struct activation *activation = parked;

    if (here.working)
        list_append(&here.ready, &activation->job.link);
    else
        send_to_pool(activation, activation->pace);
}

/* After KERNEL_AGAIN. Unless it fails, another thread may have the activation by the time it
 * returns. */
static struct status *postpone(struct activation *activation)
{
    const struct run_request *request = &run_of(activation)->request;
    struct parking_request parking = {.obstacle = obstacle_take(),
                                      .scope = request->scope,
                                      .stalls = request->plan->device->stalls,
                                      .name = activation->node->node->name,
                                      .has_waited = activation->has_waited,
                                      .wake = wake,
                                      .context = activation};

    tensors_release(activation_outputs(activation), activation->node->output_count);
    activation->pace = MAX(activation->pace, parking.obstacle.pace);
    activation->has_waited |= parking.obstacle.kind == OBSTACLE_LATCH;
    if (parking.obstacle.kind == OBSTACLE_LATCH || parking.obstacle.kind == OBSTACLE_MEMORY)
        return parking_begin(&parking, &activation->parking);
    wake(activation);
    return NULL;
}

/* Consumes `status`. */
static void complete(struct activation *activation, struct status *status)
{
    struct run *run = run_of(activation);

    if (status == KERNEL_AGAIN && !(status = postpone(activation)))
        return;
    if (activation->progress)
        object_unref(activation->progress);
    tensors_release(activation_inputs(activation), activation->node->input_count);
    if (status || (status = check_outputs(activation))) {
        bool is_cause = !cancellation_reason(run->request.scope->cancellation);
        fail(run, is_cause ? status_at_node(status, activation->node->node->name) : status);
    }

    pthread_mutex_lock(&run->lock);
    if (run->failed) {
        dataflow_abandon(activation);
    } else if ((status = dataflow_complete(activation, &here.ready))) {
        run->flow.outstanding++; /* cancelling calls back, so it is done unlocked */
        pthread_mutex_unlock(&run->lock);
        fail(run, status);
        pthread_mutex_lock(&run->lock);
        run->flow.outstanding--;
    }
    bool is_over = run->flow.outstanding == 0;
    pthread_mutex_unlock(&run->lock);

    if (is_over)
        finish_run(run);
}

static void begin_call(struct kernel_call *call, struct activation *activation)
{
    const struct plan_node *node = activation->node;
    const struct run_request *request = &run_of(activation)->request;
    const struct device *device = request->plan->device;

    /* One by one, since clearing `kept` would be much of a quick kernel's cost. */
    call->kernel = node->kernel;
    call->state = node->state;
    call->name = node->node->name;
    call->inputs = activation_inputs(activation);
    call->outputs = activation_outputs(activation);
    call->input_count = node->input_count;
    call->output_count = node->output_count;
    call->output_types = node->node->outputs.types;
    call->cancellation = request->scope->cancellation;
    call->resources = device->resources;
    call->storage = device->storage;
    call->pool = device->pool;
    call->activation = activation;
    call->kept_count = 0;
    call->more_kept = NULL;
}

static int64_t trace_start(const struct activation *activation)
{
    return run_of(activation)->request.scope->trace ? clock_wall() : 0;
}

static void end_call(struct kernel_call *call, int64_t started)
{
    const struct run_request *request = &run_of(call->activation)->request;

    if (started)
        trace_record(request->scope->trace, &request->plan->graph, call->activation->node->node,
                     call->outputs, started, clock_wall());
    for (size_t i = 0; i < call->kept_count; i++)
        object_unref(call->kept[i]);
    object_unref(call->more_kept);
}

static struct status *call_with_files(struct kernel_call *call)
{
    const struct cancellation *heeded = storage_heed(call->cancellation);
    struct status *status = call->kernel->run(call);

    storage_heed(heeded);
    return status;
}

/* Returns how long it took. */
static int64_t call_kernel(struct activation *activation)
{
    struct plan_node *node = (struct plan_node *)activation->node;
    int64_t traced = trace_start(activation), cost = CHEAP_COST;
    bool is_timed = !(node->kernel->flags & KERNEL_CHEAP);
    struct kernel_call call;

    begin_call(&call, activation);
    int64_t start = is_timed || timeline_is_on() ? clock_now() : 0;
    struct status *status =
        node->kernel->flags & KERNEL_BLOCKS ? call_with_files(&call) : node->kernel->run(&call);
    if (is_timed) {
        cost = clock_now() - start;
        if (status != KERNEL_AGAIN)
            atomic_store_explicit(&node->cost, cost, memory_order_relaxed);
    }
    if (start && timeline_is_on())
        timeline_record(TIMELINE_KERNEL, call.name, node->node->op, start);
    assert(status != KERNEL_PENDING);
    end_call(&call, status == KERNEL_AGAIN ? 0 : traced);
    complete(activation, status);
    return cost;
}

/* Receives and calls, which are cheap, show among the waits in their own way. */
static bool counts_as_blocked(const struct activation *activation)
{
    return !(activation->node->kernel->flags & KERNEL_CHEAP);
}

static void end_waiting_call(struct activation *activation)
{
    struct waiting_call *waiting = activation->waiting;
    struct status *status = waiting->status;

    if (counts_as_blocked(activation))
        step_forget_blocked(run_of(activation)->request.scope->step, &waiting->blocked);
    if (waiting->profiled)
        timeline_record(TIMELINE_WAIT, waiting->call.name, activation->node->node->op,
                        waiting->profiled);
    end_call(&waiting->call, status == KERNEL_AGAIN ? 0 : waiting->started);
    mem_free(waiting);
    activation->waiting = NULL;
    complete(activation, status);
}

static void call_waiting_kernel(struct activation *activation)
{
    struct waiting_call *waiting = mem_alloc(sizeof *waiting);

    if (!waiting) {
        complete(activation, status_no_memory());
        return;
    }
    begin_call(&waiting->call, activation);
    waiting->started = trace_start(activation);
    waiting->profiled = timeline_is_on() ? clock_now() : 0;
    activation->waiting = waiting;
    if (counts_as_blocked(activation))
        step_note_blocked(run_of(activation)->request.scope->step, &waiting->blocked,
                          waiting->call.name, clock_now());

    struct status *status = activation->node->kernel->run(&waiting->call);
    if (status != KERNEL_PENDING) {
        waiting->status = status;
        end_waiting_call(activation);
    }
}

static bool takes_deferred(const struct activation *activation, const struct tensor *input)
{
    const struct run_request *request = &run_of(activation)->request;
    const struct kernel *kernel = activation->node->kernel;

    if (kernel && tensor_is_scattered(input))
        return kernel->flags & (KERNEL_STREAMS | KERNEL_FORWARDS);
    if (kernel)
        return kernel->flags & KERNEL_TAKES_DEFERRED;
    return request->caller || request->takes_deferred;
}

static bool has_assignment(const struct activation *activation, size_t input)
{
    const struct plan_node *source =
        &run_of(activation)->request.plan->nodes[activation->node->node->sources[input].node];

    for (size_t i = 0; i < source->edge_count; i++)
        if (source->edges[i].input == 0 &&
            string_equal(source->edges[i].target->node->op, "Assign"))
            return true;
    return false;
}

/* Consumes `status`, a failure to read a variable. TensorFlow's own initialisers, such as a moving
 * average's, read a variable beside the Assign that initialises it, and count on coming second. */
static struct status *let_assignment_pass(struct activation *activation, size_t input,
                                          struct status *status)
{
    struct run *run = run_of(activation);

    if (status_code(status) != STATUS_FAILED_PRECONDITION ||
        kernel_time_stalled() > ASSIGNMENT_PATIENCE || !has_assignment(activation, input))
        return status;
    pthread_mutex_lock(&run->lock);
    bool is_alone = run->flow.outstanding == 1;
    pthread_mutex_unlock(&run->lock);
    if (is_alone && kernel_time_stalled() > 0)
        return status;
    object_unref(status);
    return kernel_wait_for_memory(); /* which is to try again shortly */
}

/* A reference is read, and a deferred tensor resolved, only now, when its consumer runs. */
static struct status *read_inputs(struct activation *activation)
{
    struct tensor **inputs = activation_inputs(activation), *value;

    for (size_t i = 0; i < activation->node->input_count; i++) {
        if (!inputs[i])
            continue;
        if (inputs[i]->dtype == DT_REFERENCE && !activation->node->node->inputs.is_reference[i]) {
            TRY(let_assignment_pass(activation, i,
                                    variable_read(tensor_box(inputs[i], 0), &value)));
            object_unref(inputs[i]);
            inputs[i] = value;
        } else if (tensor_is_deferred(inputs[i]) && !takes_deferred(activation, inputs[i])) {
            TRY(kernel_resolve(&inputs[i]));
        }
    }
    return NULL;
}

static void move(struct tensor **to, struct tensor **from)
{
    *to = *from;
    *from = NULL;
}

static void pass_port(struct activation *activation)
{
    const struct run_request *request = &run_of(activation)->request;
    uint32_t position = activation->node->position;

    if (activation->node->role == NODE_RESULT) {
        move(&request->results[position], activation_inputs(activation));
    } else {
        move(activation_outputs(activation), &request->arguments[position]);
        activation->is_dead = !activation_outputs(activation)[0];
    }
}

/* Deadness has to reach other tasks too, so sends and receives run even when dead. */
static bool is_skipped(const struct activation *activation)
{
    return activation->is_dead && !activation->node->takes_dead &&
           activation->node->role != NODE_SEND && activation->node->role != NODE_RECV;
}

/* Returns about how long it took. */
static int64_t attempt(struct activation *activation)
{
    const struct kernel *kernel = activation->node->kernel;

    if (activation->waiting) {
        end_waiting_call(activation);
        return CHEAP_COST;
    }
    if (activation->is_dead && !activation->node->takes_dead)
        tensors_release(activation_inputs(activation), activation->node->input_count);

    struct status *status =
        object_ref(cancellation_reason(run_of(activation)->request.scope->cancellation));
    if (status || is_skipped(activation) || (status = read_inputs(activation))) {
        complete(activation, status);
    } else if (!kernel) {
        pass_port(activation);
        complete(activation, NULL);
    } else if (kernel->flags & KERNEL_WAITS) {
        call_waiting_kernel(activation);
    } else {
        return call_kernel(activation);
    }
    return CHEAP_COST;
}

static int64_t execute(struct activation *activation)
{
    struct parking *parking = activation->parking;

    activation->parking = NULL;
    obstacle_reset(activation->has_waited, parking ? parking_leave(parking) : 0);
    int64_t cost = attempt(activation);
    if (parking)
        parking_end(parking);
    return cost;
}

static enum pace guess_pace(const struct activation *activation)
{
    const struct plan_node *node = activation->node;
    size_t bytes = 0;

    if (!node->kernel || (node->kernel->flags & KERNEL_CHEAP) || activation->waiting ||
        activation->is_dead)
        return PACE_SERVING;

    int64_t cost = node->kernel->flags & KERNEL_WAITS
                       ? 0
                       : atomic_load_explicit(&node->cost, memory_order_relaxed);
    for (size_t i = 0; i < node->input_count; i++)
        bytes +=
            activation_inputs(activation)[i] ? tensor_bytes(activation_inputs(activation)[i]) : 0;
    if ((node->kernel->flags & KERNEL_BLOCKS) ||
        (cost == COST_UNKNOWN ? bytes > HUGE_BYTES : cost > HUGE_COST))
        return PACE_SLOW;
    return cost > HEAVY_COST || bytes > HEAVY_BYTES ? PACE_COMPUTE : PACE_SERVING;
}

static enum pace pace_of(const struct activation *activation)
{
    enum pace guessed = guess_pace(activation);

    return MAX(guessed, (enum pace)activation->pace);
}

static struct list *ready_here(void)
{
    if (!here.ready.next) {
        list_init(&here.ready);
        list_init(&here.when_idle);
        flush_denormals();
    }
    return &here.ready;
}

static void work(void);

static void resume(struct job *job)
{
    list_append(ready_here(), &job->link);
    work();
}

static void send_to_pool(struct activation *activation, enum pace pace)
{
    const struct device *device = run_of(activation)->request.plan->device;

    activation->job.run = resume;
    pool_submit(pace == PACE_SLOW ? device->slow_pool : device->pool, &activation->job);
}

/* The next activation, once the jobs that waited for there to be none have run. */
static struct activation *next_activation(void)
{
    struct job *job;

    while (list_is_empty(&here.ready) && (job = LIST_FIRST(&here.when_idle, struct job, link))) {
        list_remove(&job->link);
        job->run(job);
    }
    return LIST_FIRST(&here.ready, struct activation, job.link);
}

/* Light activations go first. A pool thread keeps one activation of its own pace and shares out the
 * rest. */
static void work(void)
{
    enum pace own = thread_pace();
    int64_t turn = own == PACE_SERVING ? SERVING_TURN : POOL_TURN;
    struct activation *heavy = NULL, *activation;

    if (here.working)
        return;
    here.working = true;
    while ((activation = next_activation()) || heavy) {
        if (!activation) {
            activation = heavy;
            heavy = NULL;
            int64_t cost = execute(activation);
            turn -= MIN(cost, POOL_TURN / 2);
            continue;
        }
        list_remove(&activation->job.link);

        enum pace pace = pace_of(activation);
        if (turn > 0 && pace == PACE_SERVING)
            turn -= execute(activation);
        else if (turn > 0 && pace == own && !heavy)
            heavy = activation;
        else
            send_to_pool(activation, pace);
    }
    here.working = false;
}

void run_when_idle(struct job *job)
{
    ready_here();
    list_append(&here.when_idle, &job->link);
    work();
}

bool run_hold(void)
{
    bool was_held = here.working;

    ready_here();
    here.working = true;
    return was_held;
}

void run_release(bool was_held)
{
    here.working = was_held;
    work();
}

void *kernel_waiting_room(struct kernel_call *call)
{
    return call->activation->waiting->room;
}

void kernel_finish(struct kernel_call *call, struct status *status)
{
    call->activation->waiting->status = status;
    resume(&call->activation->job);
}

void run_start(const struct run_request *request)
{
    struct run *caller = request->caller ? run_of(request->caller->activation) : NULL;
    struct run *run = mem_zalloc(1, sizeof *run);

    if (!run) {
        cancellation_cancel(request->scope->cancellation, status_no_memory());
        request->done(request->context, status_no_memory());
        return;
    }
    run->request = *request;
    object_ref(request->plan);
    run->outermost = caller ? caller->outermost : run;
    run->depth = caller ? caller->depth + 1 : 0;
    pthread_mutex_init(&run->lock, NULL);

    struct status *status =
        run->depth > RUN_MAX_DEPTH
            ? invalid_argument("function calls are nested more than %d deep", RUN_MAX_DEPTH)
            : dataflow_start(&run->flow, request->plan, ready_here());
    if (status)
        fail(run, status);
    if (run->flow.outstanding)
        work();
    else
        finish_run(run);
}
