/* The inside of leader.h. For this folder, and only between leader_lock and leader_unlock. */
#pragma once

#include "base/map.h"
#include "coordination/leader.h"

/* Tasks are known by their position among the coordinated ones. */
struct task_record {
    const struct cluster_task *name;
    enum task_state state;
    struct status *error;
    uint64_t incarnation;
    int64_t expires; /* heartbeats are expected, or after signing off tolerated, until then */
    bool is_recoverable, has_brought_devices;
    struct buffer devices;
    struct list poll; /* at most one waiter */
};

/* Images have these numbers, and those of the built-in barriers. */
enum attendance {
    NOT_INVITED,
    EXPECTED,
    ARRIVED
};

/* One use at a time, each with the next counter and the same tasks. */
struct barrier {
    struct map_entry entry;
    struct list link, waiters;
    const char *id;
    uint64_t counter;
    int64_t deadline;
    size_t invited, missing;
    bool has_ended;
    struct status *result;
    unsigned char attendance[]; /* by position; then the id */
};

/* The barriers that the leader holds on its own account, once each. */
enum builtin_barrier {
    BUILTIN_REGISTRATION,
    BUILTIN_DEVICES,
    BUILTIN_SHUTDOWN,
    BUILTIN_COUNT
};

struct leader {
    struct object object;
    struct coordination_settings *settings;
    struct timers *timers;
    struct peers *peers;
    uint64_t incarnation;
    struct cancellation stopping;
    size_t task_count;

    pthread_mutex_t lock;
    const struct cluster_spec *cluster;
    struct timer timer;
    int64_t next_check;
    struct list answered; /* waiters to be told once the lock is released */
    size_t parked;

    struct task_record *tasks;
    struct list alive_queries;
    size_t alive_query_count;

    struct map barriers;
    struct list open_barriers, ended_barriers; /* the second: oldest first */
    bool has_forgotten_barriers;

    struct barrier *builtin[BUILTIN_COUNT];
    bool is_concluded[BUILTIN_COUNT];
    struct record *devices;
    size_t devices_size;

    struct map records;
    size_t records_size;
    struct list key_waiters;
};

#define NO_TASK SIZE_MAX
#define TASK_ARGS(task) (task)->name->job, (task)->name->index

/* leader.c */

void leader_lock(struct leader *leader);

/* Concludes the built-in barriers that have ended, and then tells the waiters that have an answer.
 */
void leader_unlock(struct leader *leader);

/* Has heartbeats and barriers checked no later than `when`. */
void leader_check_at(struct leader *leader, int64_t when);

void waiter_park(struct leader *leader, struct list *list, struct waiter *waiter);

/* It may be parked or not. The first consumes `status` and the second borrows it. */
void waiter_answer(struct leader *leader, struct waiter *waiter, struct status *status);
void waiters_answer(struct leader *leader, struct list *waiters, struct status *status);

/* task_states.c */

size_t task_position(const struct leader *leader, const task_name *name);
MUST_USE struct status *task_record_find(struct leader *leader, const task_name *name,
                                         struct task_record **task);
void task_record_connect(struct leader *leader, struct task_record *task);
MUST_USE struct status *task_record_disconnect(struct leader *leader, struct task_record *task);

/* Borrows `error`. The first only records it; the second only tells the other tasks. */
void task_record_fail(struct leader *leader, struct task_record *task, struct status *error);
void task_states_spread(struct leader *leader, const struct task_record *source,
                        struct status *error, bool is_reported);

/* Fails the tasks that have been silent for too long. */
void task_states_check(struct leader *leader, int64_t now);

/* barriers.c */

/* An open one to which nobody is invited, and that is under no name yet. */
MUST_USE struct status *barrier_new(struct leader *leader, const char *id,
                                    struct barrier **barrier);

/* A barrier of all tasks that no client can name. It has begun, and may have failed already. */
MUST_USE struct status *barrier_new_private(struct leader *leader, const char *id, int64_t timeout,
                                            bool with_recoverable, struct barrier **barrier);
void barrier_free(struct leader *leader, struct barrier *barrier);
void barrier_arrive(struct leader *leader, struct barrier *barrier, size_t position,
                    struct waiter *waiter);

/* The task has gone, for this reason: no barrier goes on counting on it. */
void barriers_lose_task(struct leader *leader, size_t position, const char *reason);
void barriers_check(struct leader *leader, int64_t now);

/* builtin_barriers.c */

void builtin_barrier_arrive(struct leader *leader, enum builtin_barrier which,
                            const struct task_record *task, struct waiter *waiter);
void builtin_barriers_conclude(struct leader *leader);

/* alive_tasks.c */

/* Ends those that wait for no connected task any more. */
void alive_queries_check(struct leader *leader);
void alive_queries_fail(struct leader *leader, struct status *status);

/* store.c */

/* The caller fills in the value, at `room`. */
MUST_USE struct status *record_new(struct span key, size_t value_size, char **room,
                                   struct record **record);
void store_clear(struct leader *leader);
void store_each(const struct leader *leader,
                void (*visit)(const struct record *record, void *context), void *context);
