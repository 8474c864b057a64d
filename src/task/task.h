/* The one object that owns the pools, the tables, the gRPC server and the features. Everything else
 * borrows from it, and it is freed only after the last call has ended. One thread starts,
 * configures, drains and stops it; any may use it in between, and its fields do not change.
 *
 * To stop in order: task_drain, poll task_in_flight until it is zero or time is up, then task_cut
 * if need be, task_stop and task_free. */
#pragma once

#include "resource/resource.h"
#include "task/feature.h"
#include "transport/borrowing.h"
#include "transport/clients.h"
#include "transport/pulls.h"
#include "transport/response_cache.h"

typedef const struct kernel *find_kernel_fn(const char *op);

struct task {
    const char *job;
    int index;
    const char *name;        /* "/job:ps/replica:0/task:0" */
    const char *device_name; /* that, then "/device:CPU:0" */
    uint64_t incarnation;
    uint64_t generation; /* how many images that incarnation has come through */
    struct cluster_spec *cluster;
    int port, tls_port; /* of `listen` and `tls_listen`, as bound */

    struct pool *pool, *slow_pool;
    struct stalls *stalls;
    struct timers *timers;
    struct storage *storage;
    struct resources *resources; /* those of every session that is not isolated */
    find_kernel_fn *find_kernel;

    struct steps *steps;
    struct request_ids *request_ids; /* of the calls that a worker serves */
    struct response_cache *response_cache;
    struct transfer_log *transfer_log;
    struct rpc_server *rpc;
    struct peers *peers;
    struct pulls *pulls;
    struct lenders *lenders;
    struct clients *clients;
    struct housekeeping *housekeeping;

    struct installed_feature {
        const struct feature *row;
        void *state;
    } * features; /* ending with one that has no row */

    struct arena *arena;
    int64_t last_busy;

    /* Another process has its sessions, or will: so it does not tell peers that they have ended. */
    atomic_bool lives_elsewhere;
};

/* Visits the features that have this function. */
#define EACH_FEATURE(feature, task, function)                                                      \
    for (const struct installed_feature *feature = (task)->features; feature->row; feature++)      \
        if (feature->row->function)

/* Visits the services of a feature's row. */
#define EACH_SERVICE(service, row)                                                                 \
    for (const struct rpc_service *const *service = (row)->services;                               \
         service < (row)->services + ARRAY_SIZE((row)->services) && *service; service++)

/* The state of a feature, or NULL if the task was made without it. */
void *task_feature(const struct task *task, const struct feature *row);

/* Binds the ports, but takes no call before task_start: variables can be loaded in between. Threads
 * are started here, so block signals first. `features` ends with NULL. */
MUST_USE struct status *task_new(const struct task_options *options,
                                 const struct feature *const *features, find_kernel_fn *find_kernel,
                                 struct task **task);
MUST_USE struct status *task_start(struct task *task);

/* Fails for a storage root that cannot be resolved, and otherwise only for want of memory. */
MUST_USE struct status *task_configure(struct task *task, const struct live_options *options);

/* Refuses new steps and sessions, and fails health checks, until task_resume. */
void task_drain(struct task *task);
void task_resume(struct task *task);

/* Steps and fetches that a drain must wait for. It can fall with time alone, so poll it. */
size_t task_in_flight(const struct task *task);

/* Fails what is in flight with UNAVAILABLE, and returns how many steps that was. */
size_t task_cut(struct task *task);

/* Since when, on clock_now's scale, a task that has had clients has had neither a present one nor a
 * step in flight. NEVER otherwise. */
int64_t task_idle_since(struct task *task);

/* Cuts whatever is left, closes the ports, and returns when the last call has ended; replies get
 * until `deadline` to leave, and at least a moment. False if work or a reply was cut short.
 * Afterwards no step runs, and the variables can still be read. */
bool task_stop(struct task *task, int64_t deadline);

/* Stops it first if it still runs. */
void task_free(struct task *task);

/* For any thread */

/* Aborts the step, and drops all that is kept for it. */
void task_clean_up_step(const struct task *task, int64_t step_id);

/* Asks the clients that hold state and may have gone, so that clients_judge knows. */
void task_inquire(const struct task *task, struct inquiry *inquiry);

/* Deletes the resources of these containers, or of the default one if there are none. */
void task_clear_containers(const struct task *task, char *const *names, size_t count);
