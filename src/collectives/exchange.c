/* Carries a schedule out. Sends are offered in the step's rendezvous as views of the tensors, and
 * receives are all asked for at once and read from the reply straight into the output. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/message.h"
#include "collectives/chunks.h"
#include "collectives/internal.h"
#include "proto/collectives.pb-c.h"
#include "transport/pulls.h"

static bool is_send(const struct move *move)
{
    return move->kind == MOVE_SEND || move->kind == MOVE_FORWARD;
}

static void taken(struct offer *offer, struct status *status)
{
    struct transfer *transfer = CONTAINER_OF(offer, struct transfer, offer);

    transfer->is_on_offer = false;
    operation_leave(transfer->operation, status);
}

/* The operation waits until the buffer is taken, since a step's cleanup would drop it. */
static struct status *send_buffer(struct transfer *transfer)
{
    struct operation *operation = transfer->operation;
    const struct collective *collective = operation->collective;
    const struct move *move = transfer->move;
    struct tensor *view;

    TRY(tensor_view(move->kind == MOVE_SEND ? collective->input : collective->output,
                    SHAPE_OF(move->count), move->offset, &view));
    join_add(&operation->join, 1);
    transfer->is_on_offer = true;
    step_offer(operation->step, &transfer->offer, view);
    object_unref(view);

    /* A failure that came just before the offer found nothing to retract. */
    struct status *reason = cancellation_reason(&operation->cancellation);
    if (reason)
        step_retract(operation->step, &transfer->offer, reason);
    return NULL;
}

void exchange_retract(struct operation *operation, struct status *reason)
{
    for (size_t i = 0; i < operation->transfer_count; i++)
        if (operation->transfers[i].is_on_offer)
            step_retract(operation->step, &operation->transfers[i].offer, reason);
}

static size_t bytes_of(const struct transfer *transfer)
{
    return (size_t)transfer->move->count *
           dtype_size(transfer->operation->collective->output->dtype);
}

static void read_elements(const struct collective *collective, const struct move *move,
                          struct chunk_reader *reader)
{
    int64_t block = move->kind == MOVE_RECEIVE ? move->count : COLLECTIVE_BLOCK;

    for (int64_t done = 0; done < move->count; done += block) {
        int64_t offset = move->offset + done, count = MIN(block, move->count - done);

        chunk_read(reader, tensor_element(collective->output, offset),
                   (size_t)count * dtype_size(collective->output->dtype));
        if (move->kind != MOVE_RECEIVE)
            collective->merge(collective, offset, count, move->kind == MOVE_FINISH);
    }
}

static struct status *accept_buffer(struct transfer *transfer, struct wire_reader reply)
{
    struct operation *operation = transfer->operation;
    const struct transfer *end = operation->transfers + operation->transfer_count;
    struct chunk_reader reader;

    TRY(chunk_reader_open(reply, &reader));
    if (reader.require_ack)
        pulls_acknowledge(operation->collectives->task->peers, transfer->task,
                          transfer->request_id);
    if (reader.size != bytes_of(transfer))
        return status_new(STATUS_INTERNAL,
                          "%s sent %zu bytes where %zu were due: the members disagree on a shape",
                          operation->group->members[transfer->move->peer].device, reader.size,
                          bytes_of(transfer));
    read_elements(operation->collective, transfer->move, &reader);
    while (++transfer < end && transfer->move->kind == MOVE_FORWARD)
        TRY(send_buffer(transfer));
    return NULL;
}

static void received(void *context, struct status *status, struct wire_reader reply)
{
    struct transfer *transfer = context;

    step_forget_pull(transfer->operation->step, &transfer->wait);
    operation_leave(transfer->operation, status ? status : accept_buffer(transfer, reply));
}

static void receive_buffer(struct transfer *transfer)
{
    struct operation *operation = transfer->operation;
    const struct member *sender = &operation->group->members[transfer->move->peer];
    Tensorflow__RecvBufRequest request = TENSORFLOW__RECV_BUF_REQUEST__INIT;
    struct wire_writer message = {0};

    request.step_id = operation->is_eager ? EAGER_STEP_ID : step_id(operation->step);
    request.buf_rendezvous_key = (char *)transfer->name;
    request.num_bytes = (int64_t)bytes_of(transfer);
    request.transport_options = bytes_of_span(span_of(CHUNK_IN_ONE_PIECE));
    request.src_device = (char *)sender->device;
    request.src_incarnation = sender->incarnation;
    request.dst_device = (char *)operation->question.member.device;
    request.request_id = transfer->request_id = (int64_t)random_id();
    message_encode(&message, &request);

    join_add(&operation->join, 1);
    step_note_pull(operation->step, &transfer->wait);
    peers_send(operation->collectives->task->peers, transfer->task,
               &(struct rpc_request){.path = WORKER_METHOD("RecvBuf"),
                                     .cancellation = &operation->cancellation,
                                     .expected_size = bytes_of(transfer),
                                     .done = received,
                                     .context = transfer},
               &message);
}

struct status *find_member_task(const struct operation *operation, const struct member *member,
                                const struct cluster_task **task)
{
    *task = cluster_spec_find(operation->session->cluster, member->name.job, member->name.task);
    return *task
               ? NULL
               : invalid_argument("%s is in group %d, but not in the cluster of %s", member->device,
                                  operation->collective->group_key, operation->session->task_name);
}

static struct status *prepare_transfer(struct operation *operation, const struct move *move,
                                       struct transfer *transfer)
{
    const struct collective *collective = operation->collective;
    const struct member *self = &operation->question.member;
    const struct member *peer = &operation->group->members[move->peer];
    const struct member *from = is_send(move) ? self : peer, *to = is_send(move) ? peer : self;

    transfer->operation = operation;
    transfer->move = move;
    transfer->offer.done = taken;
    transfer->name = arena_printf(operation->arena, "%d:%d:%" PRIu64 ":%" PRId64 "%s",
                                  collective->group_key, collective->instance_key,
                                  collective->frame, collective->iteration, move->suffix);
    if (!transfer->name)
        return arena_failure(operation->arena);
    TRY(find_member_task(operation, peer, &transfer->task));
    return chunk_key(operation->arena, from->device, from->incarnation, to->device, transfer->name,
                     is_send(move) ? &transfer->offer.key : &transfer->wait.key);
}

static struct status *start_transfers(struct operation *operation, int source_rank)
{
    const struct collective *collective = operation->collective;
    struct schedule schedule;

    operation->has_agreed = true;
    TRY(schedule_make(operation->arena, collective, operation->group, operation->rank, source_rank,
                      &schedule));
    ARENA_TRY(operation->arena, operation->transfers, schedule.count);
    for (size_t i = 0; i < schedule.count; i++)
        TRY(prepare_transfer(operation, &schedule.moves[i], &operation->transfers[i]));
    operation->transfer_count = schedule.count;

    for (size_t i = 0; i < schedule.count; i++) {
        if (schedule.moves[i].kind == MOVE_SEND)
            TRY(send_buffer(&operation->transfers[i]));
        else if (schedule.moves[i].kind != MOVE_FORWARD)
            receive_buffer(&operation->transfers[i]);
    }
    if (schedule.kept_count)
        elements_copy(collective->output->dtype,
                      tensor_element(collective->output, schedule.kept_to),
                      tensor_element(collective->input, schedule.kept_from), schedule.kept_count);
    return NULL;
}

void exchange_start(struct operation *operation, int source_rank)
{
    operation_leave(operation, start_transfers(operation, source_rank));
}
