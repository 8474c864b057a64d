/* The ops that we lack: which of them another task may run for us, and telling a user about all the
 * others at once. Any thread may call these. */
#pragma once

#include "exec/device.h"
#include "graph/attr.h"
#include "graph/library.h"

#define BORROWED_OP "_Borrowed"

/* An attribute of a node that we ask another task to run. A daemon does not pass such a one on. */
#define BORROWED_MARK "_is_borrowed"

/* Whether it is an op whose results depend on nothing but its inputs and attributes. */
bool op_can_be_borrowed(const char *op, struct attrs attrs);

/* NOT_FOUND, naming each op that can be neither run nor borrowed, among the nodes and the functions
 * that they use, with its first node. */
MUST_USE struct status *check_for_missing_ops(const struct device *device, struct library *library,
                                              Tensorflow__NodeDef *const *nodes, size_t count);
