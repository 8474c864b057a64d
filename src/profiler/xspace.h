/* A timeline as an XSpace, the message that TensorBoard's profiler reads. For this folder. */
#pragma once

#include "base/timeline.h"
#include "base/wire.h"

/* Sorts the events. `began` is on clock_now's scale, and none starts before it. */
void xspace_encode(struct wire_writer *writer, struct timeline *timeline, int64_t began,
                   const char *host);
