#include "master/internal.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/memory.h"
#include "master/call_group.h"
#include "master/session.h"

#define MASTER_SESSIONS_MAX 10000
#define REMEMBERED_REQUESTS 10000
#define CHORE_TIMEOUT MINUTE
#define CHORE_TIME_AT_STOP SECOND

static struct status stopped = STATUS_CONSTANT(STATUS_UNAVAILABLE, "the master is stopping");

static void give_up_chores(struct timer *timer)
{
    cancellation_cancel(&CONTAINER_OF(timer, struct master, give_up)->chores, &stopped);
}

struct status *master_new(struct server *server, struct master **master)
{
    struct master *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->server = server;
    new->worker = server->worker;
    catalog_init_limited(&new->sessions, MASTER_SESSIONS_MAX, "sessions are open");
    cancellation_init(&new->chores);
    timer_init(&new->give_up, give_up_chores);
    pthread_mutex_init(&new->lock, NULL);
    pthread_cond_init(&new->became_idle, NULL);
    list_init(&new->groups);

    struct status *status = recent_init(&new->request_ids, REMEMBERED_REQUESTS);
    if (status)
        master_free(new);
    else
        *master = new;
    return status;
}

void master_stop(struct master *master)
{
    pthread_mutex_lock(&master->lock);
    master->is_stopped = true;
    pthread_mutex_unlock(&master->lock);

    call_groups_cancel(master, NULL, &stopped);
    master_close_sessions(master, &stopped);
    catalog_close(&master->sessions);

    pthread_mutex_lock(&master->lock);
    while (!list_is_empty(&master->groups))
        pthread_cond_wait(&master->became_idle, &master->lock);
    pthread_mutex_unlock(&master->lock);
    timer_set(master->worker->timers, &master->give_up, clock_now() + CHORE_TIME_AT_STOP);
}

void master_free(struct master *master)
{
    if (!master)
        return;
    timer_stop_and_wait(master->worker->timers, &master->give_up);
    catalog_done(&master->sessions);
    recent_done(&master->request_ids);
    cancellation_done(&master->chores);
    pthread_cond_destroy(&master->became_idle);
    pthread_mutex_destroy(&master->lock);
    mem_free(master);
}

struct status *master_check_id(struct master *master, int64_t id, const char *method)
{
    pthread_mutex_lock(&master->lock);
    bool is_new = !id || recent_add(&master->request_ids, (uint64_t)id);
    pthread_mutex_unlock(&master->lock);

    if (is_new)
        return NULL;
    return status_new(STATUS_ABORTED,
                      "The same %s (Master) request was received twice. request_id: %" PRId64,
                      method, id);
}

static void chore_ended(void *path, struct status *status, UNUSED struct wire_reader reply)
{
    if (status)
        log_debug("%s failed: %s", (const char *)path, status->message);
    object_unref(status);
}

void master_send_chore(struct master *master, const struct cluster_task *task, const char *path,
                       const void *request)
{
    struct wire_writer message = {0};

    message_encode(&message, request);
    peers_send(master->server->peers, task,
               &(struct rpc_request){.path = path,
                                     .cancellation = &master->chores,
                                     .timeout = CHORE_TIMEOUT,
                                     .done = chore_ended,
                                     .context = (void *)path},
               &message);
}

static void close_swept(struct list *swept, struct status *reason)
{
    for (struct master_session *session; (session = catalog_next_swept(swept));)
        master_session_close(session, reason);
}

void master_close_sessions(struct master *master, struct status *reason)
{
    struct list swept = LIST_INIT(swept);

    catalog_sweep(&master->sessions, NULL, NULL, &swept);
    close_swept(&swept, reason);
}

static bool is_abandoned(void *counted, void *context)
{
    const struct master_session *session = counted;
    const struct expiry *expiry = context;

    return expiry_is_due(expiry, (struct client_trace){0, session->connection, session->last_used});
}

void master_expire(struct master *master, const struct expiry *expiry)
{
    static struct status expired = STATUS_CONSTANT(
        STATUS_ABORTED, "the session has expired: its client was gone for server.expire_after");
    struct list swept = LIST_INIT(swept);

    catalog_sweep(&master->sessions, is_abandoned, (void *)expiry, &swept);
    close_swept(&swept, &expired);
}

struct master_stats master_stats(struct master *master)
{
    return (struct master_stats){catalog_count(&master->sessions), master->compilations};
}
