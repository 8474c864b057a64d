/* The inside of pulls.h. For this folder and fusion/. */
#pragma once

#include "base/hash.h"
#include "base/map.h"
#include "base/recent.h"
#include "transport/pulls.h"

/* The streams to the peers whose incarnations fall into it. */
struct stream_shard {
    pthread_mutex_t lock;      /* taken before a stream's */
    struct map streams;        /* that take new keys; holds a reference to each */
    struct recent plain_peers; /* the incarnations that have no streams */
};

/* Counted, since a stream that has lost its receives may outlast the last call by a moment. */
struct pulls {
    struct object object;
    struct transfer_log *log;
    struct fusion_stats fused;
    struct peers *peers;
    atomic_bool fuses;
    struct stream_shard shards[SHARD_COUNT];

    pthread_mutex_t lock;
    struct list spare_groups;
    size_t spare_group_count;
};

/* One receive from another task. The step and the source last as long as the receive. */
struct pull {
    struct pulls *pulls;
    const struct cluster_task *source;
    struct step *step;
    struct receive *receive;
    int64_t logged_start; /* 0 unless transfers are being logged */

    /* Of a RecvTensor call. */
    int64_t request_id;
    const void *reply_owner;

    /* In a stream. */
    struct stream *stream;
    uint64_t number;
    struct map_entry entry;
    struct cancel_hook hook;
    struct list link;
};

/* What its edge carried the last time, or RPC_SIZE_UNKNOWN. */
size_t receive_expected_size(const struct receive *receive);

/* A pull shows among its step's waits until it is finished. */
MUST_USE struct status *pull_new(struct pulls *pulls, const struct cluster_task *source,
                                 struct step *step, struct receive *receive, struct pull **pull);

/* Frees the pull and completes its receive, which takes `status` and `tensor`. */
void pull_finish(struct pull *pull, struct status *status, struct tensor *tensor);

/* Each of these finishes the pull, now or later. */
void pull_alone(struct pull *pull);
void pull_in_stream(struct pull *pull, uint64_t incarnation);

void groups_free_spares(struct pulls *pulls);
