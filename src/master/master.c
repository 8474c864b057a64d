#include "master/internal.h"

#include "base/log.h"
#include "master/call_group.h"
#include "master/session.h"
#include "task/sample.h"

#define MASTER_SESSIONS_MAX 10000
#define REMEMBERED_REQUESTS 10000
#define CHORE_TIMEOUT MINUTE
#define CHORE_TIME_AT_STOP SECOND

static struct status stopped = STATUS_CONSTANT(STATUS_UNAVAILABLE, "the master is stopping");

static void give_up_chores(struct timer *timer)
{
    cancellation_cancel(&CONTAINER_OF(timer, struct master, give_up)->chores, &stopped);
}

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    struct master *master = self;

    master->task = task;
    catalog_init_limited(&master->sessions, MASTER_SESSIONS_MAX, "sessions are open");
    cancellation_init(&master->chores);
    timer_init(&master->give_up, give_up_chores);
    pthread_mutex_init(&master->lock, NULL);
    pthread_cond_init(&master->became_idle, NULL);
    list_init(&master->groups);
    return request_ids_init(&master->request_ids, REMEMBERED_REQUESTS);
}

/* Closes every session, and returns when all their work has ended. */
static void stop(void *self)
{
    struct master *master = self;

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
    timer_set(master->task->timers, &master->give_up, clock_now() + CHORE_TIME_AT_STOP);
}

static void done(void *self)
{
    struct master *master = self;

    timer_stop_and_wait(master->task->timers, &master->give_up);
    catalog_done(&master->sessions);
    request_ids_done(&master->request_ids);
    cancellation_done(&master->chores);
    pthread_cond_destroy(&master->became_idle);
    pthread_mutex_destroy(&master->lock);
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

    if (master->task->lives_elsewhere)
        return;
    message_encode(&message, request);
    peers_send(master->task->peers, task,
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

static bool is_abandoned(void *counted, void *patience)
{
    const struct master_session *session = counted;

    return clients_has_abandoned(session->master->task->clients, &session->client,
                                 *(int64_t *)patience);
}

static void expire(void *self, int64_t patience)
{
    static struct status expired = STATUS_CONSTANT(
        STATUS_ABORTED, "the session has expired: its client was gone for server.expire_after");
    struct list swept = LIST_INIT(swept);

    if (patience)
        catalog_sweep(&((struct master *)self)->sessions, is_abandoned, &patience, &swept);
    close_swept(&swept, &expired);
}

static void count(void *self, struct sample *sample)
{
    struct master *master = self;

    sample_add(sample, "master_sessions", GAUGE, catalog_count(&master->sessions),
               "Sessions of which this task is the master");
    sample_add(sample, "master_compilations", TOTAL, master->compilations,
               "Signatures that were not cached");
}

static struct status *configure(void *self, const struct live_options *options)
{
    ((struct master *)self)->default_timeout_ms =
        (options->operation_timeout + MILLISECOND - 1) / MILLISECOND;
    return NULL;
}

const struct feature master_feature = {
    .services = {&master_service},
    .size = sizeof(struct master),
    .init = init,
    .configure = configure,
    .start = master_drop_stale,
    .stop = stop,
    .done = done,
    .name = "master",
    .save = master_save,
    .load = master_load,
    .expire = expire,
    .count = count,
    .list_waits = call_groups_list_waits,
};
