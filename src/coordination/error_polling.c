/* What an agent learns about the other tasks, and what it does about their failures. */
#include <semaphore.h>

#include "base/log.h"
#include "collectives/collectives.h"
#include "coordination/agent_state.h"

#define CENSUS_TIMEOUT (3 * SECOND)

/* The states of all coordinated tasks, as the leader has them. It lives in its arena. */
struct census {
    struct agent *agent;
    struct arena *arena;
    void (*taken)(struct census *census);
    struct status *status;
    struct listed_task *tasks;
    size_t count;
    sem_t ready;
};

/* Only they are lost. A parameter server goes on serving the other workers, whose clients would not
 * recover from an error that no failure of their own tasks explains. */
void agent_take_error(struct agent *agent, const struct listed_task *failed)
{
    struct status *reason = status_prefix(object_ref(failed->error),
                                          TASK_FORMAT " has failed: ", failed->job, failed->index);
    struct step *collectives = NULL;

    /* Unlike a context's own step, that of the eager collectives is replaced at the next update. */
    object_unref(collectives_eager_step(agent->task, &collectives));
    size_t aborted = steps_abort_involving(agent->task->steps, span_of(failed->job), failed->index,
                                           collectives, reason);
    object_unref(collectives);

    if (aborted)
        log_warning("aborted %zu steps: %s", aborted, reason->message);
    else
        log_debug("%s", reason->message);
    object_unref(reason);
}

static struct status *read_census(struct census *census, struct wire_reader reply)
{
    const Tensorflow__GetTaskStateResponse *response;

    TRY(message_decode(census->arena, &tensorflow__get_task_state_response__descriptor, reply,
                       &response));
    ARENA_TRY(census->arena, census->tasks, response->n_task_state);
    for (size_t i = 0; i < response->n_task_state; i++) {
        const Tensorflow__CoordinatedTaskStateInfo *info = response->task_state[i];
        struct listed_task task = {.job = info->task ? info->task->job_name : "",
                                   .index = info->task ? info->task->task_id : 0,
                                   .state = TASK_DISCONNECTED};

        if (info->state == TASK_CONNECTED) {
            task.state = TASK_CONNECTED;
        } else if (info->state == TASK_FAILED) {
            task.state = TASK_FAILED;
            task.error =
                status_from_peer(info->error_code, wire_reader_of(span_of(info->error_message)));
            TRY(arena_adopt(census->arena, task.error));
        }
        census->tasks[census->count++] = task;
    }
    return NULL;
}

static void census_answered(void *context, struct status *status, struct wire_reader reply)
{
    struct census *census = context;

    census->status = status ? status : read_census(census, reply);
    census->taken(census);
}

/* Calls `taken` unless it fails. */
static struct status *take_census(struct census *census)
{
    Tensorflow__GetTaskStateRequest request = TENSORFLOW__GET_TASK_STATE_REQUEST__INIT;
    const struct cluster_spec *tasks = census->agent->settings->tasks;
    Tensorflow__CoordinatedTask *names;

    ARENA_TRY(census->arena, names, tasks->count);
    ARENA_TRY(census->arena, request.source_task, tasks->count);
    for (size_t i = 0; i < tasks->count; i++) {
        names[i] = coordinated_task(&tasks->tasks[i]);
        request.source_task[request.n_source_task++] = &names[i];
    }
    agent_call(census->agent,
               (struct rpc_request){.path = COORDINATION_PATH("GetTaskState"),
                                    .timeout = CENSUS_TIMEOUT,
                                    .done = census_answered,
                                    .context = census},
               &request);
    return NULL;
}

/* Polling */

static void end_poll(struct agent *agent)
{
    pthread_mutex_lock(&agent->lock);
    agent->is_polling = false;
    pthread_mutex_unlock(&agent->lock);
    object_unref(agent);
}

static void take_errors(struct census *census)
{
    struct agent *agent = census->agent;

    for (size_t i = 0; i < census->count; i++)
        if (census->tasks[i].error)
            agent_take_error(agent, &census->tasks[i]);
    object_unref(census->status);
    object_unref(census->arena);
    end_poll(agent);
}

static struct status *look_for_errors(struct agent *agent, struct arena *arena)
{
    struct census *census;

    ARENA_TRY(arena, census, 1);
    *census = (struct census){agent, arena, take_errors};
    return take_census(census);
}

/* The answer does not name the task that failed, and may only be a stock leader's refusal to be
 * polled. The tasks' states settle both. */
static void polled(void *agent, struct status *status, UNUSED struct wire_reader reply)
{
    struct arena *arena = NULL;

    object_unref(status);
    if ((status = arena_new(&arena)) || (status = look_for_errors(agent, arena))) {
        object_unref(status);
        object_unref(arena);
        end_poll(agent);
    }
}

void agent_poll(struct agent *agent)
{
    Tensorflow__PollForErrorRequest request = TENSORFLOW__POLL_FOR_ERROR_REQUEST__INIT;

    request.source_task = &agent->name;
    agent_call(agent,
               (struct rpc_request){.path = COORDINATION_PATH("PollForError"),
                                    .done = polled,
                                    .context = object_ref(agent)},
               &request);
}

/* Reporting */

static void wake(struct census *census)
{
    sem_post(&census->ready);
}

struct status *agent_report(struct agent *agent, struct arena *arena,
                            struct coordination_report *report)
{
    struct census census = {agent, arena, wake};

    pthread_mutex_lock(&agent->lock);
    struct listed_task self = {agent->name.job_name, agent->name.task_id, agent->state,
                               object_ref(agent->error)};
    pthread_mutex_unlock(&agent->lock);
    if (self.error)
        TRY(arena_adopt(arena, self.error));
    report->self = self;

    sem_init(&census.ready, 0, 0);
    struct status *status = take_census(&census);
    while (!status && sem_wait(&census.ready) != 0)
        continue;
    sem_destroy(&census.ready);
    report->tasks = census.tasks;
    report->task_count = census.count;
    return status ? status : census.status;
}
