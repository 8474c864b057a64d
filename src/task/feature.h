/* A feature of the task: one folder, and one of these in the table in daemon/features.c.
 *
 * The task gives it `size` zeroed bytes for its state. They are `self` below, and the context of
 * its services' handlers. Every function is optional. Those that mirror one in task.h are called by
 * it, on the same thread. */
#pragma once

#include "task/options.h"

struct image_reader;
struct image_writer;
struct sample;
struct task;

struct feature {
    const struct rpc_service *services[3];
    size_t size;

    /* Life. `done` follows `init` even if that failed, once no call or job runs any more. */
    struct status *(*init)(void *self, struct task *task, const struct task_options *options);
    struct status *(*configure)(void *self, const struct live_options *options);
    struct status *(*start)(void *self);
    void (*stop)(void *self); /* ends whatever waits; it may be called again */
    void (*done)(void *self);

    /* A server that it has besides the task's, or NULL. The task counts its calls and stops it. */
    struct rpc_server *(*own_server)(void *self);

    /* Draining, for work that is not a step. */
    void (*set_draining)(void *self, bool is_draining);
    size_t (*in_flight)(void *self);
    size_t (*cut)(void *self);

    /* What its clients rely on, in an image (task/image.h), under a name that never changes. `save`
     * must change nothing. `load` comes between `init` and `start`, and must tell no peer. */
    const char *name;
    void (*save)(void *self, struct image_writer *writer);
    struct status *(*load)(void *self, struct image_reader *reader);

    /* Clients, on any thread. The first is clients_count_present on its table. The second drops
     * what was abandoned; `patience` is server.expire_after. */
    size_t (*count_clients)(void *self);
    void (*expire)(void *self, int64_t patience);

    /* Describing itself, on any thread. The lists are arrays of struct wait and struct holder,
     * which point into `arena`. */
    void (*count)(void *self, struct sample *sample);
    void (*list_waits)(void *self, struct arena *arena, struct buffer *waits);
    struct status *(*list_holders)(void *self, struct arena *arena, struct buffer *holders);
};
