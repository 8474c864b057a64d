/* grpc.health.v1.Health. Its handlers' context is a `struct health`; any thread may call these. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service health_service;

struct health;

/* `services` ends with NULL and is borrowed. They all share one state, serving at first. */
MUST_USE struct status *health_new(const struct rpc_service *const *services,
                                   struct health **health);
void health_free(struct health *health);

void health_set_serving(struct health *health, bool is_serving);
