/* The leader's life, its lock and its clock. */
#include "base/hash.h"
#include "base/memory.h"
#include "coordination/leader_state.h"

/* A check visits every task, so deadlines that lie close together share one. */
#define CHECK_INTERVAL (20 * MILLISECOND)

void leader_lock(struct leader *leader)
{
    pthread_mutex_lock(&leader->lock);
}

void leader_unlock(struct leader *leader)
{
    struct list answered = LIST_INIT(answered);

    builtin_barriers_conclude(leader);
    list_move_all(&answered, &leader->answered);
    pthread_mutex_unlock(&leader->lock);
    LIST_EACH (waiter, &answered, struct waiter, link)
        waiter->answered(waiter);
}

void waiter_park(struct leader *leader, struct list *list, struct waiter *waiter)
{
    struct status *stopped = cancellation_reason(&leader->stopping);

    list_append(list, &waiter->link);
    waiter->is_parked = true;
    leader->parked++;
    if (stopped)
        waiter_answer(leader, waiter, object_ref(stopped));
}

static bool unpark(struct leader *leader, struct waiter *waiter)
{
    if (!waiter->is_parked)
        return false;
    list_remove(&waiter->link);
    waiter->is_parked = false;
    leader->parked--;
    return true;
}

void waiter_answer(struct leader *leader, struct waiter *waiter, struct status *status)
{
    unpark(leader, waiter);
    waiter->status = status;
    list_append(&leader->answered, &waiter->link);
}

void waiters_answer(struct leader *leader, struct list *waiters, struct status *status)
{
    LIST_EACH (waiter, waiters, struct waiter, link)
        waiter_answer(leader, waiter, object_ref(status));
}

bool leader_withdraw(struct leader *leader, struct waiter *waiter)
{
    leader_lock(leader);
    bool was_waiting = unpark(leader, waiter);
    leader_unlock(leader);
    return was_waiting;
}

void leader_check_at(struct leader *leader, int64_t when)
{
    if (when >= leader->next_check || cancellation_reason(&leader->stopping))
        return;
    leader->next_check = when;
    timer_set(leader->timers, &leader->timer, when + CHECK_INTERVAL);
}

static void check(struct timer *timer)
{
    struct leader *leader = CONTAINER_OF(timer, struct leader, timer);

    leader_lock(leader);
    leader->next_check = NEVER;
    task_states_check(leader, clock_now());
    barriers_check(leader, clock_now());
    leader_unlock(leader);
}

static void leader_destroy(void *self)
{
    struct leader *leader = self;

    map_clear(&leader->barriers);
    list_move_all(&leader->ended_barriers, &leader->open_barriers);
    LIST_EACH (barrier, &leader->ended_barriers, struct barrier, link)
        barrier_free(leader, barrier);
    alive_queries_fail(leader, NULL);
    store_clear(leader);
    for (size_t i = 0; i < leader->task_count; i++) {
        object_unref(leader->tasks[i].error);
        buffer_done(&leader->tasks[i].devices);
    }
    object_unref(leader->devices);
    object_unref(leader->cluster);
    object_unref(leader->settings);
    cancellation_done(&leader->stopping);
    pthread_mutex_destroy(&leader->lock);
    bulk_free(leader, sizeof *leader + leader->task_count * sizeof *leader->tasks);
}

struct status *leader_new(struct coordination_settings *settings, struct timers *timers,
                          struct peers *peers, struct leader **leader)
{
    const struct cluster_spec *names = settings->tasks;
    void *block;

    TRY(bulk_alloc(sizeof(struct leader) + names->count * sizeof(struct task_record), &block));
    struct leader *new = block;
    *new = (struct leader){.settings = object_ref(settings),
                           .timers = timers,
                           .peers = peers,
                           .incarnation = random_id(),
                           .task_count = names->count,
                           .cluster = object_ref(settings->cluster),
                           .next_check = NEVER,
                           .tasks = (struct task_record *)(new + 1)};
    object_init(&new->object, leader_destroy);
    cancellation_init(&new->stopping);
    pthread_mutex_init(&new->lock, NULL);
    timer_init(&new->timer, check);
    list_init(&new->answered);
    list_init(&new->alive_queries);
    list_init(&new->open_barriers);
    list_init(&new->ended_barriers);
    list_init(&new->key_waiters);
    for (size_t i = 0; i < names->count; i++) {
        new->tasks[i] = (struct task_record){.name = &names->tasks[i], .state = TASK_DISCONNECTED};
        list_init(&new->tasks[i].poll);
    }
    *leader = new;
    return NULL;
}

void leader_stop(struct leader *leader)
{
    static struct status stopped =
        STATUS_CONSTANT(STATUS_UNAVAILABLE, "the coordination leader has stopped");

    cancellation_cancel(&leader->stopping, &stopped);
    leader_lock(leader);
    waiters_answer(leader, &leader->key_waiters, &stopped);
    LIST_EACH (barrier, &leader->open_barriers, struct barrier, link)
        waiters_answer(leader, &barrier->waiters, &stopped);
    for (size_t i = 0; i < leader->task_count; i++)
        waiters_answer(leader, &leader->tasks[i].poll, &stopped);
    alive_queries_fail(leader, &stopped);
    leader_unlock(leader);
    timer_stop_and_wait(leader->timers, &leader->timer);
}

void leader_set_cluster(struct leader *leader, const struct cluster_spec *cluster)
{
    leader_lock(leader);
    object_unref(leader->cluster);
    leader->cluster = object_ref(cluster);
    leader_unlock(leader);
}

uint64_t leader_incarnation(const struct leader *leader)
{
    return leader->incarnation;
}
