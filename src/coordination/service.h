/* tensorflow.CoordinationService. Its context is the struct server. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service coordination_service;
