/* tensorflow.WorkerService. Its handlers' context is the `struct worker`. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service worker_service;

/* The methods that wait have files of their own. */
MUST_USE struct status *handle_run_graph(void *worker, struct rpc_call *call);
MUST_USE struct status *handle_recv_tensor(void *worker, struct rpc_call *call);
MUST_USE struct status *handle_fuse_recv_tensor(void *worker, struct rpc_call *call);

/* Whether a rendezvous key that a peer asks for is one that this task could send. */
struct worker;
MUST_USE struct status *check_sender(const struct worker *worker, struct span text);

/* So have those of collectives. */
MUST_USE struct status *handle_recv_buf(void *worker, struct rpc_call *call);
MUST_USE struct status *handle_complete_group(void *worker, struct rpc_call *call);
MUST_USE struct status *handle_complete_instance(void *worker, struct rpc_call *call);
MUST_USE struct status *handle_get_step_sequence(void *worker, struct rpc_call *call);
