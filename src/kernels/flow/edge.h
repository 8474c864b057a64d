/* The rendezvous keys of the kernels that send and receive. For this folder. */
#pragma once

#include "exec/kernel.h"
#include "graph/names.h"

struct edge {
    struct span key; /* as it is outside loops */
    struct rendezvous_key parsed;
    atomic_size_t last_size;
    bool is_streamed; /* by all that it leads to */
};

struct edge_names {
    struct span sender, receiver, tensor;
    int64_t incarnation;
};

MUST_USE struct status *edge_init(struct edge *edge, struct arena *arena,
                                  const struct edge_names *names);

/* The key for the call's place among loops. It lasts as long as the call. */
MUST_USE struct status *edge_key(const struct edge *edge, struct kernel_call *call,
                                 struct span *key);
