/* Cuts a placed graph into parts that tasks, ours or TensorFlow's, run side by side under one step
 * id. Any thread may call these.
 *
 * An edge between devices becomes a _Send and a _Recv, which the consumers on one device share. A
 * control edge travels as an empty tensor. A device that takes part in a loop gets a small loop of
 * its own, driven by the same condition, to keep count of the iterations. */
#pragma once

#include "graph/place.h"

struct partitioning {
    const struct device_info *devices;
    size_t device_count;
    bool by_device; /* otherwise the devices of one task share a part */

    /* Goes into the names of the new nodes and edges. It must differ between graphs that share a
     * session or a step, since a task keeps one kernel for each name. */
    uint64_t serial;

    bool sends_bfloat16; /* floats lose their low half on the way between tasks */
};

struct part {
    const struct device_info *device; /* one of those that it runs on */

    /* Its _Arg and _Retval nodes are numbered from 0, in their order in the whole graph. These
     * lists give the index that each had there. */
    struct graph graph;
    uint32_t *arguments, *results;
    size_t argument_count, result_count;
};

/* The parts live in `arena` and point into `graph`. None is empty. */
MUST_USE struct status *graph_partition(struct arena *arena, const struct graph *graph,
                                        const struct partitioning *partitioning,
                                        struct part **parts, size_t *count);

/* The part as a component function. graph_to_def gives it as a graph. */
MUST_USE struct status *part_to_function(struct arena *arena, const struct part *part,
                                         const char *name, Tensorflow__FunctionDef **function);
