/* tensorworker.Transfer, by which daemons pull tensors from one another in bulk. Its handlers'
 * context is the `struct worker`. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service transfer_service;
