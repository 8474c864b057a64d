#include "program_cache/upstream.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "proto/programs.pb-c.h"

#define PATH "/tensorflow.tpu.TpuCompilationCacheServiceExternal/GetTpuProgram"
#define TIMEOUT (15 * MINUTE) /* as TensorFlow's own client allows */
#define RELAYS_MAX 16

struct upstream {
    struct upstream_options options;
    uint64_t id; /* by which a request that has gone round in a circle is known */
    atomic_uint_fast64_t fetches, errors;

    pthread_mutex_t lock; /* taken before the cache's */
    struct map flights;   /* by name: those that have waiters */
    bool is_cut;
    char address[];
};

/* One transfer. A counted object: it holds a reference to itself until it has landed. */
struct flight {
    struct object object;
    struct upstream *upstream;
    struct program_name name;
    struct program_query query;
    char key[PROGRAM_KEY_MAX + 1];
    struct cancellation cancellation;
    struct job keeping;
    struct program_entry *entry;

    /* Under the lock. It is in the map while it has waiters. */
    struct map_entry by_name;
    struct list waiters;
};

static struct status cut = STATUS_CONSTANT(STATUS_UNAVAILABLE, "the task has been drained");

struct status *upstream_new(const struct upstream_options *options, struct upstream **upstream)
{
    size_t size = strlen(options->address) + 1;
    struct upstream *new = mem_zalloc(1, sizeof *new + size);

    if (!new)
        return status_no_memory();
    new->options = *options;
    new->options.address = memcpy(new->address, options->address, size);
    new->id = random_id();
    pthread_mutex_init(&new->lock, NULL);
    *upstream = new;
    return NULL;
}

void upstream_free(struct upstream *upstream)
{
    if (upstream)
        pthread_mutex_destroy(&upstream->lock);
    mem_free(upstream);
}

/* Landing */

static void flight_destroy(void *self)
{
    struct flight *flight = self;

    cancellation_done(&flight->cancellation);
    object_unref(flight->entry);
    mem_free(flight);
}

/* Consumes `status`. */
static void land(struct flight *flight, struct status *status)
{
    struct upstream *upstream = flight->upstream;
    struct list waiters = LIST_INIT(waiters);

    pthread_mutex_lock(&upstream->lock);
    if (!list_is_empty(&flight->waiters))
        map_remove(&upstream->flights, &flight->by_name);
    LIST_EACH (waiter, &flight->waiters, struct program_waiter, link)
        waiter->flight = NULL;
    list_move_all(&waiters, &flight->waiters);
    pthread_mutex_unlock(&upstream->lock);

    LIST_EACH (waiter, &waiters, struct program_waiter, link)
        waiter->done(waiter, object_ref(status), flight->entry);
    object_unref(status);
    object_unref(flight);
}

/* The entry enters the cache before the flight leaves the map, so nobody finds it in neither. */
static void keep_and_land(struct job *job)
{
    struct flight *flight = CONTAINER_OF(job, struct flight, keeping);
    struct status *status = program_cache_keep(flight->upstream->options.cache, flight->entry);

    if (status)
        log_warning("program %s is passed on but not kept: %s", flight->name.string,
                    status->message);
    object_unref(status);
    land(flight, NULL);
}

static void answered(void *context, struct status *status, struct wire_reader reply)
{
    struct flight *flight = context;
    struct upstream *upstream = flight->upstream;

    if (!status)
        status =
            status_prefix(program_entry_of_reply(&flight->query, reply, &flight->entry),
                          "fetching program %s from %s: ", flight->name.string, upstream->address);
    if (!status) {
        flight->keeping.run = keep_and_land;
        pool_submit(upstream->options.disk_thread, &flight->keeping);
        return;
    }
    if (status->code != STATUS_NOT_FOUND && !cancellation_reason(&flight->cancellation))
        upstream->errors++;
    land(flight, status);
}

/* Taking off */

static void encode_request(const struct upstream *upstream, const struct program_waiter *waiter,
                           struct wire_writer *message)
{
    const struct program_query *query = &waiter->query;
    Tensorflow__Tpu__GetTpuProgramRequest request = TENSORFLOW__TPU__GET_TPU_PROGRAM_REQUEST__INIT;
    Tensorflow__Tpu__TpuCompilationUidAndIndex uid =
        TENSORFLOW__TPU__TPU_COMPILATION_UID_AND_INDEX__INIT;
    uint64_t relays[RELAYS_MAX] = {upstream->id};
    struct buffer key = {0};

    if (query->key.size) {
        buffer_printf(&key, "%.*s:%d", SPAN_ARGS(query->key), query->core);
        request.key_oneof_case = TENSORFLOW__TPU__GET_TPU_PROGRAM_REQUEST__KEY_ONEOF_KEY;
        request.key = (char *)buffer_string(&key);
    } else {
        uid.uid = query->uid;
        uid.proto_index = query->core;
        request.key_oneof_case = TENSORFLOW__TPU__GET_TPU_PROGRAM_REQUEST__KEY_ONEOF_UID_AND_INDEX;
        request.uid_and_index = &uid;
    }
    for (size_t i = 0; i < waiter->relay_count; i++)
        relays[i + 1] = waiter->relays[i];
    request.fetch_target = query->target;
    request.relayed_by = relays;
    request.n_relayed_by = waiter->relay_count + 1;
    message_encode(message, &request);
    wire_writer_fail(message, buffer_status(&key));
    buffer_done(&key);
}

static void take_off(struct flight *flight, struct wire_writer *message)
{
    struct upstream *upstream = flight->upstream;

    upstream->fetches++;
    peers_send(upstream->options.peers, &(struct cluster_task){UPSTREAM_JOB, 0, upstream->address},
               &(struct rpc_request){.path = PATH,
                                     .cancellation = &flight->cancellation,
                                     .timeout = TIMEOUT,
                                     .expected_size = RPC_SIZE_UNKNOWN,
                                     .done = answered,
                                     .context = flight},
               message);
}

static struct status *add_flight(struct upstream *upstream, const struct program_query *query,
                                 struct flight **flight)
{
    struct flight *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, flight_destroy);
    cancellation_init(&new->cancellation);
    list_init(&new->waiters);
    new->upstream = upstream;
    new->name = program_query_name(query);
    new->query = *query;
    if (query->key.size)
        new->query.key.data = memcpy(new->key, query->key.data, query->key.size);

    struct status *status =
        map_insert(&upstream->flights, &new->by_name, new->name.string, strlen(new->name.string));
    if (status)
        object_unref(new);
    else
        *flight = new;
    return status;
}

/* With the lock held. Sets `new` if the caller must start the transfer. */
static struct status *join(struct upstream *upstream, struct program_waiter *waiter,
                           struct flight **new)
{
    struct program_name name = program_query_name(&waiter->query);
    struct flight *flight =
        MAP_FIND(&upstream->flights, name.string, strlen(name.string), struct flight, by_name);

    if (upstream->is_cut)
        return &cut;
    if (!flight) {
        TRY(add_flight(upstream, &waiter->query, &flight));
        *new = flight;
    }
    waiter->flight = flight;
    list_append(&flight->waiters, &waiter->link);
    return NULL;
}

/* A request that came back would wait for its own transfer. That happens when all the hosts of a
 * rack share a configuration, the upstream among them. */
static struct status *check_relays(const struct upstream *upstream,
                                   const struct program_waiter *waiter)
{
    if (waiter->relay_count >= RELAYS_MAX)
        return failed_precondition("the chain of upstreams is longer than %d", RELAYS_MAX);
    for (size_t i = 0; i < waiter->relay_count; i++)
        if (waiter->relays[i] == upstream->id)
            return not_found("no program %s, and program_cache.upstream leads back here",
                             program_query_name(&waiter->query).string);
    return NULL;
}

void upstream_fetch(struct upstream *upstream, struct program_waiter *waiter)
{
    struct status *status = check_relays(upstream, waiter);
    struct wire_writer message = {0};
    struct flight *new = NULL;

    if (status) {
        waiter->done(waiter, status, NULL);
        return;
    }
    /* Now, since a waiter that has joined may be gone at any moment. */
    encode_request(upstream, waiter, &message);

    pthread_mutex_lock(&upstream->lock);
    struct program_entry *landed = program_cache_peek(upstream->options.cache, &waiter->query);
    if (!landed)
        status = join(upstream, waiter, &new);
    pthread_mutex_unlock(&upstream->lock);

    if (new)
        take_off(new, &message);
    else if (landed || status)
        waiter->done(waiter, status, landed);
    wire_writer_done(&message);
    object_unref(landed);
}

/* Giving up */

/* Called with the lock held; returns without it. */
static void dismiss_and_unlock(struct upstream *upstream, struct program_waiter *waiter,
                               struct status *reason)
{
    struct flight *flight = object_ref(waiter->flight);

    waiter->flight = NULL;
    list_remove(&waiter->link);
    bool was_last = list_is_empty(&flight->waiters);
    if (was_last)
        map_remove(&upstream->flights, &flight->by_name);
    pthread_mutex_unlock(&upstream->lock);

    if (was_last)
        cancellation_cancel(&flight->cancellation, reason);
    object_unref(flight);
    waiter->done(waiter, object_ref(reason), NULL);
}

void upstream_abandon(struct upstream *upstream, struct program_waiter *waiter)
{
    static struct status abandoned = STATUS_CONSTANT(STATUS_CANCELLED, "the fetch was cancelled");

    pthread_mutex_lock(&upstream->lock);
    if (waiter->flight)
        dismiss_and_unlock(upstream, waiter, &abandoned);
    else
        pthread_mutex_unlock(&upstream->lock);
}

void upstream_cut(struct upstream *upstream)
{
    pthread_mutex_lock(&upstream->lock);
    upstream->is_cut = true;
    for (struct flight *flight; (flight = MAP_FIRST(&upstream->flights, struct flight, by_name));) {
        dismiss_and_unlock(upstream, LIST_FIRST(&flight->waiters, struct program_waiter, link),
                           &cut);
        pthread_mutex_lock(&upstream->lock);
    }
    pthread_mutex_unlock(&upstream->lock);
}

void upstream_resume(struct upstream *upstream)
{
    pthread_mutex_lock(&upstream->lock);
    upstream->is_cut = false;
    pthread_mutex_unlock(&upstream->lock);
}

struct upstream_stats upstream_stats(const struct upstream *upstream)
{
    return (struct upstream_stats){upstream->fetches, upstream->errors};
}
