/* GetAliveTasks: a barrier that waits only for the tasks that are connected, so that all of them
 * learn the same answer. Calls that list the same tasks belong together. */
#include "base/memory.h"
#include "coordination/leader_state.h"

#define ALIVE_QUERIES_MAX 256

struct alive_query {
    struct list link, waiters;
    unsigned char attendance[]; /* by position */
};

static void alive_query_free(struct leader *leader, struct alive_query *query)
{
    list_remove(&query->link);
    leader->alive_query_count--;
    bulk_free(query, sizeof *query + leader->task_count);
}

static bool is_complete(const struct leader *leader, const struct alive_query *query)
{
    for (size_t i = 0; i < leader->task_count; i++)
        if (query->attendance[i] == EXPECTED && leader->tasks[i].state == TASK_CONNECTED)
            return false;
    return true;
}

static struct status *list_alive(const struct leader *leader, const struct alive_query *query,
                                 struct cluster_spec **alive)
{
    struct buffer names = {0};

    for (size_t i = 0; i < leader->task_count; i++)
        if (query->attendance[i] == ARRIVED && leader->tasks[i].state == TASK_CONNECTED)
            buffer_append(&names, leader->tasks[i].name, sizeof(struct cluster_task));

    struct status *status = buffer_status(&names);
    if (!status)
        status = cluster_spec_new((const void *)names.data,
                                  names.size / sizeof(struct cluster_task), alive);
    buffer_done(&names);
    return status;
}

static void end_if_complete(struct leader *leader, struct alive_query *query)
{
    struct cluster_spec *alive = NULL;

    if (!is_complete(leader, query))
        return;

    struct status *status = list_alive(leader, query, &alive);
    LIST_EACH (waiter, &query->waiters, struct waiter, link)
        waiter->alive = object_ref(alive);
    waiters_answer(leader, &query->waiters, status);
    object_unref(status);
    object_unref(alive);
    alive_query_free(leader, query);
}

void alive_queries_check(struct leader *leader)
{
    LIST_EACH (query, &leader->alive_queries, struct alive_query, link)
        end_if_complete(leader, query);
}

void alive_queries_fail(struct leader *leader, struct status *status)
{
    LIST_EACH (query, &leader->alive_queries, struct alive_query, link) {
        waiters_answer(leader, &query->waiters, status);
        alive_query_free(leader, query);
    }
}

/* A task that is not in the cluster is not alive, and so is left out. */
static struct status *alive_query_new(struct leader *leader, task_name *const *names, size_t count,
                                      struct alive_query **query)
{
    size_t size = sizeof(struct alive_query) + leader->task_count;
    void *block;

    TRY(bulk_alloc(size, &block));
    struct alive_query *new = memset(block, 0, size);
    list_init(&new->waiters);
    list_append(&leader->alive_queries, &new->link);
    leader->alive_query_count++;
    for (size_t i = 0; i < count; i++) {
        size_t position = task_position(leader, names[i]);

        if (position != NO_TASK)
            new->attendance[position] = EXPECTED;
    }
    *query = new;
    return NULL;
}

/* The oldest that lists the same tasks, which may be `query` itself. */
static struct alive_query *first_like(const struct leader *leader, struct alive_query *query)
{
    LIST_EACH (other, &leader->alive_queries, struct alive_query, link) {
        size_t same = 0;

        while (same < leader->task_count &&
               (other->attendance[same] == NOT_INVITED) == (query->attendance[same] == NOT_INVITED))
            same++;
        if (same == leader->task_count)
            return other;
    }
    return query;
}

static struct status *join_query(struct leader *leader,
                                 const Tensorflow__GetAliveTasksRequest *request,
                                 struct waiter *waiter)
{
    struct alive_query *new;
    struct task_record *task;

    TRY(task_record_find(leader, request->requesting_task, &task));
    TRY(alive_query_new(leader, request->tasks, request->n_tasks, &new));

    struct alive_query *query = first_like(leader, new);
    unsigned char *attendance = &query->attendance[task - leader->tasks];
    struct status *refusal = NULL;
    if (*attendance == NOT_INVITED)
        refusal = invalid_argument(TASK_FORMAT " is not among the tasks that it asks about",
                                   TASK_ARGS(task));
    else if (query == new && leader->alive_query_count > ALIVE_QUERIES_MAX)
        refusal = status_new(STATUS_RESOURCE_EXHAUSTED,
                             "%d groups of tasks are waiting to learn who is alive, the limit",
                             ALIVE_QUERIES_MAX);
    if (refusal || query != new)
        alive_query_free(leader, new);
    TRY(refusal);

    *attendance = ARRIVED;
    waiter_park(leader, &query->waiters, waiter);
    if (waiter->is_parked)
        end_if_complete(leader, query);
    return NULL;
}

void leader_await_alive(struct leader *leader, const Tensorflow__GetAliveTasksRequest *request,
                        struct waiter *waiter)
{
    leader_lock(leader);
    struct status *status = join_query(leader, request, waiter);
    if (status)
        waiter_answer(leader, waiter, status);
    leader_unlock(leader);
}
