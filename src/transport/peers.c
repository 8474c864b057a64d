#include "transport/peers.h"

#include <stdio.h>

#include "base/map.h"
#include "base/memory.h"

#define PEERS_MAX 100000

/* Whether a probe is answered does not matter, so it need not hold up a stop. */
#define PROBE_TIMEOUT (250 * MILLISECOND)

/* A counted object, since calls outlive its place in the table. */
struct peer {
    struct object object;
    struct map_entry entry;
    struct rpc_channel *channel; /* under the table's lock */
    int64_t last_used;           /* likewise */
    uint64_t sent_at_probe;      /* likewise */
    bool tls;
    atomic_uint_fast64_t calls, errors, in_flight, bytes_in, bytes_out;
    char task[256];
    char address[];
};

struct peers {
    struct rpc_server *server;
    struct buffer tls_jobs; /* each followed by NUL */
    pthread_mutex_t lock;
    struct map by_address;
};

struct peer_call {
    struct peer *peer;
    struct rpc_request request;
};

struct status *peers_new(struct rpc_server *server, const char *const *tls_jobs,
                         size_t tls_job_count, struct peers **peers)
{
    struct peers *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->server = server;
    pthread_mutex_init(&new->lock, NULL);
    for (size_t i = 0; i < tls_job_count; i++)
        buffer_append(&new->tls_jobs, tls_jobs[i], strlen(tls_jobs[i]) + 1);

    struct status *status = buffer_status(&new->tls_jobs);
    if (status)
        peers_free(new);
    else
        *peers = new;
    return status;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    peers_expire(peers, NEVER);
    buffer_done(&peers->tls_jobs);
    pthread_mutex_destroy(&peers->lock);
    mem_free(peers);
}

static void peer_destroy(void *self)
{
    struct peer *peer = self;

    object_unref(peer->channel);
    mem_free(peer);
}

static bool speaks_tls(const struct peers *peers, const char *job)
{
    for (struct span rest = buffer_span(&peers->tls_jobs); rest.size;)
        if (span_equal(span_take_until(&rest, '\0'), span_of(job)))
            return true;
    return false;
}

struct status *peers_dial(struct peers *peers, const struct cluster_task *task,
                          struct rpc_channel **channel)
{
    return rpc_channel_new(peers->server, task->address, speaks_tls(peers, task->job), channel);
}

static struct status *add(struct peers *peers, const struct cluster_task *task, struct peer **peer)
{
    size_t size = strlen(task->address);

    if (map_count(&peers->by_address) >= PEERS_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d peers are known, which is the limit",
                          PEERS_MAX);

    struct peer *new = mem_zalloc(1, sizeof *new + size + 1);
    if (!new)
        return status_no_memory();
    object_init(&new->object, peer_destroy);
    new->tls = speaks_tls(peers, task->job);
    snprintf(new->task, sizeof new->task, "/job:%.200s/replica:0/task:%d", task->job, task->index);
    utf8_repair(new->task);
    memcpy(new->address, task->address, size + 1);

    struct status *status = rpc_channel_new(peers->server, new->address, new->tls, &new->channel);
    if (status || (status = map_insert(&peers->by_address, &new->entry, new->address, size)))
        object_unref(new);
    else
        *peer = new;
    return status;
}

static struct status *find_locked(struct peers *peers, const struct cluster_task *task,
                                  struct peer **peer)
{
    struct peer *found =
        MAP_FIND(&peers->by_address, task->address, strlen(task->address), struct peer, entry);
    struct rpc_channel *fresh;

    if (!found)
        TRY(add(peers, task, &found));
    /* The peer may be back, and the old channel would not look until its back-off is over. */
    if (rpc_channel_is_broken(found->channel)) {
        TRY(rpc_channel_new(peers->server, found->address, found->tls, &fresh));
        object_unref(found->channel);
        found->channel = fresh;
    }
    found->last_used = clock_now();
    *peer = found;
    return NULL;
}

struct status *peers_begin_call(struct peers *peers, const struct cluster_task *task,
                                struct peer **peer, struct rpc_channel **channel)
{
    struct peer *found;

    pthread_mutex_lock(&peers->lock);
    struct status *status = find_locked(peers, task, &found);
    if (!status) {
        found->calls++;
        found->in_flight++;
        *channel = object_ref(found->channel);
        *peer = object_ref(found);
    }
    pthread_mutex_unlock(&peers->lock);
    return status;
}

void peer_count_bytes(struct peer *peer, size_t received, size_t sent)
{
    peer->bytes_in += received;
    peer->bytes_out += sent;
}

void peer_end_call(struct peer *peer, bool has_failed)
{
    peer->in_flight--;
    peer->errors += has_failed;
}

struct status *peer_blame(const struct peer *peer, struct status *status)
{
    if (status_code(status) != STATUS_UNAVAILABLE &&
        status_code(status) != STATUS_DEADLINE_EXCEEDED)
        return status;
    return status_prefix(status, "no answer from %s at %s: ", peer->task, peer->address);
}

static void answered(void *context, struct status *status, struct wire_reader reply)
{
    struct peer_call call = *(struct peer_call *)context;
    struct peer *peer = call.peer;
    bool is_ours = call.request.cancellation && cancellation_reason(call.request.cancellation);

    mem_free(context);
    peer_count_bytes(peer, reply.left, 0);
    peer_end_call(peer, status != NULL);
    if (!is_ours)
        status = peer_blame(peer, status);
    object_unref(peer);
    call.request.done(call.request.context, status, reply);
}

void peers_send(struct peers *peers, const struct cluster_task *task,
                const struct rpc_request *request, struct wire_writer *message)
{
    struct peer_call *call = mem_alloc(sizeof *call);
    struct rpc_request counted = *request;
    struct rpc_channel *channel;
    struct status *status =
        call ? peers_begin_call(peers, task, &call->peer, &channel) : status_no_memory();

    if (!call || status) {
        mem_free(call);
        wire_writer_done(message);
        request->done(request->context, status, (struct wire_reader){0});
        return;
    }
    call->request = *request;
    peer_count_bytes(call->peer, 0, wire_writer_size(message));
    counted.done = answered;
    counted.context = call;
    rpc_send(channel, &counted, message);
    object_unref(channel);
}

static struct status *list_locked(struct peers *peers, struct arena *arena,
                                  struct listed_peer **list, size_t *count)
{
    struct listed_peer *items;
    size_t used = 0;

    ARENA_TRY(arena, items, map_count(&peers->by_address));
    MAP_EACH (peer, &peers->by_address, struct peer, entry) {
        TRY(arena_adopt(arena, object_ref(peer)));
        items[used++] =
            (struct listed_peer){peer->task,      peer->address,  rpc_channel_state(peer->channel),
                                 peer->tls,       peer->calls,    peer->errors,
                                 peer->in_flight, peer->bytes_in, peer->bytes_out};
    }
    *list = items;
    *count = used;
    return NULL;
}

struct status *peers_list(struct peers *peers, struct arena *arena, struct listed_peer **list,
                          size_t *count)
{
    pthread_mutex_lock(&peers->lock);
    struct status *status = list_locked(peers, arena, list, count);
    pthread_mutex_unlock(&peers->lock);
    return status;
}

void peers_expire(struct peers *peers, int64_t idle_since)
{
    pthread_mutex_lock(&peers->lock);
    MAP_EACH (peer, &peers->by_address, struct peer, entry) {
        if (peer->last_used <= idle_since && !peer->in_flight) {
            map_remove(&peers->by_address, &peer->entry);
            object_unref(peer);
        }
    }
    pthread_mutex_unlock(&peers->lock);
}

void peers_probe(struct peers *peers)
{
    static const struct rpc_request probe = {
        .path = "/grpc.health.v1.Health/Check", .timeout = PROBE_TIMEOUT, .done = rpc_ignore_reply};

    pthread_mutex_lock(&peers->lock);
    MAP_EACH (peer, &peers->by_address, struct peer, entry) {
        if (peer->in_flight && peer->bytes_out == peer->sent_at_probe)
            rpc_send(peer->channel, &probe, NULL);
        peer->sent_at_probe = peer->bytes_out;
    }
    pthread_mutex_unlock(&peers->lock);
}
