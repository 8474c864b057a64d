/* The leader of a coordinated cluster: who is alive, barriers, and a store of keys and values.
 * A counted object. Any thread may call these, and callbacks are made with no lock held. */
#pragma once

#include "coordination/settings.h"

#define BARRIER_ID_MAX 1024

typedef Tensorflow__CoordinatedTask task_name; /* NULL is a task that is not in the cluster */

/* A key and its value. Counted and immutable. */
struct record {
    struct object object;
    const char *key;
    struct span value;
};

/* A call that may have to wait. It starts zeroed but for `answered`, which is called once, now or
 * later, unless the waiter is withdrawn. */
struct waiter {
    void (*answered)(struct waiter *waiter);

    /* The answer. `answered` owns the references. */
    struct status *status;
    struct record *record;      /* of a key */
    struct cluster_spec *alive; /* of GetAliveTasks */
    uint64_t counter;           /* of a barrier, also if it failed */

    /* The leader's own. */
    struct list link;
    bool is_parked;
    size_t position;
    struct span key;
};

MUST_USE struct status *leader_new(struct coordination_settings *settings, struct timers *timers,
                                   struct peers *peers, struct leader **leader);

/* In an image. The second fills a new leader, and the third starts the clocks of such a one. */
void leader_put(struct image_writer *writer, struct leader *leader);
MUST_USE struct status *leader_get(struct image_reader *reader, struct leader *leader);
void leader_start(struct leader *leader);

/* Ends what waits, and what would wait from now on, with UNAVAILABLE. */
void leader_stop(struct leader *leader);

/* Says where the tasks are now, for the errors that are sent to them. */
void leader_set_cluster(struct leader *leader, const struct cluster_spec *cluster);

uint64_t leader_incarnation(const struct leader *leader);

/* True if it was waiting: `answered` will then not be called. An arrival at a barrier stands. */
bool leader_withdraw(struct leader *leader, struct waiter *waiter);

/* Membership */

void leader_register(struct leader *leader, const task_name *name, uint64_t incarnation,
                     struct waiter *waiter);
MUST_USE struct status *leader_heartbeat(struct leader *leader, const task_name *name,
                                         uint64_t incarnation);

/* Waits for the other tasks if the settings say so. A reset never does. */
void leader_sign_off(struct leader *leader, const task_name *name, struct waiter *waiter);
MUST_USE struct status *leader_reset(struct leader *leader, const task_name *name);

/* Borrows `error`. */
MUST_USE struct status *leader_report_error(struct leader *leader, const task_name *name,
                                            struct status *error);
void leader_await_error(struct leader *leader, const task_name *name, struct waiter *waiter);

/* Sets `error` to a reference, or to NULL. */
MUST_USE struct status *leader_task_state(struct leader *leader, const task_name *name,
                                          enum task_state *state, struct status **error);

/* Waits for all tasks to bring a serialized DeviceInfo. Only once it has succeeded, the second
 * gives a reference to them merged. */
void leader_exchange_devices(struct leader *leader, const task_name *name, struct span devices,
                             struct waiter *waiter);
MUST_USE struct status *leader_devices(struct leader *leader, struct record **devices);

/* Waits until those of the tasks that are connected have all asked, and answers with them. */
void leader_await_alive(struct leader *leader, const Tensorflow__GetAliveTasksRequest *request,
                        struct waiter *waiter);

/* Barriers */

void leader_await_barrier(struct leader *leader, const Tensorflow__BarrierRequest *request,
                          struct waiter *waiter);

/* `counter` is the use to cancel, and becomes the one that the barrier is at. */
MUST_USE struct status *leader_cancel_barrier(struct leader *leader, const char *id,
                                              const task_name *name, uint64_t *counter);

/* Keys and values. A key is a path, in which slashes only separate. */

MUST_USE struct status *leader_insert(struct leader *leader, const char *key, struct span value,
                                      bool may_overwrite);
MUST_USE struct status *leader_find(struct leader *leader, const char *key, struct record **record);

/* `arena` must outlast the wait. */
void leader_await_key(struct leader *leader, struct arena *arena, const char *key,
                      struct waiter *waiter);

/* All that is below `directory`, in order. The list belongs to `arena`. */
MUST_USE struct status *leader_list(struct leader *leader, struct arena *arena,
                                    const char *directory, struct record ***records, size_t *count);

/* The key and all that is below it. */
MUST_USE struct status *leader_delete(struct leader *leader, const char *key);
