/* The feature's state. For coordination.c and image.c. */
#pragma once

#include "coordination/agent.h"
#include "coordination/leader.h"

/* A reference to each. All are NULL until coordination is first turned on. */
struct roles {
    struct coordination_settings *settings;
    struct agent *agent;
    struct leader *leader; /* NULL if another task leads */
};

struct coordination {
    struct task *task;

    pthread_mutex_t lock;
    struct roles roles;
    size_t enrolments;
    bool is_stopped;
};

struct roles roles_borrow(struct coordination *coordination);
void roles_done(const struct roles *roles);

/* With the lock held. Makes the agent and the leader, and sets `retired` to those that the caller
 * must stop. */
MUST_USE struct status *roles_take(struct coordination *coordination,
                                   struct coordination_settings *settings, struct roles *retired);

/* One more for the roles that it has, which tells the leader nothing. */
MUST_USE struct status *enrolment_restore(struct coordination *coordination,
                                          struct enrolment **enrolment);

/* image.c, for the feature's row. */
void coordination_save(void *self, struct image_writer *writer);
MUST_USE struct status *coordination_load(void *self, struct image_reader *reader);
MUST_USE struct status *coordination_start(void *self);
