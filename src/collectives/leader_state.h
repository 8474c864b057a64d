/* The inside of leader.h. For this folder, and only with the lock held. */
#pragma once

#include "base/catalog.h"
#include "collectives/leader.h"

struct group_leader {
    pthread_mutex_t lock;
    struct catalog groups, instances;

    /* The questions that wait; a group being formed is no more. */
    struct list for_group, for_source;
    size_t waiting_count;
    struct status *stopped;
};

struct instance_key {
    int64_t step_id;
    int32_t group, instance;
};

/* A counted object. */
struct instance {
    struct object object;
    struct terms terms;
    int source_rank;
};

/* A reference. The first member to ask sets the terms. */
MUST_USE struct status *instance_find(struct group_leader *leader, const struct question *question,
                                      struct instance **instance);
