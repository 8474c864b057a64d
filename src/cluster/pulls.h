/* Pulls tensors from other tasks with RecvTensor: the worker's transport. */
#pragma once

#include "cluster/peers.h"
#include "state/worker.h"

struct pulls;

/* Becomes worker->transport. It borrows both, and is freed after the last call has ended. */
MUST_USE struct status *pulls_new(struct worker *worker, struct peers *peers, struct pulls **pulls);
void pulls_free(struct pulls *pulls);
