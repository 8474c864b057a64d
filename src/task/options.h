/* What a task is given at its start. A string that is not set is NULL, and nothing here is needed
 * after the call that takes it. */
#pragma once

#include "rpc/server.h"
#include "storage/options.h"
#include "table/rule.h"
#include "transport/cluster_spec.h"

/* What can change while it runs. */
struct live_options {
    const struct network *allow; /* none: everyone */
    size_t allow_count;
    size_t memory_limit;
    int64_t expire_after;      /* for the state of a client that has hung up; 0: never */
    int64_t operation_timeout; /* for a master's sessions that set none; 0: none */
    struct storage_options storage;
    bool fuses_receives;
    bool response_cache_enabled;
    size_t response_cache_max_size;
    int recv_buf_max_chunk; /* 0: the default; negative: one piece */
    const struct table_rule *table_rules;
    size_t table_rule_count;

    struct {
        size_t max_size;
        size_t memory_quota; /* for gRPC's buffers at its own port */
        bool accepts_puts;
    } programs;
};

struct task_options {
    const char *job;
    int index;
    const struct cluster_task *cluster;
    size_t cluster_size;
    const char *const *borrow_from; /* partial names of tasks */
    size_t borrow_from_count;
    size_t serving_threads, compute_threads;
    struct live_options live;

    const char *listen;   /* host:port; port 0 picks a free one */
    int64_t peer_timeout; /* 0: peers are not probed */
    const struct rpc_depth *depths;
    size_t depth_count;

    /* With a certificate, `listen` speaks only TLS; unless `tls_listen` gives TLS its own port, and
     * `listen` stays plain for stock TensorFlow. Tasks of `tls_jobs` are dialled with TLS. */
    struct rpc_tls tls;
    const char *tls_listen;
    const char *const *tls_jobs;
    size_t tls_job_count;

    const char *collective_leader; /* a task's name */

    struct {
        const char *directory, *upstream, *listen;
        size_t serving_threads; /* of `listen` */
    } programs;
};
