#include "transport/pulls.h"

#include "base/hash.h"
#include "base/memory.h"
#include "proto/worker.pb-c.h"
#include "transport/fusion/batch.h"
#include "transport/pull.h"
#include "transport/tensor_reply.h"

/* A lost acknowledgement costs nothing but the peer's memory until the step's cleanup. */
#define ACK_TIMEOUT (2 * SECOND)

#define REMEMBERED_PEERS 1280 /* in each shard */

enum {
    REQUEST_STEP_ID = 1,
    REQUEST_KEY = 2,
    REQUEST_ID = 7
};

struct status *pull_new(struct pulls *pulls, const struct cluster_task *source, struct step *step,
                        struct receive *receive, struct pull **pull)
{
    struct pull *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct pull){pulls, source, step, receive};
    if (transfer_log_is_enabled(pulls->log))
        new->logged_start = clock_wall();
    step_note_pull(step, receive);
    *pull = new;
    return NULL;
}

void pull_finish(struct pull *pull, struct status *status, struct tensor *tensor)
{
    struct receive *receive = pull->receive;
    size_t size = tensor ? tensor_footprint(tensor) : 0;

    step_forget_pull(pull->step, receive);
    if (tensor && receive->last_size)
        atomic_store_explicit(receive->last_size, size, memory_order_relaxed);
    if (tensor && pull->logged_start)
        transfer_log_record(pull->pulls->log, step_id(pull->step), receive->key, size,
                            pull->logged_start, clock_wall());
    mem_free(pull);
    receive->done(receive, status, tensor);
}

void pulls_acknowledge(struct peers *peers, const struct cluster_task *source, int64_t request_id)
{
    Tensorflow__MarkRecvFinishedRequest request = TENSORFLOW__MARK_RECV_FINISHED_REQUEST__INIT;
    struct wire_writer message = {0};

    request.request_id = request_id;
    message_encode(&message, &request);
    peers_send(peers, source,
               &(struct rpc_request){.path = WORKER_METHOD("MarkRecvFinished"),
                                     .timeout = ACK_TIMEOUT,
                                     .done = rpc_ignore_reply},
               &message);
}

static void pulled(void *context, struct status *status, struct wire_reader reply)
{
    struct pull *pull = context;
    struct tensor *tensor = NULL;
    bool require_ack = false;

    if (!status)
        status = tensor_reply_decode(reply, pull->reply_owner, &tensor, &require_ack);
    if (require_ack)
        pulls_acknowledge(pull->pulls->peers, pull->source, pull->request_id);
    pull_finish(pull, status, tensor);
}

size_t receive_expected_size(const struct receive *receive)
{
    return receive->last_size ? *receive->last_size : RPC_SIZE_UNKNOWN;
}

void pull_alone(struct pull *pull)
{
    struct wire_writer message = {0};

    pull->request_id = (int64_t)random_id();
    wire_write_varint_field(&message, REQUEST_STEP_ID, (uint64_t)step_id(pull->step));
    wire_write_bytes_field(&message, REQUEST_KEY, pull->receive->key);
    wire_write_varint_field(&message, REQUEST_ID, (uint64_t)pull->request_id);
    peers_send(pull->pulls->peers, pull->source,
               &(struct rpc_request){.path = WORKER_METHOD("RecvTensor"),
                                     .cancellation = pull->receive->cancellation,
                                     .expected_size = receive_expected_size(pull->receive),
                                     .reply_owner =
                                         pull->receive->takes_scattered ? &pull->reply_owner : NULL,
                                     .done = pulled,
                                     .context = pull},
               &message);
}

/* A call's cost is nothing beside a large tensor's, and in a stream it would hold up the rest. */
void pulls_receive(struct pulls *pulls, const struct cluster_task *source, uint64_t incarnation,
                   struct step *step, struct receive *receive)
{
    size_t size = receive_expected_size(receive);
    struct pull *pull;
    struct status *status = pull_new(pulls, source, step, receive, &pull);

    if (status)
        receive->done(receive, status, NULL);
    else if (pulls->fuses && (size < LARGE_ANSWER || size == RPC_SIZE_UNKNOWN))
        pull_in_stream(pull, incarnation);
    else
        pull_alone(pull);
}

static void pulls_destroy(void *self)
{
    struct pulls *pulls = self;

    groups_free_spares(pulls);
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        recent_done(&pulls->shards[i].plain_peers);
        pthread_mutex_destroy(&pulls->shards[i].lock);
    }
    pthread_mutex_destroy(&pulls->lock);
    mem_free(pulls);
}

struct status *pulls_new(struct peers *peers, struct transfer_log *log, struct pulls **pulls)
{
    struct pulls *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct pulls){.log = log, .peers = peers};
    object_init(&new->object, pulls_destroy);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->spare_groups);

    struct status *status = NULL;
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        pthread_mutex_init(&new->shards[i].lock, NULL);
        status = status ? status : recent_init(&new->shards[i].plain_peers, REMEMBERED_PEERS);
    }
    if (status)
        object_unref(new);
    else
        *pulls = new;
    return status;
}

struct fusion_stats *pulls_fusion_stats(struct pulls *pulls)
{
    return &pulls->fused;
}

void pulls_set_fusion(struct pulls *pulls, bool is_on)
{
    pulls->fuses = is_on;
}
