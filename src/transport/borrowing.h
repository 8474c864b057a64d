/* Runs a stateless node that we lack on a TensorFlow task of the cluster. Any thread may call
 * these, and none of them waits. */
#pragma once

#include "exec/kernel.h"
#include "graph/graph.h"
#include "transport/peers.h"

/* For each entry of the setting ops.borrow_from. */
MUST_USE struct status *lenders_check_filter(const char *filter);

/* The tasks that may be asked, and the graphs that they hold for us. */
struct lenders;

MUST_USE struct status *lenders_new(struct peers *peers, const char *const *filters, size_t count,
                                    struct lenders **lenders);

/* Has them drop those graphs. They can be freed once the server's last call has ended. */
void lenders_stop(struct lenders *lenders);
void lenders_free(struct lenders *lenders);

/* Whether the cluster has a task, other than the one called `own`, that may be asked. */
bool lenders_exist(const struct lenders *lenders, const struct cluster_spec *cluster,
                   const char *own);

/* How many nodes they have run. */
uint64_t lenders_run_count(const struct lenders *lenders);

/* What the runs of one node share. It starts zeroed but for the node. */
struct borrowed_node {
    const struct node *node;
    atomic_size_t lender; /* who did it last: 1 + its place in the cluster */
    atomic_size_t reply_size;
};

/* It must last until `done`, as must what it points to. */
struct borrowing {
    struct lenders *lenders;
    const struct cluster_spec *cluster;
    const char *own_task;
    struct borrowed_node *borrowed;
    struct cancellation *cancellation;
    struct pool *pool;
    struct tensor **inputs, **outputs;

    /* Called once, possibly before borrow returns. Owns `status`. */
    void (*done)(struct borrowing *borrowing, struct status *status);

    /* Its own. */
    size_t place, tried;
    int runs_lost;
    bool is_fresh;
    int64_t step_id;
    struct loan *loan;
    struct job greeting;
    struct status *last_refusal;
};

void borrow(struct borrowing *borrowing);
