/* The inputs, outputs and attributes of all of TensorFlow's ops, whether or not we can run them.
 * Any thread may call this. */
#pragma once

#include "base/status.h"
#include "proto/graph.pb-c.h"

/* Sets `signature`, which lasts for ever, or to NULL if TensorFlow has no such op. */
MUST_USE struct status *signature_find(const char *op, const Tensorflow__OpDef **signature);
