/* Tells a user about all the ops that we lack at once, rather than one per attempt. */
#pragma once

#include "exec/device.h"
#include "graph/library.h"

/* NOT_FOUND, naming each op without a kernel among the nodes and the functions that they use, with
 * its first node. Any thread may call this. */
MUST_USE struct status *check_for_missing_ops(const struct device *device, struct library *library,
                                              Tensorflow__NodeDef *const *nodes, size_t count);
