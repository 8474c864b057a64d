/* The ops that put entries into a queue and take them out.
 *
 * A batch may be larger than the room in the queue, so it moves in parts. Cancelling it undoes
 * them, except for entries that some dequeue has already returned. */
#include <inttypes.h>

#include "kernels/containers/pieces.h"
#include "kernels/queues/queue.h"
#include "kernels/registry.h"

enum amount {
    ONE,
    MANY,
    UP_TO, /* fewer will do once the queue is closed */
};

struct transfer {
    struct waiter waiter;
    struct list entries; /* yet to be added, or taken for good */
    int64_t count;       /* yet to be added, or wanted in all */
    uint64_t origin;
};

static enum amount amount_of(const struct kernel_call *call)
{
    return *(const enum amount *)call->kernel->detail;
}

static struct queue *queue_of(const struct waiter *waiter)
{
    return (struct queue *)waiter->waitable;
}

static void transfer_done(struct waiter *waiter)
{
    struct transfer *transfer = (struct transfer *)waiter;

    if (transfer->entries.next) /* else it was never set up */
        entries_free(&transfer->entries);
}

static struct status *transfer_new(struct kernel_call *call, const struct wait_rules *rules,
                                   struct transfer **transfer)
{
    TRY(waiter_new(call, &queue_type, NULL, rules, transfer));
    list_init(&(*transfer)->entries);
    (*transfer)->count = 1;
    return NULL;
}

static struct status *prepare_transfer(struct kernel_setup *setup)
{
    if (kernel_attr_int(setup, "timeout_ms") != -1)
        return invalid_argument("timeout_ms is not supported; give the step a timeout instead");
    return NULL;
}

static struct status *check_component_count(const struct queue_layout *layout, size_t count)
{
    if (count != layout->component_count)
        return invalid_argument("queue '%s' has %zu components, not %zu", layout->name,
                                layout->component_count, count);
    return NULL;
}

static struct status *check_component_type(const struct queue_layout *layout, size_t index,
                                           enum dtype dtype)
{
    if (dtype != layout->components[index].dtype)
        return invalid_argument("component %zu of queue '%s' is %s, not %s", index, layout->name,
                                dtype_name(layout->components[index].dtype), dtype_name(dtype));
    return NULL;
}

/* Enqueueing */

static struct status *check_open(const struct queue *queue)
{
    if (queue->is_closed)
        return status_new(STATUS_CANCELLED, "Queue '%s' is closed.", queue->layout->name);
    return NULL;
}

static struct status *add_entries(struct transfer *transfer, int64_t count)
{
    struct queue *queue = queue_of(&transfer->waiter);

    TRY(queue_add(queue, &transfer->entries, count));
    transfer->count -= count;
    return NULL;
}

static void withdraw_enqueue(struct waiter *waiter)
{
    struct transfer *transfer = (struct transfer *)waiter;

    if (transfer->origin)
        queue_recall(queue_of(waiter), transfer->origin, &transfer->entries);
}

static struct status *advance_enqueue(struct waiter *waiter, bool *progress)
{
    struct transfer *transfer = (struct transfer *)waiter;
    struct queue *queue = queue_of(waiter);
    int64_t room = queue->layout->capacity - queue->size;

    TRY(check_open(queue));
    if (room >= transfer->count)
        return NULL;
    if (room <= 0)
        return KERNEL_PENDING;
    if (!transfer->origin) {
        transfer->origin = ++queue->last_origin;
        LIST_EACH (entry, &transfer->entries, struct entry, link)
            entry->origin = transfer->origin;
    }
    TRY(add_entries(transfer, room));
    *progress = true;
    return KERNEL_PENDING;
}

static struct status *complete_enqueue(struct waiter *waiter)
{
    struct transfer *transfer = (struct transfer *)waiter;

    return add_entries(transfer, transfer->count);
}

/* It shows the shapes as the client gives them: with the batch's length, if there is one. */
static struct status *shape_mismatch(const struct kernel_call *call, size_t component,
                                     const struct shape *declared)
{
    const struct shape *given = &call->inputs[1 + component]->shape;
    struct shape expected = *given;

    expected.rank = amount_of(call) == MANY;
    TRY(shape_append_range(&expected, declared, 0, declared->rank));
    return invalid_argument("Shape mismatch in tuple component %zu. Expected %s, got %s", component,
                            PARTIAL_SHAPE_STRING(&expected), SHAPE_STRING(given));
}

static struct status *check_components(const struct kernel_call *call,
                                       const struct queue_layout *layout)
{
    struct tensor *const *given = call->inputs + 1;

    TRY(check_component_count(layout, call->input_count - 1));
    for (size_t i = 0; i < layout->component_count; i++) {
        struct shape shape = given[i]->shape;

        TRY(check_component_type(layout, i, given[i]->dtype));
        if (amount_of(call) == MANY) {
            TRY(shape_of_row(&given[i]->shape, &shape));
            if (given[i]->shape.dims[0] != given[0]->shape.dims[0])
                return invalid_argument("components 0 and %zu differ in their first dimension", i);
        }
        if (!shape_is_compatible(&layout->components[i].shape, &shape))
            return shape_mismatch(call, i, &layout->components[i].shape);
    }
    return NULL;
}

static struct status *make_entry(struct transfer *transfer, int64_t row)
{
    const struct kernel_call *call = transfer->waiter.call;
    struct entry *entry;

    TRY(entry_new(call->input_count - 1, &entry));
    list_append(&transfer->entries, &entry->link);
    for (size_t i = 0; i < entry->count; i++) {
        const struct tensor *given = call->inputs[i + 1];

        TRY(amount_of(call) == ONE ? tensor_take(given, &entry->tensors[i])
                                   : tensor_copy_row(given, row, &entry->tensors[i]));
    }
    return NULL;
}

static struct status *enqueue(struct kernel_call *call)
{
    static const struct wait_rules rules = {LINE_GIVERS,      sizeof(struct transfer),
                                            advance_enqueue,  complete_enqueue,
                                            withdraw_enqueue, transfer_done};
    struct transfer *transfer;

    TRY(transfer_new(call, &rules, &transfer));
    TRY(check_components(call, queue_of(&transfer->waiter)->layout));
    if (amount_of(call) == MANY) {
        transfer->count = call->inputs[1]->shape.dims[0];
        TRY(check_room_for_tensors(transfer->count));
    }
    for (int64_t row = 0; row < transfer->count; row++)
        TRY(make_entry(transfer, row));
    return transfer->count ? waiter_wait(&transfer->waiter) : NULL;
}

/* Dequeueing */

static void withdraw_dequeue(struct waiter *waiter)
{
    if (waiter->waitable->lines[LINE_TAKERS].next == &waiter->link)
        queue_unclaim(queue_of(waiter));
}

static struct status *advance_dequeue(struct waiter *waiter, bool *progress)
{
    struct transfer *transfer = (struct transfer *)waiter;
    struct queue *queue = queue_of(waiter);

    if (queue->is_closed && queue->claimed_count + queue->size < transfer->count) {
        queue_unclaim(queue);
        if (amount_of(waiter->call) != UP_TO || !queue->size)
            return status_new(
                STATUS_OUT_OF_RANGE,
                "Queue '%s' is closed and has insufficient elements (requested %" PRId64
                ", current size %" PRId64 ")",
                queue->layout->name, transfer->count, queue->size);
        transfer->count = queue->size;
    }

    int64_t missing = transfer->count - queue->claimed_count;
    int64_t available = queue->size - (queue->is_closed ? 0 : queue->layout->min_after_dequeue);
    /* A batch from a priority queue must be in order, so it cannot be gathered in parts. */
    if (available > 0 && (available >= missing || queue->layout->kind != QUEUE_PRIORITY)) {
        queue_claim(queue, MIN(available, missing));
        *progress = true;
    }
    return queue->claimed_count == transfer->count ? NULL : KERNEL_PENDING;
}

/* Copies `from` into the corner of a place of shape `room`, from dimension `axis` on. */
static void copy_padded(const struct tensor *from, int64_t source, struct tensor *to,
                        int64_t target, const struct shape *room, int axis)
{
    const struct shape *shape = &from->shape;

    if (axis + 1 >= shape->rank) {
        elements_copy(to->dtype, tensor_element(to, target), tensor_element(from, source),
                      shape_product(shape, axis, shape->rank));
        return;
    }

    int64_t from_step = shape_product(shape, axis + 1, shape->rank);
    int64_t to_step = shape_product(room, axis + 1, room->rank);
    for (int64_t i = 0; i < shape->dims[axis]; i++)
        copy_padded(from, source + i * from_step, to, target + i * to_step, room, axis + 1);
}

/* A dimension that was not declared is as large as in the largest entry. */
static struct status *output_batch(struct transfer *transfer, struct list *entries, size_t index)
{
    const struct shape *declared = &queue_of(&transfer->waiter)->layout->components[index].shape;
    struct shape room = *declared, shape = *SHAPE_OF(transfer->count);
    struct tensor *batch;
    int64_t row = 0;

    for (int axis = 0; axis < room.rank; axis++) {
        if (room.dims[axis] != SHAPE_UNKNOWN)
            continue;
        room.dims[axis] = 0;
        LIST_EACH (entry, entries, struct entry, link)
            room.dims[axis] = MAX(room.dims[axis], entry->tensors[index]->shape.dims[axis]);
    }
    TRY(shape_append_range(&shape, &room, 0, room.rank));
    TRY(kernel_output(transfer->waiter.call, index, &shape, &batch));
    if (!shape_is_known(declared))
        elements_zero(batch->dtype, batch->data, batch->count);

    int64_t row_size = shape_product(&shape, 1, shape.rank);
    LIST_EACH (entry, entries, struct entry, link) {
        const struct tensor *piece = entry->tensors[index];

        if (piece->count == row_size)
            elements_copy(batch->dtype, tensor_element(batch, row * row_size), piece->data,
                          row_size);
        else if (piece->count)
            copy_padded(piece, 0, batch, row * row_size, &room, 0);
        row++;
    }
    return NULL;
}

static struct status *output_entries(struct transfer *transfer, struct list *entries)
{
    struct kernel_call *call = transfer->waiter.call;

    for (size_t i = 0; i < call->output_count; i++) {
        if (amount_of(call) == ONE)
            kernel_forward(call, i, CONTAINER_OF(entries->next, struct entry, link)->tensors[i]);
        else
            TRY(output_batch(transfer, entries, i));
    }
    return NULL;
}

static struct status *complete_dequeue(struct waiter *waiter)
{
    struct transfer *transfer = (struct transfer *)waiter;
    struct queue *queue = queue_of(waiter);
    struct status *status = output_entries(transfer, &queue->claimed);

    if (status)
        queue_unclaim(queue);
    else
        queue_hand_over(queue, &transfer->entries);
    return status;
}

static struct status *check_batch(const struct kernel_call *call, const struct queue_layout *layout,
                                  int64_t *count)
{
    TRY(kernel_input_integer(call, 1, "n", count));
    if (*count < 0)
        return invalid_argument("cannot dequeue %" PRId64 " elements", *count);
    if (layout->components[layout->component_count - 1].shape.rank == SHAPE_UNKNOWN)
        return invalid_argument("DequeueMany and DequeueUpTo require the components to have "
                                "specified shapes, and queue '%s' has none",
                                layout->name);
    return NULL;
}

static struct status *dequeue(struct kernel_call *call)
{
    static const struct wait_rules rules = {LINE_TAKERS,      sizeof(struct transfer),
                                            advance_dequeue,  complete_dequeue,
                                            withdraw_dequeue, transfer_done};
    struct transfer *transfer;

    TRY(transfer_new(call, &rules, &transfer));

    const struct queue_layout *layout = queue_of(&transfer->waiter)->layout;
    TRY(check_component_count(layout, call->output_count));
    for (size_t i = 0; i < call->output_count; i++)
        TRY(check_component_type(layout, i, call->output_types[i]));
    if (amount_of(call) != ONE)
        TRY(check_batch(call, layout, &transfer->count));
    if (!transfer->count)
        return output_entries(transfer, &transfer->entries);
    return waiter_wait(&transfer->waiter);
}

/* Closing and asking */

static struct status *prepare_close(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "cancel_pending_enqueues");
    return NULL;
}

static struct status *advance_close(struct waiter *waiter, UNUSED bool *progress)
{
    return check_open(queue_of(waiter));
}

static struct status *complete_close(struct waiter *waiter)
{
    queue_of(waiter)->is_closed = true;
    return NULL;
}

/* Either waits its turn behind the pending enqueues, or goes first and so fails them. */
static struct status *close_queue(struct kernel_call *call)
{
    static const struct wait_rules rules = {LINE_GIVERS, sizeof(struct waiter), advance_close,
                                            complete_close};
    bool goes_first = *(const bool *)call->state;
    struct waiter *waiter;

    TRY(waiter_new(call, &queue_type, NULL, &rules, &waiter));
    if (!goes_first)
        return waiter_wait(waiter);
    waitable_lock(waiter->waitable);
    queue_of(waiter)->is_closed = true;
    waitable_unlock(waiter->waitable);
    return NULL;
}

/* The size or whether it is closed, as the output's dtype asks. */
static struct status *inspect(struct kernel_call *call)
{
    struct queue *queue;

    TRY(kernel_input_resource(call, 0, &queue_type, &queue));
    waitable_lock(&queue->waitable);
    int64_t size = queue->size;
    bool is_closed = queue->is_closed;
    waitable_unlock(&queue->waitable);
    if (call->output_types[0] == DT_BOOL)
        return kernel_output_bool(call, 0, is_closed);
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &size);
}

/* An op with the older handle, a reference to two strings, and its twin with a resource. */
/* clang-format off */
#define BOTH_VERSIONS(op, ...) {op, __VA_ARGS__}, {op "V2", __VA_ARGS__}
/* clang-format on */
#define TRANSFER(name) prepare_transfer, .detail = &(const enum amount){name}, .flags = KERNEL_WAITS

static const struct kernel kernels[] = {
    BOTH_VERSIONS("QueueEnqueue", enqueue, TRANSFER(ONE)),
    BOTH_VERSIONS("QueueEnqueueMany", enqueue, TRANSFER(MANY)),
    BOTH_VERSIONS("QueueDequeue", dequeue, TRANSFER(ONE)),
    BOTH_VERSIONS("QueueDequeueMany", dequeue, TRANSFER(MANY)),
    BOTH_VERSIONS("QueueDequeueUpTo", dequeue, TRANSFER(UP_TO)),
    BOTH_VERSIONS("QueueClose", close_queue, prepare_close, sizeof(bool), .flags = KERNEL_WAITS),
    BOTH_VERSIONS("QueueSize", inspect, .flags = KERNEL_CHEAP),
    BOTH_VERSIONS("QueueIsClosed", inspect, .flags = KERNEL_CHEAP),
};

const struct kernel_family queue_transfer_kernels =
    KERNEL_FAMILY("Queues, accumulators and mutexes", kernels);
