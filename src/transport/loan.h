/* One node's graph, as one task holds it for us: the node between a _Recv for each input and a
 * _Send for each output. For this folder.
 *
 * It has a worker session of its own. The handles of graphs are counted from zero, so after a
 * restart of the task a bare handle could name somebody else's graph. */
#pragma once

#include "graph/graph.h"
#include "tensor/tensor.h"
#include "transport/cluster_spec.h"

/* Only the thread that makes it changes it, before it is shared. */
struct loan {
    struct object object;
    struct arena *arena;
    struct lenders *lenders;
    struct cluster_task task;
    const char *session, *device, *graph; /* the last two are NULL until the task has told them */
    uint64_t incarnation;
};

/* These write requests, and read their replies. */
MUST_USE struct status *loan_read_status(struct loan *loan, struct wire_reader reply);
void loan_write_session(const struct loan *loan, struct wire_writer *request);
void loan_write_graph(const struct loan *loan, const struct node *node,
                      struct wire_writer *request);
MUST_USE struct status *loan_read_graph(struct loan *loan, struct wire_reader reply);
void loan_write_run(const struct loan *loan, int64_t step_id, const struct node *node,
                    struct tensor *const *inputs, struct wire_writer *request);

/* The failure may be the node's own. */
MUST_USE struct status *loan_read_run(struct wire_reader reply, struct tensor **outputs,
                                      size_t count);
