/* The first half of partitioning: replaces the edges between devices. For this folder. */
#pragma once

#include "graph/partition.h"

/* `cut` is `graph` without edges between devices, and `homes` the index of each node's device.
 * Both live in `arena`. */
MUST_USE struct status *graph_add_transfers(struct arena *arena, const struct graph *graph,
                                            const struct partitioning *partitioning,
                                            struct graph *cut, uint32_t **homes);
