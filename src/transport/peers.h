/* Other tasks, reached over channels that are cached by address. Any thread may call these. */
#pragma once

#include "rpc/client.h"
#include "transport/cluster_spec.h"

#define WORKER_METHOD(name) "/tensorflow.WorkerService/" name

struct peers;

/* Tasks of the jobs in `tls_jobs` are dialled with TLS. */
MUST_USE struct status *peers_new(struct rpc_server *server, const char *const *tls_jobs,
                                  size_t tls_job_count, struct peers **peers);

/* After the last call has ended. */
void peers_free(struct peers *peers);

bool peers_speak_tls(const struct peers *peers, const char *job);

/* rpc_send to a task. A failure to reach it is reported with the task's name and address. */
void peers_send(struct peers *peers, const struct cluster_task *task,
                const struct rpc_request *request, struct wire_writer *message);

/* A new channel to a task, which is neither cached nor listed. */
MUST_USE struct status *peers_dial(struct peers *peers, const struct cluster_task *task,
                                   struct rpc_channel **channel);

/* For calls that peers_send cannot make. This gives references to a peer and its channel, and each
 * success needs one peer_end_call. */
struct peer;
MUST_USE struct status *peers_begin_call(struct peers *peers, const struct cluster_task *task,
                                         struct peer **peer, struct rpc_channel **channel);
void peer_count_bytes(struct peer *peer, size_t received, size_t sent);
void peer_end_call(struct peer *peer, bool has_failed);

/* Consumes `status`, and returns it with the peer's name if it says that there was no answer. */
MUST_USE struct status *peer_blame(const struct peer *peer, struct status *status);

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

/* Sends a small call to each peer that owes an answer and has been sent nothing since the last
 * time. The connection to a host that is gone then fails, for lack of an acknowledgement. A call
 * does what HTTP/2's pings would, which a stock server does not allow often enough. */
void peers_probe(struct peers *peers);

/* Reads a reply to GetStatus. */
MUST_USE struct status *peer_has_incarnation(struct wire_reader reply, uint64_t incarnation,
                                             bool *has);
