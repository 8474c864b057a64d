/* The program cache as a part of the task: its entries, its upstream, and the port that it may have
 * to itself. The thread that owns the server calls the first group; any may call the rest. */
#pragma once

#include "program_cache/upstream.h"
#include "rpc/stats.h"

/* A string that is not set is NULL. Nothing here is needed after the call that takes it. */
struct program_options {
    const char *directory, *upstream, *listen;
    size_t serving_threads; /* of `listen` */
};

struct program_live_options {
    size_t max_size;
    size_t memory_quota; /* for gRPC's buffers at `listen` */
    bool accepts_puts;
};

struct programs {
    struct program_cache *cache;
    int port; /* of `listen`, as bound; 0 without one */

    /* Its own. */
    struct rpc_server *rpc;    /* NULL without `listen` */
    struct upstream *upstream; /* NULL without one */
    struct peers *peers;
    struct pool *disk_thread; /* so that no training step waits behind a write */
    char *directory;
    atomic_size_t in_flight;
    atomic_bool is_draining, accepts_puts;
};

struct server;
struct server_options;

/* `server` has its worker and its rpc by now. */
MUST_USE struct status *programs_new(struct server *server, const struct server_options *options,
                                     struct programs **programs);

/* Loads the directory, and then takes calls. */
MUST_USE struct status *programs_start(struct programs *programs, const char *task);

/* These do their part of server_configure, server_drain, and so on. */
MUST_USE struct status *programs_configure(struct programs *programs,
                                           const struct program_live_options *options,
                                           const struct network *allow, size_t allow_count);
void programs_drain(struct programs *programs);
void programs_resume(struct programs *programs);
size_t programs_cut(struct programs *programs);
bool programs_stop(struct programs *programs, int64_t deadline);

/* After the task's rpc server has stopped, and before it is freed. */
void programs_free(struct programs *programs);

/* Calls that a drain must wait for, each until its reply has left. */
static inline size_t programs_in_flight(const struct programs *programs)
{
    return programs->in_flight;
}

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

struct program_stats {
    struct program_cache_stats cache;
    struct upstream_stats upstream;
    uint64_t in_flight;
};

struct program_stats programs_stats(struct programs *programs);

/* Adds the calls of this method at the cache's own port to those at the task's. */
void programs_add_method_stats(const struct programs *programs, struct rpc_method_stats *stats);
