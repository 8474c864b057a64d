#include "transport/peers.h"

#include <stdio.h>

#include "base/catalog.h"
#include "base/memory.h"
#include "proto/worker.pb-c.h"

#define PEERS_MAX 100000

/* Whether a probe is answered does not matter, so it need not hold up a stop. */
#define PROBE_TIMEOUT (250 * MILLISECOND)

/* A counted object, since calls outlive its place in the table. */
struct peer {
    struct object object;
    pthread_mutex_t lock;
    struct rpc_channel *channel; /* under the lock */
    _Atomic int64_t last_used;
    uint64_t sent_at_probe;
    bool tls;
    atomic_uint_fast64_t calls, errors, in_flight, bytes_in, bytes_out;
    char task[256];
    char address[];
};

struct peers {
    struct rpc_server *server;
    struct buffer tls_jobs; /* each followed by NUL */
    struct catalog by_address;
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
    catalog_init_limited(&new->by_address, PEERS_MAX, "peers are known");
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
    catalog_done(&peers->by_address);
    buffer_done(&peers->tls_jobs);
    mem_free(peers);
}

static void peer_destroy(void *self)
{
    struct peer *peer = self;

    object_unref(peer->channel);
    pthread_mutex_destroy(&peer->lock);
    mem_free(peer);
}

bool peers_speak_tls(const struct peers *peers, const char *job)
{
    for (struct span rest = buffer_span(&peers->tls_jobs); rest.size;)
        if (span_equal(span_take_until(&rest, '\0'), span_of(job)))
            return true;
    return false;
}

struct status *peers_dial(struct peers *peers, const struct cluster_task *task,
                          struct rpc_channel **channel)
{
    return rpc_channel_new(peers->server, task->address, peers_speak_tls(peers, task->job),
                           channel);
}

static struct status *add(struct peers *peers, const struct cluster_task *task)
{
    size_t size = strlen(task->address) + 1;
    struct peer *new = mem_zalloc(1, sizeof *new + size);

    if (!new)
        return status_no_memory();
    object_init(&new->object, peer_destroy);
    pthread_mutex_init(&new->lock, NULL);
    new->tls = peers_speak_tls(peers, task->job);
    new->last_used = clock_now();
    snprintf(new->task, sizeof new->task, "/job:%.200s/replica:0/task:%d", task->job, task->index);
    utf8_repair(new->task);
    memcpy(new->address, task->address, size);

    struct status *status = rpc_channel_new(peers->server, new->address, new->tls, &new->channel);
    if (!status)
        status = catalog_add(&peers->by_address, span_of(new->address), new);
    object_unref(new);
    return status;
}

/* The peer may be back, and a broken channel would not look until its back-off is over. */
static struct status *mend_channel(struct peers *peers, struct peer *peer)
{
    struct rpc_channel *fresh;

    if (!rpc_channel_is_broken(peer->channel))
        return NULL;
    TRY(rpc_channel_new(peers->server, peer->address, peer->tls, &fresh));
    object_unref(peer->channel);
    peer->channel = fresh;
    return NULL;
}

struct status *peers_begin_call(struct peers *peers, const struct cluster_task *task,
                                struct peer **peer, struct rpc_channel **channel)
{
    struct peer *found;

    while (!(found = catalog_get(&peers->by_address, span_of(task->address))))
        TRY(add(peers, task));

    pthread_mutex_lock(&found->lock);
    struct status *status = mend_channel(peers, found);
    if (!status) {
        found->last_used = clock_now();
        found->calls++;
        found->in_flight++;
        *channel = object_ref(found->channel);
        *peer = found;
    }
    pthread_mutex_unlock(&found->lock);
    if (status)
        object_unref(found);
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

struct status *peers_list(struct peers *peers, struct arena *arena, struct listed_peer **list,
                          size_t *count)
{
    struct peer **all;

    TRY(catalog_list(&peers->by_address, arena, &all, count));
    ARENA_TRY(arena, *list, *count);
    for (size_t i = 0; i < *count; i++) {
        struct peer *peer = all[i];

        pthread_mutex_lock(&peer->lock);
        (*list)[i] =
            (struct listed_peer){peer->task,      peer->address,  rpc_channel_state(peer->channel),
                                 peer->tls,       peer->calls,    peer->errors,
                                 peer->in_flight, peer->bytes_in, peer->bytes_out};
        pthread_mutex_unlock(&peer->lock);
    }
    return NULL;
}

/* Each call holds a reference. */
static bool is_unused(void *peer, void *idle_since)
{
    return object_is_unique(peer) && ((struct peer *)peer)->last_used <= *(int64_t *)idle_since;
}

void peers_expire(struct peers *peers, int64_t idle_since)
{
    catalog_drop(&peers->by_address, is_unused, &idle_since);
}

static size_t probe_if_silent(void *counted, UNUSED void *context)
{
    static const struct rpc_request probe = {
        .path = "/grpc.health.v1.Health/Check", .timeout = PROBE_TIMEOUT, .done = rpc_ignore_reply};
    struct peer *peer = counted;

    pthread_mutex_lock(&peer->lock);
    bool is_silent = peer->in_flight && peer->bytes_out == peer->sent_at_probe;
    if (is_silent)
        rpc_send(peer->channel, &probe, NULL);
    peer->sent_at_probe = peer->bytes_out;
    pthread_mutex_unlock(&peer->lock);
    return is_silent;
}

void peers_probe(struct peers *peers)
{
    catalog_visit(&peers->by_address, probe_if_silent, NULL);
}

struct status *peer_has_incarnation(struct wire_reader reply, uint64_t incarnation, bool *has)
{
    Tensorflow__GetStatusResponse *response;
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status =
        message_decode(arena, &tensorflow__get_status_response__descriptor, reply, &response);
    if (!status && !response->n_device_attributes)
        status = failed_precondition("a task has answered GetStatus without any device");
    *has = false;
    for (size_t i = 0; !status && i < response->n_device_attributes; i++)
        *has |= response->device_attributes[i]->incarnation == incarnation;
    object_unref(arena);
    return status;
}
