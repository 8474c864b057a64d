/* A task's part in collectives, as a member of groups and as their leader. Any thread may call
 * these, and callbacks are made with no lock held. */
#pragma once

#include "task/core.h"
#include "transport/peers.h"

/* The step that RecvBuf names for a collective outside graph mode. */
#define EAGER_STEP_ID 0

struct collectives;
struct group_leader;

/* Becomes worker->collectives. It borrows both, and is freed after the last call has ended.
 * `leader` is the setting collectives.leader, or NULL. */
MUST_USE struct status *collectives_new(struct worker *worker, struct peers *peers,
                                        const char *leader, struct collectives **collectives);
void collectives_free(struct collectives *collectives);

/* Whether a string will do for collectives.leader. */
MUST_USE struct status *collectives_check_leader(const char *leader);

/* The size of the pieces in which RecvBuf sends a buffer: 0 for TensorFlow's default, and negative
 * for one piece, which reads back as SIZE_MAX. */
void collectives_set_max_chunk(struct collectives *collectives, int max_chunk);
size_t collectives_max_chunk(const struct collectives *collectives);

/* Borrowed. Every task answers as a leader when it is asked. */
struct group_leader *collectives_leader(const struct collectives *collectives);

/* UNAVAILABLE while draining, once no step is left that could need its peers to be served. */
MUST_USE struct status *collectives_check_serving(const struct collectives *collectives);

/* A reference to the lasting step that stands for EAGER_STEP_ID here. */
MUST_USE struct status *collectives_eager_step(struct collectives *collectives, struct step **step);

/* A failed eager collective fails all later ones, since its members may be out of step. A new or
 * updated context is a fresh start, and calls this. */
void collectives_recover(struct collectives *collectives);

/* Fails whoever waits for this task with UNAVAILABLE, for good. */
void collectives_stop(struct collectives *collectives);

/* The leader that an encoded ConfigProto names, as a string in `arena`; "" if it names none. */
MUST_USE struct status *collectives_leader_in_config(struct arena *arena, struct span config,
                                                     const char **leader);

/* For a master. Graphs that share a collective_graph_key number their steps alike, from a start
 * that the leader picks, so that several masters' steps can meet in one collective. */
struct step_id_request {
    int64_t graph_key;
    const char *task;                   /* the master's own name in `cluster` */
    const char *leader;                 /* from the session's config; may be NULL or "" */
    const struct cluster_spec *cluster; /* these three are needed only during the call */
    struct cancellation *cancellation;  /* optional; must last until `done` */
    int64_t timeout;                    /* 0: none */

    /* Called once, at once if the sequence is known. Owns `status`. */
    void (*done)(void *context, struct status *status, int64_t step_id);
    void *context;
};

void collectives_take_step_id(struct collectives *collectives,
                              const struct step_id_request *request);

/* Once that step has ended, well or not: masters that ask from now on start after it. */
void collectives_retire_step_id(struct collectives *collectives, int64_t graph_key,
                                int64_t step_id);

/* The same for a step of any graph and any master, when it is cleaned up here. */
void collectives_step_ended(struct collectives *collectives, int64_t step_id);

/* The leader's answer to GetStepSequence. */
MUST_USE struct status *collectives_step_sequence(struct collectives *collectives,
                                                  int64_t graph_key, int64_t *step_id);
