/* The asking side of Transfer.Pull. Keys gather until the thread that adds them has run out of
 * quick work, and then leave together. A stream that wants nothing more at such a moment is closed,
 * so none outlasts its step. */
#include <inttypes.h>

#include "base/memory.h"
#include "exec/run.h"
#include "rpc/client_stream.h"
#include "transport/fusion/batch.h"
#include "transport/pull.h"

/* What the pulls of one stream have in common, so that they are also cancelled together. */
struct stream_key {
    int64_t step_id;
    uint64_t incarnation;
    const struct cluster_task *source;
    struct cancellation *cancellation;
};

/* A counted object. The table, each pull, the call and a flush that is due hold a reference. */
struct stream {
    struct object object;
    struct pulls *pulls;
    struct stream_shard *shard;
    struct stream_key key; /* its pointers last only while a pull is wanted */
    struct map_entry entry;
    struct job flush;
    bool has_heard; /* only for the call's callbacks */

    pthread_mutex_t lock;
    struct map wanted; /* pulls by number */
    uint64_t next_number;
    struct wire_writer unsent;
    struct peer *peer;
    struct rpc_stream *call;
    bool is_flush_due, is_retired;
};

static void stream_destroy(void *self)
{
    struct stream *stream = self;

    wire_writer_done(&stream->unsent);
    pthread_mutex_destroy(&stream->lock);
    object_unref(stream->pulls);
    object_unref(stream->peer);
    object_unref(stream->call);
    mem_free(stream);
}

/* Locks the stream, and takes it out of the table if it `must_end` or wants nothing. */
static void lock_and_retire(struct stream *stream, bool must_end)
{
    pthread_mutex_lock(&stream->shard->lock);
    pthread_mutex_lock(&stream->lock);
    if (!stream->is_retired && (must_end || !map_count(&stream->wanted))) {
        stream->is_retired = true;
        map_remove(&stream->shard->streams, &stream->entry);
        object_unref(stream);
    }
    pthread_mutex_unlock(&stream->shard->lock);
}

/* With the lock held. False if the pull has been cancelled, and is its hook's to finish. */
static bool claim(struct stream *stream, struct pull *pull)
{
    if (!cancellation_remove(stream->key.cancellation, &pull->hook))
        return false;
    map_remove(&stream->wanted, &pull->entry);
    object_unref(stream);
    return true;
}

static void cancel(struct cancel_hook *hook, struct status *reason)
{
    struct pull *pull = CONTAINER_OF(hook, struct pull, hook);
    struct stream *stream = pull->stream;

    lock_and_retire(stream, true);
    map_remove(&stream->wanted, &pull->entry);
    if (stream->call)
        rpc_stream_cancel(stream->call, object_ref(reason));
    pthread_mutex_unlock(&stream->lock);
    object_unref(stream);
    pull_finish(pull, object_ref(reason), NULL);
}

/* Consumes `failure`. Without one, the pulls that are left get calls of their own. */
static void disband(struct stream *stream, struct status *failure)
{
    struct list left = LIST_INIT(left);

    lock_and_retire(stream, true);
    MAP_EACH (pull, &stream->wanted, struct pull, entry)
        if (claim(stream, pull))
            list_append(&left, &pull->link);
    pthread_mutex_unlock(&stream->lock);

    LIST_EACH (pull, &left, struct pull, link) {
        if (failure)
            pull_finish(pull, object_ref(failure), NULL);
        else
            pull_alone(pull);
    }
    object_unref(failure);
}

/* With the lock held, which it releases. */
static void flush_when_idle_and_unlock(struct stream *stream)
{
    bool was_due = stream->is_flush_due;

    stream->is_flush_due = true;
    if (!was_due)
        object_ref(stream);
    pthread_mutex_unlock(&stream->lock);
    if (!was_due)
        run_when_idle(&stream->flush);
}

/* Answers */

static struct status *take_answer(void *context, struct answer answer)
{
    struct stream *stream = context;

    pthread_mutex_lock(&stream->lock);
    struct pull *pull =
        MAP_FIND(&stream->wanted, &answer.number, sizeof answer.number, struct pull, entry);
    bool is_ours = pull && claim(stream, pull);
    pthread_mutex_unlock(&stream->lock);

    if (is_ours) {
        stream->pulls->fused.tensors += !answer.status;
        pull_finish(pull, peer_blame(stream->peer, answer.status), answer.tensor);
        return NULL;
    }
    object_unref(answer.status);
    object_unref(answer.tensor);
    return status_new(STATUS_INTERNAL, "a peer answered key %" PRIu64 ", which is not wanted",
                      answer.number);
}

static size_t received(void *context, struct wire_reader message)
{
    struct stream *stream = context;
    size_t next_size = 0;
    bool was_held = run_hold();
    struct status *status = batch_read(message, take_answer, stream, &next_size);

    pthread_mutex_lock(&stream->lock);
    peer_count_bytes(stream->peer, message.left, 0);
    stream->pulls->fused.calls += !stream->has_heard;
    stream->has_heard = true;
    if (status)
        rpc_stream_cancel(stream->call, status);
    flush_when_idle_and_unlock(stream);
    run_release(was_held);
    return next_size;
}

/* A step's own errors come as answers, so UNIMPLEMENTED can only mean that the method is. */
static void ended(void *context, struct status *status)
{
    static struct status cut_short =
        STATUS_CONSTANT(STATUS_INTERNAL, "a peer ended a stream without answering all its keys");
    struct stream *stream = context;
    bool is_plain = status_code(status) == STATUS_UNIMPLEMENTED && !stream->has_heard;
    bool asks_again = is_plain || rpc_was_never_sent(status);

    if (is_plain) {
        pthread_mutex_lock(&stream->shard->lock);
        recent_add(&stream->shard->plain_peers, stream->key.incarnation);
        pthread_mutex_unlock(&stream->shard->lock);
    }
    if (asks_again) {
        object_unref(status);
        status = NULL;
    }
    peer_end_call(stream->peer, status != NULL);
    disband(stream, status || asks_again ? peer_blame(stream->peer, status) : &cut_short);
    object_unref(stream);
}

/* Keys */

/* With the lock held. */
static struct status *open_call(struct stream *stream)
{
    const struct rpc_stream_request request = {"/tensorworker.Transfer/Pull", received, ended,
                                               stream};
    size_t size = wire_writer_size(&stream->unsent);
    struct rpc_channel *channel;

    TRY(peers_begin_call(stream->pulls->peers, stream->key.source, &stream->peer, &channel));
    peer_count_bytes(stream->peer, 0, size);
    object_ref(stream);
    struct status *status = rpc_stream_open(channel, &request, &stream->unsent, &stream->call);
    if (status) {
        peer_end_call(stream->peer, true);
        object_unref(stream->peer);
        stream->peer = NULL;
        object_unref(stream);
    }
    object_unref(channel);
    return status;
}

/* With the lock held. A failure stays in `unsent`, so that no later key leaves under a wrong number
 * before a flush has disbanded the stream. */
static void send_keys(struct stream *stream)
{
    struct status *status = stream->call ? NULL : open_call(stream);

    if (status) {
        wire_writer_fail(&stream->unsent, status);
    } else if (wire_writer_size(&stream->unsent)) {
        peer_count_bytes(stream->peer, 0, wire_writer_size(&stream->unsent));
        rpc_stream_write(stream->call, &stream->unsent);
    }
}

static void flush(struct job *job)
{
    struct stream *stream = CONTAINER_OF(job, struct stream, flush);

    lock_and_retire(stream, false);
    stream->is_flush_due = false;
    if (!stream->is_retired && wire_writer_size(&stream->unsent))
        send_keys(stream);
    else if (stream->is_retired && stream->call)
        rpc_stream_close(stream->call);
    struct status *status = wire_writer_status(&stream->unsent);
    if (status && stream->call)
        rpc_stream_cancel(stream->call, object_ref(status));
    pthread_mutex_unlock(&stream->lock);
    if (status)
        disband(stream, status);
    object_unref(stream);
}

/* With the shard's lock held. Sets `stream` to NULL for a peer that has no streams. */
static struct status *find_stream(struct pulls *pulls, struct stream_shard *shard,
                                  const struct stream_key *key, struct stream **stream)
{
    *stream = MAP_FIND(&shard->streams, key, sizeof *key, struct stream, entry);
    if (*stream || recent_has(&shard->plain_peers, key->incarnation))
        return NULL;

    struct stream *new = mem_alloc(sizeof *new);
    if (!new)
        return status_no_memory();
    *new = (struct stream){
        .pulls = object_ref(pulls), .shard = shard, .key = *key, .flush.run = flush};
    object_init(&new->object, stream_destroy);
    pthread_mutex_init(&new->lock, NULL);

    struct status *status = map_insert(&shard->streams, &new->entry, &new->key, sizeof *key);
    if (status)
        object_unref(new);
    else
        *stream = new;
    return status;
}

/* With the lock held. */
static struct status *add_key(struct stream *stream, struct pull *pull)
{
    pull->stream = stream;
    pull->number = stream->next_number;
    pull->hook.cancelled = cancel;
    TRY(map_insert(&stream->wanted, &pull->entry, &pull->number, sizeof pull->number));

    struct status *status = cancellation_add(stream->key.cancellation, &pull->hook);
    if (status) {
        map_remove(&stream->wanted, &pull->entry);
        return status;
    }
    object_ref(stream);
    stream->next_number++;
    batch_add_key(&stream->unsent, stream->key.step_id, pull->receive->key);
    if (wire_writer_size(&stream->unsent) >= BATCH_MAX)
        send_keys(stream);
    return NULL;
}

void pull_in_stream(struct pull *pull, uint64_t incarnation)
{
    struct stream_shard *shard = &pull->pulls->shards[shard_of(incarnation)];
    struct cancellation *cancellation = pull->receive->cancellation;
    const struct stream_key key = {step_id(pull->step), incarnation, pull->source,
                                   cancellation ? cancellation : step_cancellation(pull->step)};
    struct stream *stream;

    pthread_mutex_lock(&shard->lock);
    struct status *status = find_stream(pull->pulls, shard, &key, &stream);
    if (stream)
        pthread_mutex_lock(&stream->lock);
    pthread_mutex_unlock(&shard->lock);

    if (stream) {
        status = add_key(stream, pull);
        flush_when_idle_and_unlock(stream);
    }
    if (status)
        pull_finish(pull, status, NULL);
    else if (!stream)
        pull_alone(pull);
}
