/* Cuts out of a session's graph what one signature needs. Any thread may call these. */
#pragma once

#include "master/client_graph.h"
#include "proto/master.pb-c.h"

/* A feed is a _Recv and a fetch a _Send, both on the master's device. */
struct port {
    struct span key; /* in the step's rendezvous */
    enum dtype dtype;
    uint32_t node; /* in the extracted graph */
};

struct extract {
    struct graph graph;
    struct port *feeds, *fetches; /* in the order of the signature */
};

/* The graph lives in `scratch` and points into `whole`; the ports live in `arena`. `serial` is as
 * for graph_partition. */
MUST_USE struct status *extract_graph(struct arena *arena, struct arena *scratch,
                                      const struct client_graph *whole,
                                      const Tensorflow__CallableOptions *signature,
                                      const struct device_info *master, uint64_t serial,
                                      struct extract *extract);

/* The key that TensorFlow's masters give a graph with collectives and no key of its own, so that
 * they all number its steps alike; 0 if it has none. */
MUST_USE struct status *extract_collective_key(struct arena *scratch, const struct graph *graph,
                                               int64_t *key);
