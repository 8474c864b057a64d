/* The feature's state: its entries, its upstream, and the port that it may have to itself. For this
 * folder; any thread may call these. */
#pragma once

#include "program_cache/program_cache.h"
#include "program_cache/upstream.h"
#include "task/task.h"

struct programs {
    const struct task *task;
    struct program_cache *cache;
    int port;
    struct rpc_server *rpc;    /* NULL without `listen` */
    struct upstream *upstream; /* NULL without one */
    struct peers *peers;
    struct pool *disk_thread; /* so that no training step waits behind a write */
    char *directory;
    atomic_size_t in_flight; /* calls that a drain must wait for, each until its reply has left */
    atomic_bool is_draining, accepts_puts;
};

extern const struct rpc_service program_service, program_internal_service, program_store_service;

/* image.c, for the feature's row. */
void programs_save(void *self, struct image_writer *writer);
MUST_USE struct status *programs_load(void *self, struct image_reader *reader);

/* Looks in the cache, and then asks the upstream. May call `done` before it returns. */
void programs_fetch(struct programs *programs, struct program_waiter *waiter);
void programs_abandon(struct programs *programs, struct program_waiter *waiter);

/* It, and all that the upload borrows, must last until `done`. */
struct program_put {
    struct program_upload upload;

    /* Called on the disk thread. Owns `status`, and without one borrows `entry`. */
    void (*done)(struct program_put *put, struct status *status, struct program_entry *entry);

    /* For programs_put. */
    struct program_cache *cache;
    struct job job;
};

void programs_put(struct programs *programs, struct program_put *put);
