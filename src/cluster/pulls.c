#include "cluster/pulls.h"

#include "base/hash.h"
#include "base/memory.h"
#include "cluster/tensor_reply.h"
#include "proto/worker.pb-c.h"

/* A lost acknowledgement costs nothing but the peer's memory until the step's cleanup. */
#define ACK_TIMEOUT (2 * SECOND)

enum {
    REQUEST_STEP_ID = 1,
    REQUEST_KEY = 2,
    REQUEST_ID = 7
};

struct pulls {
    struct transport transport;
    struct worker *worker;
    struct peers *peers;
};

/* The step and the source last as long as the receive. */
struct pull {
    struct pulls *pulls;
    const struct cluster_task *source;
    struct step *step;
    struct receive *receive;
    int64_t request_id;
    int64_t logged_start; /* 0 unless transfers are being logged */
};

static void ignore_reply(UNUSED void *context, struct status *status,
                         UNUSED struct wire_reader reply)
{
    object_unref(status);
}

static void acknowledge(const struct pull *pull)
{
    Tensorflow__MarkRecvFinishedRequest request = TENSORFLOW__MARK_RECV_FINISHED_REQUEST__INIT;
    struct wire_writer message = {0};

    request.request_id = pull->request_id;
    message_encode(&message, &request);
    peers_send(pull->pulls->peers, pull->source,
               &(struct rpc_request){.path = "/tensorflow.WorkerService/MarkRecvFinished",
                                     .timeout = ACK_TIMEOUT,
                                     .done = ignore_reply},
               &message);
}

static void pulled(void *context, struct status *status, struct wire_reader reply)
{
    struct pull *pull = context;
    struct receive *receive = pull->receive;
    struct tensor *tensor = NULL;
    bool require_ack = false;

    step_forget_pull(pull->step, receive);
    if (!status)
        status = tensor_reply_decode(reply, &tensor, &require_ack);
    if (require_ack)
        acknowledge(pull);
    if (tensor && receive->last_size)
        atomic_store_explicit(receive->last_size, reply.left, memory_order_relaxed);
    if (tensor && pull->logged_start)
        transfer_log_record(pull->pulls->worker->transfer_log, step_id(pull->step), receive->key,
                            tensor_footprint(tensor), pull->logged_start, clock_wall());
    mem_free(pull);
    receive->done(receive, status, tensor);
}

static void pull_tensor(struct transport *transport, const struct cluster_task *source,
                        struct step *step, struct receive *receive)
{
    struct pulls *pulls = CONTAINER_OF(transport, struct pulls, transport);
    struct pull *pull = mem_alloc(sizeof *pull);
    struct wire_writer message = {0};

    if (!pull) {
        receive->done(receive, status_no_memory(), NULL);
        return;
    }
    *pull = (struct pull){pulls, source, step, receive, .request_id = (int64_t)random_id()};
    if (transfer_log_is_enabled(pulls->worker->transfer_log))
        pull->logged_start = clock_wall();

    wire_write_varint_field(&message, REQUEST_STEP_ID, (uint64_t)step_id(step));
    wire_write_bytes_field(&message, REQUEST_KEY, receive->key);
    wire_write_varint_field(&message, REQUEST_ID, (uint64_t)pull->request_id);
    step_note_pull(step, receive);
    peers_send(pulls->peers, source,
               &(struct rpc_request){.path = "/tensorflow.WorkerService/RecvTensor",
                                     .cancellation = receive->cancellation,
                                     .expected_size = receive->last_size ? *receive->last_size
                                                                         : RPC_SIZE_UNKNOWN,
                                     .done = pulled,
                                     .context = pull},
               &message);
}

struct status *pulls_new(struct worker *worker, struct peers *peers, struct pulls **pulls)
{
    struct pulls *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct pulls){.transport.pull = pull_tensor, .worker = worker, .peers = peers};
    worker->transport = &new->transport;
    *pulls = new;
    return NULL;
}

void pulls_free(struct pulls *pulls)
{
    mem_free(pulls);
}
