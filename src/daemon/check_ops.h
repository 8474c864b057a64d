/* tensorworkerd --check-ops: what a graph needs that this build lacks. For the main thread. */
#pragma once

#include "base/buffer.h"
#include "daemon/config/config.h"

/* `path` may also be a SavedModel's folder. `can_run` is false if an op is refused. */
MUST_USE struct status *check_ops(const char *path, const struct config *config,
                                  struct buffer *report, bool *can_run);
