/* The inside of the master. For this folder. */
#pragma once

#include "base/catalog.h"
#include "base/recent.h"
#include "master/master.h"
#include "proto/master.pb-c.h"

#define WORKER_METHOD(name) "/tensorflow.WorkerService/" name

struct master {
    struct server *server;
    struct worker *worker;
    struct catalog sessions;
    atomic_uint_fast64_t compilations;

    struct cancellation chores; /* the calls whose answer nobody waits for */
    struct timer give_up;

    /* Nothing is called under this lock but a call group's own. */
    pthread_mutex_t lock;
    pthread_cond_t became_idle;
    struct list groups;
    struct recent request_ids;
    bool is_stopped;
};

/* ABORTED for an id that was seen before. `method` is for the error. */
MUST_USE struct status *master_check_id(struct master *master, int64_t id, const char *method);

/* Sends a request to clean something up, and does not wait. `path` is a string constant. */
void master_send_chore(struct master *master, const struct cluster_task *task, const char *path,
                       const void *request);

/* Closes every session, and fails what runs in them with `reason`, which is borrowed. */
void master_close_sessions(struct master *master, struct status *reason);

struct status *handle_create_session(void *context, struct rpc_call *rpc);
struct status *handle_run_step(void *master, struct rpc_call *rpc);
struct status *handle_partial_run_setup(void *master, struct rpc_call *rpc);
struct status *handle_make_callable(void *master, struct rpc_call *rpc);
struct status *handle_run_callable(void *master, struct rpc_call *rpc);
struct status *handle_release_callable(void *master, struct rpc_call *rpc);
