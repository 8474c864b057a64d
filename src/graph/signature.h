/* The inputs, outputs and attributes of all of TensorFlow's ops, whether or not we can run them,
 * and of those of DeepRec and TFRA that we can. Any thread may call this. */
#pragma once

#include "base/status.h"
#include "proto/graph.pb-c.h"

/* Sets `signature`, which lasts for ever, or to NULL if there is no such op. */
MUST_USE struct status *signature_find(const char *op, const Tensorflow__OpDef **signature);
