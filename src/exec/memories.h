/* What kernels remember from one run to the next (kernel_remember), in an image. It is matched by
 * the names of the node and of the memory, so another release may compile the graph in another way.
 */
#pragma once

#include "exec/device.h"
#include "resource/image_records.h"

/* A list, in the arena of the states. */
struct remembered {
    struct remembered *next;
    const char *node;
    struct memory memory;
};

void memories_put(struct image_writer *writer, const struct remembered *memories);

/* Changes states that have been prepared and have not run. */
MUST_USE struct status *memories_get(struct image_reader *reader, struct remembered *memories);

/* The same for the states that a device's graphs share. The second makes them. */
void shared_states_put(struct image_writer *writer, struct device *device);
MUST_USE struct status *shared_states_get(struct image_reader *reader, struct device *device);
