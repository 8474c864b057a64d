/* Decides on which device each node of a graph runs. Any thread may call this.
 *
 * Nodes stay together if `_class` says so, or if a reference or a resource passes between them;
 * then the device of whatever holds the state overrides what its users ask for. Where a request
 * leaves a choice, a constant goes beside its consumers, a result or a shape beside its input, and
 * anything else to the default device, or failing that to the first CPU that fits. From a
 * default device in the job `ps`, tf.data goes to the job `worker`. */
#pragma once

#include "graph/graph.h"

struct device_info {
    const char *name; /* in full */
    uint64_t incarnation;
};

struct placement {
    const struct device_info *devices;
    size_t device_count;
    size_t default_device;

    /* A request that no device meets is relaxed: first its type and id, then its task. */
    bool is_soft;

    /* Optional, one for each node: its request overrides those of the nodes that it must be with.
     * An _Arg that names a device is pinned in any case. */
    const bool *pinned;
};

/* Points each node's `device` at the name of one of the devices. Calls that take resources from
 * several devices cannot be placed: see graph_lower. */
MUST_USE struct status *graph_place(struct graph *graph, const struct placement *placement);
