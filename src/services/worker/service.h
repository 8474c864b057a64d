/* tensorflow.WorkerService. Its handlers' context is the `struct worker`. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service worker_service;

/* The two methods that wait have files of their own. */
MUST_USE struct status *handle_run_graph(void *worker, struct rpc_call *call);
MUST_USE struct status *handle_recv_tensor(void *worker, struct rpc_call *call);
