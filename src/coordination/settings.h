/* What a client's configuration asks of coordination. Immutable once read and counted, so any
 * thread may use it. */
#pragma once

#include "base/message.h"
#include "coordination/internal.h"
#include "graph/names.h"
#include "proto/coordination.pb-c.h"

#define COORDINATED_TASKS_MAX 100000
#define COORDINATION_PATH(method) "/tensorflow.CoordinationService/" method

struct coordination_settings {
    struct object object;
    struct arena *arena;
    const Tensorflow__CoordinationServiceConfig *config;
    struct buffer serialized; /* `config`, as it came */

    const struct cluster_spec *cluster;
    const struct cluster_spec *tasks; /* those that are coordinated; by name only */
    struct cluster_task self;
    const struct cluster_task *leader; /* in `cluster` */
    const char *named_leader;          /* the request's collective leader */
    bool is_for_master, leads, registers;
    int64_t heartbeat_timeout, register_timeout;
    int64_t shutdown_timeout; /* 0: each task signs off alone */
};

/* Sets `settings` to NULL if the request leaves coordination off. */
MUST_USE struct status *coordination_settings_read(const struct coordination_request *request,
                                                   struct coordination_settings **settings);

/* Whether they differ in nothing but addresses. */
bool coordination_settings_agree(const struct coordination_settings *a,
                                 const struct coordination_settings *b);

/* A client's milliseconds, limited to what can be added to the time. */
int64_t coordination_duration(int64_t milliseconds);

/* It borrows the job's name. */
Tensorflow__CoordinatedTask coordinated_task(const struct cluster_task *task);
