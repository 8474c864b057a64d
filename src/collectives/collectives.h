/* A task's part in collectives, as a member of groups and as their leader. Any thread may call
 * these, and callbacks are made with no lock held. */
#pragma once

#include "task/session.h"

extern const struct feature collectives_feature;

/* Whether a string will do for collectives.leader. */
MUST_USE struct status *collectives_check_leader(const char *leader);

/* For kernels */

/* TensorFlow's numbers. */
enum collective_kind {
    COLLECTIVE_REDUCE = 0,
    COLLECTIVE_BROADCAST = 1,
    COLLECTIVE_GATHER = 2,
    COLLECTIVE_ALL_TO_ALL = 4,
};

#define COLLECTIVE_GROUP_MAX 16384
#define COLLECTIVE_SUBDIVISIONS_MAX 64

/* The most elements that `merge` is given at once: few enough to be in the cache still. */
#define COLLECTIVE_BLOCK 4096

/* One member's part in one collective. It and all it points to stay in place until it is done. */
struct collective {
    enum collective_kind kind;
    const char *name;
    int32_t group_key, group_size, instance_key;
    uint64_t frame;
    int64_t iteration;
    int64_t timeout; /* 0: none */
    struct cancellation *cancellation;

    /* Of one dtype that is not boxed. The receivers of a broadcast have no input, and its source's
     * output is its input. Any other output is filled here. */
    const struct tensor *input;
    struct tensor *output;

    /* Of a reduction: one ring runs for each offset, on its share of the elements. With no offset
     * given, there are as many rings as the size calls for, up to max_subdivs_per_device. */
    const int32_t *subdivisions;
    size_t subdivision_count;
    int64_t max_subdivs_per_device; /* the attribute: -1 for one ring, 0 for the default */

    /* Of a reduction: folds these elements of the input into those of the output, which hold what
     * the members before have folded. `is_last` if no member comes after. Called on any thread. */
    void (*merge)(const struct collective *collective, int64_t offset, int64_t count, bool is_last);

    /* Called once, possibly before collective_start returns, with no lock held. Owns `status`. */
    void (*done)(struct collective *collective, struct status *status);
};

/* Unless it fails, collective->done will be called. */
MUST_USE struct status *collective_start(const struct run_scope *scope,
                                         struct collective *collective);

/* For eager contexts */

/* A reference to the lasting step in which collectives outside graph mode wait. */
MUST_USE struct status *collectives_eager_step(const struct task *task, struct step **step);

/* A failed eager collective fails all later ones, since its members may be out of step. A new or
 * updated context is a fresh start, and calls this. */
void collectives_recover(const struct task *task);

/* For a master. Graphs that share a collective_graph_key number their steps alike, from a start
 * that the leader picks, so that several masters' steps can meet in one collective. */
struct step_id_request {
    int64_t graph_key;
    const char *task_name;              /* the master's own name in `cluster` */
    const char *leader;                 /* from the session's config; may be NULL or "" */
    const struct cluster_spec *cluster; /* these three are needed only during the call */
    struct cancellation *cancellation;  /* optional; must last until `done` */
    int64_t timeout;                    /* 0: none */

    /* Called once, at once if the sequence is known. Owns `status`. */
    void (*done)(void *context, struct status *status, int64_t step_id);
    void *context;
};

void collectives_take_step_id(const struct task *task, const struct step_id_request *request);

/* Once that step has ended, well or not: masters that ask from now on start after it. */
void collectives_retire_step_id(const struct task *task, int64_t graph_key, int64_t step_id);

/* The same for a step of any graph and any master, when it is cleaned up here. */
void collectives_step_ended(const struct task *task, int64_t step_id);
