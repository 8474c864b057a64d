/* The leader forms groups, and sees that their members agree on each instance of a collective. Any
 * thread may call these, and answers are given with no lock held. */
#pragma once

#include "base/list.h"
#include "collectives/group.h"
#include "step/steps.h"

/* What all members of an instance must say alike. */
struct terms {
    int32_t kind, dtype; /* as on the wire */
    struct shape shape;  /* of the output */
};

/* One member's question. It and what it points to stay in place until it is answered. */
struct question {
    int32_t group_key;
    struct member member; /* about an instance, only `device` counts */

    /* About a group. The answer is a reference in `group`, which the asker drops. */
    int32_t group_size;
    const char *device_type;
    struct group *group;

    /* About an instance. The answer is `source_rank`, which is NO_RANK but for a broadcast. */
    int32_t instance_key;
    int64_t step_id;
    struct terms terms;
    bool is_source;
    int source_rank;

    /* Called once for each time that it is asked. Owns `status`. */
    void (*answered)(struct question *question, struct status *status);

    /* The leader's own; zero at first. */
    struct list link, *queue;
    struct status *refusal;
    bool is_repeat; /* another question that waits stands for this device */
    int64_t since;
};

struct group_leader;

MUST_USE struct status *group_leader_new(struct group_leader **leader);
void group_leader_free(struct group_leader *leader);

/* Answers once the group is full. A member that has restarted takes its old place. */
void group_leader_complete_group(struct group_leader *leader, struct question *question);

/* Answers at once, but for a broadcast whose source has not asked yet. */
void group_leader_complete_instance(struct group_leader *leader, struct question *question);

/* If the question waits, answers it with `reason`, which is borrowed. A group that so loses a
 * member before it is full fails for the others too, and can be formed anew. */
void group_leader_withdraw(struct group_leader *leader, struct question *question,
                           struct status *reason);

/* Answers every question with `reason`, a constant, now and later. */
void group_leader_stop(struct group_leader *leader, struct status *reason);

/* Appends a `struct wait` for each question that waits. Their strings belong to `arena`. */
void group_leader_list_waits(struct group_leader *leader, struct arena *arena,
                             struct buffer *waits);
