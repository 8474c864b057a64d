/* The answering side of Pull. Answers gather until the thread that produced them has run out of
 * quick work, and then leave together. */
#include "base/memory.h"
#include "exec/run.h"
#include "graph/names.h"
#include "proto/transfer.pb-c.h"
#include "transport/fusion/batch.h"
#include "worker/internal.h"

/* The call's state. Each wanted key, and a flush that is due, holds a reference to the call. */
struct outlet {
    struct object object;
    const struct task *task;
    struct rpc_call *call;
    struct job flush;
    uint64_t next_number; /* only for the handler */

    pthread_mutex_t lock; /* taken before the steps' and the call's */
    struct list wanted;
    struct wire_writer unsent;
    bool is_flush_due, has_all_keys, is_cancelled;
};

/* It lives in its message's arena, and holds a reference to that. */
struct want {
    struct receive receive;
    struct list link;
    struct outlet *outlet;
    struct arena *arena;
    int64_t step_id;
    uint64_t number;
};

static struct status cancelled = STATUS_CONSTANT(STATUS_CANCELLED, "Pull was cancelled");

/* With the lock held, which keeps a large message next to its announcement. */
static void send_answers(struct outlet *outlet)
{
    if (wire_writer_size(&outlet->unsent) || outlet->unsent.own.failure)
        rpc_write(outlet->call, &outlet->unsent);
}

static void flush(struct job *job)
{
    struct outlet *outlet = CONTAINER_OF(job, struct outlet, flush);
    struct rpc_call *call = outlet->call;

    pthread_mutex_lock(&outlet->lock);
    outlet->is_flush_due = false;
    send_answers(outlet);
    bool is_over = outlet->has_all_keys && list_is_empty(&outlet->wanted);
    pthread_mutex_unlock(&outlet->lock);
    if (is_over)
        rpc_finish(call, NULL, NULL);
    rpc_allow_cut(call);
    object_unref(call);
}

/* With the lock held, which it releases. A drain does not wait for tensors that have been taken
 * from their step, so the stream must stay open until they are written. */
static void flush_when_idle_and_unlock(struct outlet *outlet)
{
    bool was_due = outlet->is_flush_due;

    outlet->is_flush_due = true;
    if (!was_due)
        rpc_delay_cut(object_ref(outlet->call));
    pthread_mutex_unlock(&outlet->lock);
    if (!was_due)
        run_when_idle(&outlet->flush);
}

/* With the lock held. */
static void make_room(struct outlet *outlet, size_t size)
{
    bool is_large = size >= LARGE_ANSWER;

    if (is_large || wire_writer_size(&outlet->unsent) + size > BATCH_MAX) {
        batch_announce(&outlet->unsent, is_large ? size : BATCH_MAX);
        send_answers(outlet);
    }
}

/* Returns with the lock held. Only what is quick is encoded under it. */
static void lock_and_add(struct outlet *outlet, const struct answer *answer)
{
    size_t size = answer_plain_size(answer);
    struct wire_writer encoded = {0};

    if (size) {
        pthread_mutex_lock(&outlet->lock);
        make_room(outlet, size);
        batch_add_plain_answer(&outlet->unsent, answer, size);
        return;
    }
    answer_encode(&encoded, answer);
    size = wire_writer_size(&encoded);
    pthread_mutex_lock(&outlet->lock);
    make_room(outlet, size);
    batch_add_answer(&outlet->unsent, &encoded);
    if (size >= LARGE_ANSWER)
        send_answers(outlet);
}

static void want_free(struct want *want)
{
    struct rpc_call *call = want->outlet->call;

    object_unref(want->arena);
    object_unref(call);
}

static void answer(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct want *want = CONTAINER_OF(receive, struct want, receive);
    struct outlet *outlet = want->outlet;

    pulls_fusion_stats(outlet->task->pulls)->tensors += !status;
    lock_and_add(outlet, &(struct answer){want->number, status, tensor});
    list_remove(&want->link);
    flush_when_idle_and_unlock(outlet);
    object_unref(status);
    object_unref(tensor);
    want_free(want);
}

/* The step goes on, and the tensors that it has yet to send can be fetched by another call. */
static void withdraw(void *context)
{
    struct outlet *outlet = context;

    pthread_mutex_lock(&outlet->lock);
    outlet->is_cancelled = true;
    LIST_EACH (want, &outlet->wanted, struct want, link) {
        if (steps_withdraw(outlet->task->steps, want->step_id, &want->receive)) {
            list_remove(&want->link);
            want_free(want);
        }
    }
    pthread_mutex_unlock(&outlet->lock);
    rpc_finish(outlet->call, &cancelled, NULL);
}

static void outlet_destroy(void *self)
{
    struct outlet *outlet = self;

    wire_writer_done(&outlet->unsent);
    pthread_mutex_destroy(&outlet->lock);
    mem_free(outlet);
}

static struct status *open_outlet(const struct task *task, struct rpc_call *call)
{
    struct outlet *outlet = mem_alloc(sizeof *outlet);

    if (!outlet)
        return status_no_memory();
    *outlet = (struct outlet){.task = task, .call = call, .flush.run = flush};
    object_init(&outlet->object, outlet_destroy);
    pthread_mutex_init(&outlet->lock, NULL);
    list_init(&outlet->wanted);
    rpc_set_state(call, outlet);
    rpc_on_cancel(call, withdraw, outlet);
    pulls_fusion_stats(task->pulls)->calls++;
    return NULL;
}

/* `checked` is the last key that passed check_sender, or empty. */
static void ask_step(struct outlet *outlet, struct want *want, int64_t step_id, struct span key,
                     struct span *checked)
{
    struct status *status =
        rendezvous_key_is_sibling(key, *checked) ? NULL : check_sender(outlet->task, key);

    *want = (struct want){.receive = {.key = key, .done = answer},
                          .outlet = outlet,
                          .arena = object_ref(rpc_arena(outlet->call)),
                          .step_id = step_id,
                          .number = outlet->next_number++};
    object_ref(outlet->call);
    pthread_mutex_lock(&outlet->lock);
    list_append(&outlet->wanted, &want->link);
    pthread_mutex_unlock(&outlet->lock);
    if (status) {
        answer(&want->receive, status, NULL);
        return;
    }
    *checked = key;
    steps_receive(outlet->task->steps, step_id, &want->receive);
}

/* It runs on the same thread as `withdraw`, so the two never overlap. */
static struct status *add_keys(void *self, struct rpc_call *call)
{
    const Tensorworker__PullRequest *request = rpc_message(call);
    struct span checked = {0};
    struct want *wants;

    if (!rpc_state(call))
        TRY(open_outlet(task_of(self), call));

    struct outlet *outlet = rpc_state(call);
    if (outlet->is_cancelled)
        return &cancelled;
    ARENA_TRY(rpc_arena(call), wants, request->n_key);

    bool was_held = run_hold();
    rpc_delay_cut(call);
    for (size_t i = 0; i < request->n_key; i++)
        ask_step(outlet, &wants[i], request->step_id, span_of(request->key[i]), &checked);
    rpc_allow_cut(call);
    run_release(was_held);
    return NULL;
}

static void end_keys(UNUSED void *self, struct rpc_call *call)
{
    struct outlet *outlet = rpc_state(call);

    if (!outlet) {
        rpc_finish(call, NULL, NULL);
        return;
    }
    pthread_mutex_lock(&outlet->lock);
    outlet->has_all_keys = true;
    flush_when_idle_and_unlock(outlet);
}

static const struct rpc_method methods[] = {
    {"Pull", add_keys, &tensorworker__pull_request__descriptor, RPC_STREAM,
     .requests_ended = end_keys},
};

const struct rpc_service transfer_service = {"tensorworker.Transfer", methods, ARRAY_SIZE(methods)};
