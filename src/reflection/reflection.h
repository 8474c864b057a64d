/* gRPC's reflection, under both its names. It describes the files in proto/. Its handlers' context
 * is the list of services to report, which ends with NULL. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service reflection_service, reflection_alpha_service;
