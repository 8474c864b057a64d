#include "master/session.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "proto/worker.pb-c.h"

#define COMPILED_STEPS_MAX 256
#define CALLABLES_MAX 10000
#define PARTIAL_RUNS_MAX 10000

static void delete_worker_sessions(struct master_session *session)
{
    Tensorflow__DeleteWorkerSessionRequest request =
        TENSORFLOW__DELETE_WORKER_SESSION_REQUEST__INIT;

    request.session_handle = session->handle;
    for (size_t i = 1; i < session->device_set.task_count; i++)
        master_send_chore(session->master, &session->device_set.tasks[i].task,
                          WORKER_METHOD("DeleteWorkerSession"), &request);
    worker_delete_session(session->master->task, session->handle);
}

static void master_session_destroy(void *self)
{
    struct master_session *session = self;

    if (session->has_worker_sessions)
        delete_worker_sessions(session);
    catalog_done(&session->compiled_steps);
    catalog_done(&session->callables);
    catalog_done(&session->partial_runs);
    object_unref(session->graph);
    object_unref(session->arena);
    pthread_mutex_destroy(&session->lock);
    mem_free(session);
}

static struct status *keep_config(struct master_session *session,
                                  const Tensorflow__SessionConfig *config)
{
    struct wire_writer writer = {0};
    struct span encoded;

    TRY(arena_new(&session->arena));
    if (config)
        message_encode(&writer, config);
    TRY(arena_take_array(session->arena, &writer.own, 1, &encoded.data, &encoded.size));
    TRY(session_config_read(session->arena, encoded, &session->config));
    if (!session->config.timeout_ms)
        session->config.timeout_ms = session->master->default_timeout_ms;
    return NULL;
}

struct status *master_session_new(struct master *master, const Tensorflow__SessionConfig *config,
                                  struct master_session **session)
{
    struct master_session *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->client.object, master_session_destroy);
    new->master = master;
    snprintf(new->handle, sizeof new->handle, "%016" PRIx64, random_id());
    catalog_init(&new->compiled_steps, COMPILED_STEPS_MAX);
    catalog_init_limited(&new->callables, CALLABLES_MAX, "callables exist");
    catalog_init_limited(&new->partial_runs, PARTIAL_RUNS_MAX, "partial runs are unfinished");
    pthread_mutex_init(&new->lock, NULL);

    struct status *status = keep_config(new, config);
    if (status)
        object_unref(new);
    else
        *session = new;
    return status;
}

struct status *master_session_choose_tasks(struct master_session *session, struct cluster_task self)
{
    const Tensorflow__SessionConfig *config = session->config.fields;

    session->task_name = arena_printf(session->arena, TASK_FORMAT, self.job, self.index);
    if (!session->task_name)
        return arena_failure(session->arena);
    return device_set_choose(session->arena, session->cluster, self, config->device_filters,
                             config->n_device_filters, &session->device_set);
}

/* A task expires the sessions of a master that is idle and not connected, so it stays connected. */
static struct status *keep_channels(struct master_session *session)
{
    for (size_t i = 1; i < session->device_set.task_count; i++) {
        struct rpc_channel *channel;
        struct peer *peer;

        TRY(peers_begin_call(session->master->task->peers, &session->device_set.tasks[i].task,
                             &peer, &channel));
        peer_end_call(peer, false);
        object_unref(peer);
        TRY(arena_adopt(session->arena, channel));
    }
    return NULL;
}

struct status *master_session_take_devices(struct master_session *session)
{
    TRY(device_set_complete(session->arena, session->master->task, &session->device_set));
    return keep_channels(session);
}

struct placement master_session_placement(const struct master_session *session)
{
    return (struct placement){session->device_set.devices, session->device_set.device_count,
                              .is_soft = session->config.fields->allow_soft_placement};
}

struct status *master_session_unknown(const char *handle)
{
    return status_new(STATUS_ABORTED,
                      "Session %s is not found. Possibly, this master has restarted.", handle);
}

struct status *master_session_find(struct master *master, struct rpc_call *rpc, const char *handle,
                                   struct master_session **session)
{
    struct master_session *found = catalog_get(&master->sessions, span_of(handle));

    if (!found)
        return master_session_unknown(handle);
    found->client.last_used = clock_now();
    found->client.connection = rpc_connection(rpc);
    *session = found;
    return NULL;
}

struct status *master_session_begin_group(struct master *master, struct rpc_call *rpc,
                                          const char *handle, struct call_group **group)
{
    struct master_session *session;

    TRY(steps_check_serving(master->task->steps));
    TRY(master_session_find(master, rpc, handle, &session));

    struct status *status = call_group_new(master, session, group);
    object_unref(session);
    TRY(status);
    call_group_limit(*group, session->config.timeout_ms);
    if ((status = call_group_follow(*group, rpc)))
        call_group_end(*group);
    return status;
}

/* What is in its catalogs refers back to it, so it would never go by itself. */
void master_session_close(struct master_session *session, struct status *reason)
{
    pthread_mutex_lock(&session->master->lock);
    session->is_closed = true;
    pthread_mutex_unlock(&session->master->lock);

    call_groups_cancel(session->master, session, reason);
    catalog_close(&session->partial_runs);
    catalog_close(&session->callables);
    catalog_close(&session->compiled_steps);
    object_unref(session);
}

struct client_graph *master_session_graph(struct master_session *session)
{
    pthread_mutex_lock(&session->lock);
    struct client_graph *graph = object_ref(session->graph);
    pthread_mutex_unlock(&session->lock);
    return graph;
}

static struct status *out_of_date(const struct client_graph *graph, int64_t version)
{
    return status_new(STATUS_ABORTED, "Current version is %" PRId64 " but caller expected %" PRId64,
                      graph->version, version);
}

static void log_placement(const struct client_graph *graph, size_t first)
{
    for (size_t i = first; i < graph->def.n_node; i++)
        log_debug("%s (%s) is on %s", graph->graph.nodes[i].name, graph->def.node[i]->op,
                  graph->graph.nodes[i].device);
}

static struct status *extend(struct master_session *session, struct client_graph *previous,
                             const Tensorflow__GraphDef *more)
{
    struct status *status = NULL;
    struct client_graph *next;

    TRY(client_graph_extend(previous, more, master_session_placement(session),
                            session->config.keeps_control_flow, &next));
    if (session->config.fields->log_device_placement)
        log_placement(next, previous ? previous->def.n_node : 0);

    pthread_mutex_lock(&session->lock);
    if (session->graph == previous)
        session->graph = next;
    else
        status = out_of_date(session->graph, next->version - 1);
    pthread_mutex_unlock(&session->lock);
    object_unref(status ? next : previous);
    return status;
}

struct status *master_session_extend(struct master_session *session, int64_t version,
                                     const Tensorflow__GraphDef *more)
{
    struct client_graph *previous = master_session_graph(session);
    struct status *status = previous && previous->version != version
                                ? out_of_date(previous, version)
                                : extend(session, previous, more);

    object_unref(previous);
    return status;
}
