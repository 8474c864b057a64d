/* Other tasks, reached over channels that are cached by address. Any thread may call these. */
#pragma once

#include "rpc/client.h"
#include "state/cluster_spec.h"

struct peers;

/* Tasks of the jobs in `tls_jobs` are dialled with TLS. */
MUST_USE struct status *peers_new(struct rpc_server *server, const char *const *tls_jobs,
                                  size_t tls_job_count, struct peers **peers);

/* After the last call has ended. */
void peers_free(struct peers *peers);

/* rpc_send to a task. A failure to reach it is reported with the task's name and address. */
void peers_send(struct peers *peers, const struct cluster_task *task,
                const struct rpc_request *request, struct wire_writer *message);

/* A reference to the channel, for calls that peers_send cannot make. */
MUST_USE struct status *peers_channel(struct peers *peers, const struct cluster_task *task,
                                      struct rpc_channel **channel);

struct listed_peer {
    const char *task; /* as it was called when first dialled */
    const char *address;
    const char *state; /* see rpc_channel_state */
    bool tls;
    uint64_t calls, errors, in_flight, bytes_in, bytes_out;
};

/* Those that have been dialled. The list belongs to `arena`. */
MUST_USE struct status *peers_list(struct peers *peers, struct arena *arena,
                                   struct listed_peer **list, size_t *count);

/* Closes the channels that no call has used since `idle_since`. */
void peers_expire(struct peers *peers, int64_t idle_since);
