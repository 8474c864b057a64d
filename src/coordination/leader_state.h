/* The inside of leader.h. For this folder, and only between leader_lock and leader_unlock. */
#pragma once

#include "base/map.h"
#include "coordination/leader.h"

/* Tasks are known by their position among the coordinated ones. */
struct task {
    const struct cluster_task *name;
    enum task_state state;
    struct status *error;
    uint64_t incarnation;
    int64_t expires; /* heartbeats are expected, or after signing off tolerated, until then */
    bool is_recoverable, has_brought_devices;
    struct text devices;
    struct list poll; /* at most one waiter */
};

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
enum ceremony {
    CEREMONY_REGISTRATION,
    CEREMONY_DEVICES,
    CEREMONY_SHUTDOWN,
    CEREMONY_COUNT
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

    struct task *tasks;
    struct list roll_calls;
    size_t roll_call_count;

    struct map barriers;
    struct list open_barriers, ended_barriers; /* the second: oldest first */
    bool has_forgotten_barriers;

    struct barrier *ceremonies[CEREMONY_COUNT];
    bool is_concluded[CEREMONY_COUNT];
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

/* Concludes the ceremonies that have ended, and then tells the waiters that have an answer. */
void leader_unlock(struct leader *leader);

/* Has heartbeats and barriers checked no later than `when`. */
void leader_check_at(struct leader *leader, int64_t when);

void waiter_park(struct leader *leader, struct list *list, struct waiter *waiter);

/* It may be parked or not. The first consumes `status` and the second borrows it. */
void waiter_answer(struct leader *leader, struct waiter *waiter, struct status *status);
void waiters_answer(struct leader *leader, struct list *waiters, struct status *status);

/* roster.c */

size_t roster_position(const struct leader *leader, const task_name *name);
MUST_USE struct status *roster_find(struct leader *leader, const task_name *name,
                                    struct task **task);
void roster_connect(struct leader *leader, struct task *task);
MUST_USE struct status *roster_disconnect(struct leader *leader, struct task *task);

/* Borrows `error`. The first only records it; the second only tells the other tasks. */
void roster_fail(struct leader *leader, struct task *task, struct status *error);
void roster_spread(struct leader *leader, const struct task *source, struct status *error,
                   bool is_reported);

/* Fails the tasks that have been silent for too long. */
void roster_check(struct leader *leader, int64_t now);

/* barriers.c */

/* A barrier of all tasks that no client can name. It has begun, and may have failed already. */
MUST_USE struct status *barrier_new_private(struct leader *leader, const char *id, int64_t timeout,
                                            bool with_recoverable, struct barrier **barrier);
void barrier_free(struct leader *leader, struct barrier *barrier);
void barrier_arrive(struct leader *leader, struct barrier *barrier, size_t position,
                    struct waiter *waiter);

/* The task has gone, for this reason: no barrier goes on counting on it. */
void barriers_lose_task(struct leader *leader, size_t position, const char *reason);
void barriers_check(struct leader *leader, int64_t now);

/* ceremonies.c */

void ceremony_attend(struct leader *leader, enum ceremony ceremony, const struct task *task,
                     struct waiter *waiter);
void ceremonies_conclude(struct leader *leader);

/* roll_calls.c */

/* Ends those that wait for no connected task any more. */
void roll_calls_check(struct leader *leader);
void roll_calls_fail(struct leader *leader, struct status *status);

/* store.c */

/* The caller fills in the value, at `room`. */
MUST_USE struct status *record_new(struct span key, size_t value_size, char **room,
                                   struct record **record);
void store_clear(struct leader *leader);
