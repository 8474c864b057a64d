/* tensorflow.eager.EagerService, through which TensorFlow 2 uses a task. Its context is the
 * struct server. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service eager_service;

/* For this folder. */
MUST_USE struct status *handle_enqueue(void *server, struct rpc_call *call);
MUST_USE struct status *handle_streaming_enqueue(void *server, struct rpc_call *call);
MUST_USE struct status *handle_run_component(void *server, struct rpc_call *call);
