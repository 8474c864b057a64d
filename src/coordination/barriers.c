/* Barriers. One that has ended is remembered, for the counter of its next use and for a task that
 * comes late, until there are too many. */
#include "base/memory.h"
#include "coordination/leader_state.h"

#define BARRIERS_MAX ((size_t)16384)
#define ATTENDANCE_SIZE_MAX (64 * MIB) /* of all barriers together */
#define STRAGGLERS_NAMED 10

#define BARRIER_FORMAT "barrier \"%s\" (use %llu)"
#define BARRIER_ARGS(barrier) (barrier)->id, (unsigned long long)(barrier)->counter

static size_t barrier_size(const struct leader *leader, const char *id)
{
    return sizeof(struct barrier) + leader->task_count + strlen(id) + 1;
}

struct status *barrier_new(struct leader *leader, const char *id, struct barrier **barrier)
{
    void *block;

    TRY(bulk_alloc(barrier_size(leader, id), &block));
    struct barrier *new = memset(block, 0, barrier_size(leader, id));
    new->id = memcpy(new->attendance + leader->task_count, id, strlen(id) + 1);
    new->deadline = NEVER;
    list_init(&new->waiters);
    list_append(&leader->open_barriers, &new->link);
    *barrier = new;
    return NULL;
}

void barrier_free(struct leader *leader, struct barrier *barrier)
{
    list_remove(&barrier->link);
    object_unref(barrier->result);
    bulk_free(barrier, barrier_size(leader, barrier->id));
}

static void move_to(struct list *list, struct barrier *barrier)
{
    list_remove(&barrier->link);
    list_append(list, &barrier->link);
}

/* Consumes `result`. */
static void end(struct leader *leader, struct barrier *barrier, struct status *result)
{
    object_unref(barrier->result);
    barrier->result = result;
    barrier->has_ended = true;
    move_to(&leader->ended_barriers, barrier);
    waiters_answer(leader, &barrier->waiters, result);
}

static void invite(struct barrier *barrier, size_t position)
{
    barrier->invited += barrier->attendance[position] == NOT_INVITED;
    barrier->attendance[position] = EXPECTED;
}

/* No names stand for all tasks. */
static struct status *invite_all(struct leader *leader, struct barrier *barrier,
                                 task_name *const *names, size_t count)
{
    struct task_record *task;

    for (size_t i = 0; i < count; i++)
        TRY(task_record_find(leader, names[i], &task));
    for (size_t i = 0; i < (count ? count : leader->task_count); i++)
        invite(barrier, count ? task_position(leader, names[i]) : i);
    return NULL;
}

static struct status *begin(struct leader *leader, struct barrier *barrier, int64_t timeout)
{
    barrier->has_ended = false;
    barrier->missing = barrier->invited;
    barrier->deadline = clock_now() + timeout;
    move_to(&leader->open_barriers, barrier);
    leader_check_at(leader, barrier->deadline);

    for (size_t i = 0; i < leader->task_count; i++) {
        const struct task_record *task = &leader->tasks[i];

        if (barrier->attendance[i] == NOT_INVITED)
            continue;
        barrier->attendance[i] = EXPECTED;
        if (task->error && !task->is_recoverable)
            return status_new(STATUS_INTERNAL, TASK_FORMAT " failed before " BARRIER_FORMAT ": %s",
                              TASK_ARGS(task), BARRIER_ARGS(barrier), task->error->message);
    }
    return NULL;
}

struct status *barrier_new_private(struct leader *leader, const char *id, int64_t timeout,
                                   bool with_recoverable, struct barrier **barrier)
{
    TRY(barrier_new(leader, id, barrier));
    for (size_t i = 0; i < leader->task_count; i++)
        if (with_recoverable || !leader->tasks[i].is_recoverable)
            invite(*barrier, i);

    struct status *failure = begin(leader, *barrier, timeout);
    if (failure)
        end(leader, *barrier, failure);
    return NULL;
}

static void take_back_arrival(struct leader *leader, struct barrier *barrier, size_t position,
                              const char *reason)
{
    if (barrier->attendance[position] != ARRIVED)
        return;
    barrier->attendance[position] = EXPECTED;
    barrier->missing++;
    LIST_EACH (waiter, &barrier->waiters, struct waiter, link)
        if (waiter->position == position)
            waiter_answer(leader, waiter,
                          status_new(STATUS_CANCELLED, "the task has left " BARRIER_FORMAT ": %s",
                                     BARRIER_ARGS(barrier), reason));
}

void barrier_arrive(struct leader *leader, struct barrier *barrier, size_t position,
                    struct waiter *waiter)
{
    waiter->counter = barrier->counter;
    waiter->position = position;
    if (barrier->has_ended) {
        waiter_answer(leader, waiter, object_ref(barrier->result));
        return;
    }
    take_back_arrival(leader, barrier, position, "it has come again");
    waiter_park(leader, &barrier->waiters, waiter);
    if (barrier->attendance[position] == NOT_INVITED)
        return;
    barrier->attendance[position] = ARRIVED;
    if (!--barrier->missing)
        end(leader, barrier, NULL);
}

void barriers_lose_task(struct leader *leader, size_t position, const char *reason)
{
    const struct task_record *task = &leader->tasks[position];

    LIST_EACH (barrier, &leader->open_barriers, struct barrier, link) {
        if (task->is_recoverable)
            take_back_arrival(leader, barrier, position, reason);
        else if (barrier->attendance[position] != NOT_INVITED)
            end(leader, barrier,
                status_new(STATUS_INTERNAL, BARRIER_FORMAT " has lost " TASK_FORMAT ": %s",
                           BARRIER_ARGS(barrier), TASK_ARGS(task), reason));
    }
}

static struct status *timed_out(const struct leader *leader, const struct barrier *barrier)
{
    struct status *status =
        status_new(STATUS_DEADLINE_EXCEEDED,
                   BARRIER_FORMAT " timed out without %zu of %zu tasks:", BARRIER_ARGS(barrier),
                   barrier->missing, barrier->invited);

    for (size_t i = 0, named = 0; i < leader->task_count && named < STRAGGLERS_NAMED; i++) {
        if (barrier->attendance[i] == EXPECTED) {
            status = status_suffix(status, " " TASK_FORMAT, TASK_ARGS(&leader->tasks[i]));
            named++;
        }
    }
    return status;
}

void barriers_check(struct leader *leader, int64_t now)
{
    LIST_EACH (barrier, &leader->open_barriers, struct barrier, link) {
        if (barrier->deadline > now)
            leader_check_at(leader, barrier->deadline);
        else
            end(leader, barrier, timed_out(leader, barrier));
    }
}

/* The barriers that clients name */

static struct barrier *find(const struct leader *leader, const char *id)
{
    return MAP_FIND(&leader->barriers, id, strlen(id), struct barrier, entry);
}

static struct status *make_room(struct leader *leader)
{
    size_t limit = MIN(BARRIERS_MAX, ATTENDANCE_SIZE_MAX / (leader->task_count + 1));

    if (map_count(&leader->barriers) < limit)
        return NULL;
    LIST_EACH (barrier, &leader->ended_barriers, struct barrier, link) {
        if (find(leader, barrier->id) == barrier) {
            map_remove(&leader->barriers, &barrier->entry);
            barrier_free(leader, barrier);
            leader->has_forgotten_barriers = true;
            return NULL;
        }
    }
    return status_new(STATUS_RESOURCE_EXHAUSTED, "%zu barriers are open, which is the limit",
                      limit);
}

/* A new one is at use 0, which the caller must begin or end. */
static struct status *find_or_add(struct leader *leader, const char *id, uint64_t counter,
                                  struct barrier **barrier)
{
    struct barrier *new;

    if ((*barrier = find(leader, id)))
        return NULL;
    if (strlen(id) > BARRIER_ID_MAX)
        return invalid_argument("a barrier's id is over %d bytes", BARRIER_ID_MAX);
    TRY(make_room(leader));
    TRY(barrier_new(leader, id, &new));
    /* It may be one that was forgotten, and only its tasks know how often they have used it. */
    if (leader->has_forgotten_barriers)
        new->counter = counter;

    struct status *status = map_insert(&leader->barriers, &new->entry, new->id, strlen(id));
    if (status)
        barrier_free(leader, new);
    else
        *barrier = new;
    return status;
}

static bool is_invited(const struct barrier *barrier, size_t position)
{
    return position != NO_TASK && barrier->attendance[position] != NOT_INVITED;
}

static struct status *check_tasks(const struct leader *leader, const struct barrier *barrier,
                                  const Tensorflow__BarrierRequest *request)
{
    bool agrees = barrier->invited == (request->n_tasks ? request->n_tasks : leader->task_count);

    for (size_t i = 0; agrees && i < request->n_tasks; i++)
        agrees = is_invited(barrier, task_position(leader, request->tasks[i]));
    if (!agrees)
        return invalid_argument("the callers of " BARRIER_FORMAT " list different tasks",
                                BARRIER_ARGS(barrier));
    if (!is_invited(barrier, task_position(leader, request->source_task)))
        return invalid_argument("a task has come to " BARRIER_FORMAT " that is not part of it",
                                BARRIER_ARGS(barrier));
    return NULL;
}

/* Begins the next use if that is what the request is for. What is wrong with a request fails the
 * barrier for everyone, since the tasks have fallen out of step. */
static struct status *admit(struct leader *leader, struct barrier *barrier,
                            const Tensorflow__BarrierRequest *request)
{
    uint64_t counter = (uint64_t)request->counter;
    bool is_new = !barrier->has_ended && !barrier->invited;

    /* A task that may restart has then lost count, and joins whichever use is due. */
    if (!counter && request->source_task && request->source_task->recoverable)
        counter = barrier->counter + barrier->has_ended;

    if (is_new ? counter == barrier->counter
               : barrier->has_ended && counter == barrier->counter + 1) {
        barrier->counter = counter;
        if (!barrier->invited)
            TRY(invite_all(leader, barrier, request->tasks, request->n_tasks));
        TRY(begin(leader, barrier, coordination_duration(request->barrier_timeout_in_ms)));
    }
    if (counter != barrier->counter)
        return status_new(STATUS_INTERNAL,
                          "a task has asked for use %llu of " BARRIER_FORMAT
                          ": it or the leader has restarted, or a task has fallen far behind",
                          (unsigned long long)counter, BARRIER_ARGS(barrier));
    /* One that was cancelled before any task came has no tasks to compare. */
    return barrier->has_ended && !barrier->invited ? NULL : check_tasks(leader, barrier, request);
}

void leader_await_barrier(struct leader *leader, const Tensorflow__BarrierRequest *request,
                          struct waiter *waiter)
{
    struct barrier *barrier;

    leader_lock(leader);
    struct status *status =
        find_or_add(leader, request->barrier_id, (uint64_t)request->counter, &barrier);
    if (status) {
        waiter->counter = (uint64_t)request->counter - 1; /* so that the task asks the same again */
        waiter_answer(leader, waiter, status);
    } else {
        if ((status = admit(leader, barrier, request)))
            end(leader, barrier, status);
        barrier_arrive(leader, barrier, task_position(leader, request->source_task), waiter);
    }
    leader_unlock(leader);
}

static struct status *cancel(struct leader *leader, const char *id, const task_name *name,
                             uint64_t *counter)
{
    uint64_t wanted = *counter;
    struct barrier *barrier;

    if (!find(leader, id) && wanted && !leader->has_forgotten_barriers)
        return failed_precondition("barrier \"%s\" has never been used", id);
    TRY(find_or_add(leader, id, wanted, &barrier));
    *counter = barrier->counter;
    if (barrier->counter != wanted || barrier->has_ended)
        return failed_precondition("use %llu cannot be cancelled: " BARRIER_FORMAT " %s",
                                   (unsigned long long)wanted, BARRIER_ARGS(barrier),
                                   barrier->has_ended ? "has ended" : "is open");
    end(leader, barrier,
        status_new(STATUS_CANCELLED, BARRIER_FORMAT " was cancelled by " TASK_FORMAT,
                   BARRIER_ARGS(barrier), name ? name->job_name : "", name ? name->task_id : 0));
    return NULL;
}

struct status *leader_cancel_barrier(struct leader *leader, const char *id, const task_name *name,
                                     uint64_t *counter)
{
    leader_lock(leader);
    struct status *status = cancel(leader, id, name, counter);
    leader_unlock(leader);
    return status;
}
