#include "transport/borrowing.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/catalog.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "graph/names.h"
#include "proto/worker.pb-c.h"
#include "transport/loan.h"

#define LOANS_MAX 4096
#define GREETING_TIMEOUT (5 * SECOND)
#define CHORE_TIMEOUT SECOND

/* An op that crashes whoever runs it must not take the whole cluster with it. */
#define RUNS_LOST_MAX 3

struct lenders {
    struct peers *peers;
    struct buffer filters; /* each followed by NUL */
    struct catalog loans;  /* by address, op and attributes */
    struct catalog logged; /* by op */
    atomic_uint_fast64_t run_count;
    atomic_bool is_stopped;
};

struct status *lenders_check_filter(const char *filter)
{
    struct device_name name;

    if (filter[0] != '/' || !device_name_parse(span_of(filter), &name))
        return invalid_argument("\"%s\" names no tasks; write \"/job:worker\" or "
                                "\"/job:worker/task:0\"",
                                filter);
    return NULL;
}

struct status *lenders_new(struct peers *peers, const char *const *filters, size_t count,
                           struct lenders **lenders)
{
    struct lenders *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->peers = peers;
    catalog_init(&new->loans, LOANS_MAX);
    catalog_init(&new->logged, CATALOG_UNBOUNDED);
    for (size_t i = 0; i < count; i++)
        buffer_append(&new->filters, filters[i], strlen(filters[i]) + 1);

    struct status *status = buffer_status(&new->filters);
    if (status)
        lenders_free(new);
    else
        *lenders = new;
    return status;
}

void lenders_stop(struct lenders *lenders)
{
    catalog_close(&lenders->loans);
    lenders->is_stopped = true;
}

void lenders_free(struct lenders *lenders)
{
    if (!lenders)
        return;
    catalog_done(&lenders->loans);
    catalog_done(&lenders->logged);
    buffer_done(&lenders->filters);
    mem_free(lenders);
}

static bool may_lend(const struct lenders *lenders, const struct cluster_task *task,
                     const char *own)
{
    char device[512];

    snprintf(device, sizeof device, TASK_FORMAT "/device:CPU:0", task->job, task->index);
    if (device_name_fits(span_of(own), span_of(device)))
        return false;
    for (struct span rest = buffer_span(&lenders->filters); rest.size;)
        if (device_name_fits(span_take_until(&rest, '\0'), span_of(device)))
            return true;
    return false;
}

bool lenders_exist(const struct lenders *lenders, const struct cluster_spec *cluster,
                   const char *own)
{
    for (size_t i = 0; i < cluster->count; i++)
        if (may_lend(lenders, &cluster->tasks[i], own))
            return true;
    return false;
}

uint64_t lenders_run_count(const struct lenders *lenders)
{
    return lenders->run_count;
}

/* Loans */

static void send_chore(const struct loan *loan, const char *path, const void *request)
{
    struct wire_writer message = {0};

    if (loan->lenders->is_stopped)
        return;
    message_encode(&message, request);
    peers_send(loan->lenders->peers, &loan->task,
               &(struct rpc_request){path, .timeout = CHORE_TIMEOUT, .done = rpc_ignore_reply},
               &message);
}

static void loan_destroy(void *self)
{
    struct loan *loan = self;
    Tensorflow__DeleteWorkerSessionRequest request =
        TENSORFLOW__DELETE_WORKER_SESSION_REQUEST__INIT;

    request.session_handle = (char *)loan->session;
    if (loan->device)
        send_chore(loan, WORKER_METHOD("DeleteWorkerSession"), &request);
    object_unref(loan->arena);
    mem_free(loan);
}

static struct status *begin_loan(struct borrowing *self, const struct cluster_task *task)
{
    struct loan *loan = self->loan = mem_zalloc(1, sizeof *loan);

    if (!loan)
        return status_no_memory();
    object_init(&loan->object, loan_destroy);
    loan->lenders = self->lenders;
    TRY(arena_new(&loan->arena));
    loan->task = (struct cluster_task){arena_string(loan->arena, span_of(task->job)), task->index,
                                       arena_string(loan->arena, span_of(task->address))};
    loan->session = arena_printf(loan->arena, "borrowed_%016" PRIx64, random_id());
    return loan->task.job && loan->task.address && loan->session ? NULL
                                                                 : arena_failure(loan->arena);
}

static const struct cluster_task *lender_of(const struct borrowing *self)
{
    return &self->cluster->tasks[self->place];
}

enum loan_action {
    FIND_LOAN,
    KEEP_LOAN,
    FORGET_LOAN
};

/* One that cannot be kept or found is only made again. */
static void in_catalog(struct borrowing *self, enum loan_action action)
{
    const struct node *node = self->borrowed->node;
    struct catalog *loans = &self->lenders->loans;
    struct wire_writer writer = {0};

    wire_write_bytes_field(&writer, 1, span_of(lender_of(self)->address));
    wire_write_bytes_field(&writer, 2, span_of(node->op));
    attrs_fingerprint(node->attrs, node->signature, &writer);

    struct span key = buffer_span(&writer.own);
    if (writer.own.failure)
        key.size = 0;
    else if (action == KEEP_LOAN)
        object_unref(catalog_put(loans, key, self->loan));
    if (action == FIND_LOAN)
        self->loan = catalog_get(loans, key);
    if (action == FORGET_LOAN)
        catalog_remove(loans, key);
    wire_writer_done(&writer);
}

/* Borrowing: each function below is the continuation of the one that follows it. */

static void try_lender(struct borrowing *self);

static void finish(struct borrowing *self, struct status *status)
{
    object_unref(self->loan);
    object_unref(self->last_refusal);
    self->done(self, status);
}

/* Consumes `refusal`. A loan from before may be one that a restarted task has forgotten. */
static void move_on(struct borrowing *self, struct status *refusal)
{
    struct status *cancelled = cancellation_reason(self->cancellation);

    object_unref(self->last_refusal);
    self->last_refusal = refusal;
    if (cancelled || refusal->code == STATUS_RESOURCE_EXHAUSTED) {
        finish(self, object_ref(cancelled ? cancelled : refusal));
        return;
    }
    in_catalog(self, FORGET_LOAN);
    object_unref(self->loan);
    self->loan = NULL;
    if (self->is_fresh || refusal->code != STATUS_ABORTED) {
        self->place = (self->place + 1) % self->cluster->count;
        self->tried++;
    }
    try_lender(self);
}

static void ask(struct borrowing *self, struct rpc_request request, struct wire_writer *message)
{
    request.cancellation = self->cancellation;
    request.context = self;
    peers_send(self->lenders->peers, lender_of(self), &request, message);
}

static void note_success(struct borrowing *self)
{
    static const struct object mark;
    const char *op = self->borrowed->node->op;

    self->lenders->run_count++;
    self->borrowed->lender = 1 + self->place;
    if (!self->is_fresh || catalog_get(&self->lenders->logged, span_of(op)))
        return;
    object_unref(catalog_add(&self->lenders->logged, span_of(op), &mark));
    log_info("borrowing %s from " TASK_FORMAT, op, lender_of(self)->job, lender_of(self)->index);
}

static void ran(void *context, struct status *status, struct wire_reader reply)
{
    Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;
    struct borrowing *self = context;
    bool is_lost = status;

    request.step_id = self->step_id;
    send_chore(self->loan, WORKER_METHOD("CleanupGraph"), &request);
    if (!status) {
        self->borrowed->reply_size = reply.left;
        status = loan_read_run(reply, self->outputs, self->borrowed->node->outputs.count);
    }
    if (is_lost || status_code(status) == STATUS_ABORTED ||
        status_code(status) == STATUS_UNAVAILABLE) {
        self->runs_lost += status->code != STATUS_ABORTED && self->is_fresh;
        tensors_release(self->outputs, self->borrowed->node->outputs.count);
        move_on(self, status);
        return;
    }
    note_success(self);
    finish(self, status);
}

static void run(struct borrowing *self)
{
    struct wire_writer message = {0};
    struct status *status;

    self->step_id = (int64_t)random_id();
    loan_write_run(self->loan, self->step_id, self->borrowed->node, self->inputs, &message);
    if ((status = wire_writer_status(&message))) {
        wire_writer_done(&message);
        finish(self, status);
        return;
    }
    ask(self,
        (struct rpc_request){WORKER_METHOD("RunGraph"), .expected_size = self->borrowed->reply_size,
                             .done = ran},
        &message);
}

static void registered(void *context, struct status *status, struct wire_reader reply)
{
    struct borrowing *self = context;

    if (status_code(status) == STATUS_INVALID_ARGUMENT ||
        status_code(status) == STATUS_UNIMPLEMENTED) {
        finish(self, status); /* its attributes are wrong, and anyone would say so */
    } else if (status || (status = loan_read_graph(self->loan, reply))) {
        move_on(self, status);
    } else {
        in_catalog(self, KEEP_LOAN);
        run(self);
    }
}

static void has_session(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    struct borrowing *self = context;
    struct wire_writer message = {0};

    if (status) {
        move_on(self, status);
        return;
    }
    loan_write_graph(self->loan, self->borrowed->node, &message);
    ask(self, (struct rpc_request){WORKER_METHOD("RegisterGraph"), .done = registered}, &message);
}

static void greeted(void *context, struct status *status, struct wire_reader reply)
{
    struct borrowing *self = context;
    struct wire_writer message = {0};

    if (status || (status = loan_read_status(self->loan, reply))) {
        move_on(self, status);
        return;
    }
    loan_write_session(self->loan, &message);
    ask(self, (struct rpc_request){WORKER_METHOD("CreateWorkerSession"), .done = has_session},
        &message);
}

/* An address that cannot be dialled fails before peers_send returns. The pool keeps a cluster full
 * of those from making the stack deep. */
static void greet(struct job *job)
{
    struct borrowing *self = CONTAINER_OF(job, struct borrowing, greeting);

    ask(self,
        (struct rpc_request){WORKER_METHOD("GetStatus"), .timeout = GREETING_TIMEOUT,
                             .done = greeted},
        &(struct wire_writer){0});
}

static void try_lender(struct borrowing *self)
{
    size_t count = self->cluster->count;
    struct status *status;

    for (; self->tried < count && !may_lend(self->lenders, lender_of(self), self->own_task);
         self->tried++)
        self->place = (self->place + 1) % count;
    if (self->tried >= count || self->runs_lost >= RUNS_LOST_MAX) {
        finish(self,
               not_found("tensorworkerd on %s cannot run %s, and no task that ops.borrow_from "
                         "allows would run it: %s",
                         self->own_task, self->borrowed->node->op,
                         self->last_refusal ? self->last_refusal->message : "there is none"));
        return;
    }
    in_catalog(self, FIND_LOAN);
    self->is_fresh = !self->loan;
    if (self->loan)
        run(self);
    else if ((status = begin_loan(self, lender_of(self))))
        finish(self, status);
    else
        pool_submit(self->pool, &self->greeting);
}

void borrow(struct borrowing *borrowing)
{
    size_t last = borrowing->borrowed->lender;

    /* Nodes start at different tasks, so that none of them does all the work. */
    borrowing->place = (last ? last - 1 : random_id()) % MAX(borrowing->cluster->count, 1);
    borrowing->greeting.run = greet;
    try_lender(borrowing);
}
