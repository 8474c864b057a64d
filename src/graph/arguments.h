/* Puts the arguments of a function on the devices where the caller has them. Any thread may call
 * this. */
#pragma once

#include "graph/graph.h"

struct argument_homes {
    const struct span *devices; /* one for each tensor that the caller has */

    /* Optional: how many of those stand for each _Arg. Several are a pack, of which a node takes
     * the part on the device that it asks for, or else the one on `own_device`. */
    const size_t *widths;
    const char *own_device;
};

/* The _Arg nodes must be in the order of their indices. Afterwards there is one for each tensor. */
MUST_USE struct status *graph_pin_arguments(struct arena *arena, struct graph *graph,
                                            const struct argument_homes *homes);
