/* Pulls tensors from other tasks: the worker's transport. Any thread may call these.
 *
 * A receive joins its step's stream to the peer (fusion/streams.c). It gets a RecvTensor call of
 * its own if fusion is off, the peer has no streams, or its tensor was large the last time.
 * DeepRec's groups of receives use FuseRecvTensor (fusion/groups.c). */
#pragma once

#include "task/core.h"
#include "transport/peers.h"

struct pulls;

/* Becomes worker->transport. It borrows both, and is freed after the last call has ended. */
MUST_USE struct status *pulls_new(struct worker *worker, struct peers *peers, struct pulls **pulls);
void pulls_free(struct pulls *pulls);

/* transport.fuse. Off at first. */
void pulls_set_fusion(struct pulls *pulls, bool is_on);

/* Tells a peer that it can drop a reply from its response cache. Nobody waits for the answer. */
void pulls_acknowledge(struct peers *peers, const struct cluster_task *source, int64_t request_id);
