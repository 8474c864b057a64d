/* Pulls tensors from other tasks. Any thread may call these.
 *
 * A receive joins its step's stream to the peer (fusion/streams.c). It gets a RecvTensor call of
 * its own if fusion is off, the peer has no streams, or its tensor was large the last time.
 * DeepRec's groups of receives use FuseRecvTensor (fusion/groups.c). */
#pragma once

#include "step/steps.h"
#include "transport/peers.h"
#include "transport/transfer_log.h"

struct pulls; /* a counted object */

/* It borrows both. */
MUST_USE struct status *pulls_new(struct peers *peers, struct transfer_log *log,
                                  struct pulls **pulls);

/* These call each receive's `done` once. The second asks for all of them in one call. */
void pulls_receive(struct pulls *pulls, const struct cluster_task *source, uint64_t incarnation,
                   struct step *step, struct receive *receive);
void pulls_receive_group(struct pulls *pulls, const struct cluster_task *source, struct step *step,
                         struct receive *const *receives, size_t count);

/* Calls that can carry many tensors, made or served, and the tensors that they carried. */
struct fusion_stats {
    atomic_uint_fast64_t calls, tensors;
};

struct fusion_stats *pulls_fusion_stats(struct pulls *pulls);

/* transport.fuse. Off at first. */
void pulls_set_fusion(struct pulls *pulls, bool is_on);

/* Tells a peer that it can drop a reply from its response cache. Nobody waits for the answer. */
void pulls_acknowledge(struct peers *peers, const struct cluster_task *source, int64_t request_id);
