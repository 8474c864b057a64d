/* A task's part in collectives, as a member of groups and as their leader. Any thread may call
 * these, and callbacks are made with no lock held. */
#pragma once

#include "cluster/peers.h"
#include "state/worker.h"

struct collectives;

/* Becomes worker->collectives. It borrows both, and is freed after the last call has ended.
 * `leader` is the setting collectives.leader, or NULL. */
MUST_USE struct status *collectives_new(struct worker *worker, struct peers *peers,
                                        const char *leader, struct collectives **collectives);
void collectives_free(struct collectives *collectives);

/* The size of the pieces in which RecvBuf sends a buffer; negative for one piece. */
void collectives_set_max_chunk(struct collectives *collectives, int max_chunk);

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
