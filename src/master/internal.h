/* The inside of the master. For this folder. */
#pragma once

#include "master/master.h"
#include "proto/master.pb-c.h"
#include "task/devices.h"
#include "worker/worker.h"

/* The feature's state. */
struct master {
    struct task *task;
    struct catalog sessions;
    struct request_ids request_ids;
    atomic_uint_fast64_t compilations;

    struct cancellation chores; /* the calls whose answer nobody waits for */
    struct timer give_up;

    /* Nothing is called under this lock but a call group's own. */
    _Atomic int64_t default_timeout_ms;
    pthread_mutex_t lock;
    pthread_cond_t became_idle;
    struct list groups;
    bool is_stopped;
};

extern const struct rpc_service master_service;

/* Sends a request to clean something up, and does not wait. `path` is a string constant. */
void master_send_chore(struct master *master, const struct cluster_task *task, const char *path,
                       const void *request);

/* Closes every session, and fails what runs in them with `reason`, which is borrowed. */
void master_close_sessions(struct master *master, struct status *reason);

/* image.c, for the feature's row. The last deregisters what was loaded only to that end. */
void master_save(void *self, struct image_writer *writer);
MUST_USE struct status *master_load(void *self, struct image_reader *reader);
MUST_USE struct status *master_drop_stale(void *self);

struct status *handle_create_session(void *self, struct rpc_call *rpc);
struct status *handle_run_step(void *self, struct rpc_call *rpc);
struct status *handle_partial_run_setup(void *self, struct rpc_call *rpc);
struct status *handle_make_callable(void *self, struct rpc_call *rpc);
struct status *handle_run_callable(void *self, struct rpc_call *rpc);
struct status *handle_release_callable(void *self, struct rpc_call *rpc);
