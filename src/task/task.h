/* The task as a whole: its worker, its peers and the gRPC services over them. One thread starts,
 * configures, drains and stops it; any may read it in between.
 *
 * To stop in order: server_drain, poll server_in_flight until it is zero or time is up, then
 * server_cut if need be, server_stop and server_free. */
#pragma once

#include "coordination/coordination.h"
#include "program_cache/programs.h"
#include "rpc/stats.h"
#include "task/core.h"
#include "task/housekeeping.h"
#include "transport/peers.h"

/* What can change while it runs. */
struct server_live_options {
    const struct network *allow; /* none: everyone */
    size_t allow_count;
    size_t memory_limit;
    bool fuses_receives;
    bool response_cache_enabled;
    size_t response_cache_max_size;
    int recv_buf_max_chunk; /* 0: the default; negative: one piece */
    struct program_live_options programs;

    /* server.expire_after: a session or step goes when it has been idle this long and its client
     * has hung up. 0: never. An hour suits. */
    int64_t expire_after;
};

/* Nothing here is needed after the call that takes it. */
struct server_options {
    struct worker_options worker; /* find_kernel may be left NULL */
    struct server_live_options live;
    struct program_options programs;
    const char *listen; /* host:port; port 0 picks a free one */
    size_t serving_threads;
    int64_t peer_timeout; /* 0: peers are not probed */
    const struct rpc_depth *depths;
    size_t depth_count;
    const char *collective_leader; /* a task's name, or NULL */

    /* With a certificate, `listen` speaks only TLS; unless `tls_listen` gives TLS its own port, and
     * `listen` stays plain for stock TensorFlow. Tasks of `tls_jobs` are dialled with TLS. */
    struct rpc_tls tls;
    const char *tls_listen;
    const char *const *tls_jobs;
    size_t tls_job_count;
};

struct server {
    struct worker *worker;
    struct rpc_server *rpc;
    struct peers *peers;
    struct collectives *collectives;
    struct coordination *coordination;
    struct master *master;
    struct programs *programs;
    int port, tls_port; /* of `listen` and `tls_listen`, as bound */

    /* Its own. */
    struct pulls *pulls;
    struct health *health;
    struct housekeeping housekeeping;
    struct timer probing;
    int64_t probe_interval;
    _Atomic int64_t last_busy;
};

/* The services that every server offers, ending with NULL: their methods' names and depths are the
 * keys and defaults of server.queue_depth. */
extern const struct rpc_service *const server_services[];

/* Binds the ports, but takes no call before server_start: variables can be loaded in between.
 * Threads are started here, so block signals first. */
MUST_USE struct status *server_new(const struct server_options *options, struct server **server);
MUST_USE struct status *server_start(struct server *server);

/* Changes nothing on failure. */
MUST_USE struct status *server_configure(struct server *server,
                                         const struct server_live_options *options);

/* Refuses new steps and sessions, and fails health checks, until server_resume. */
void server_drain(struct server *server);
void server_resume(struct server *server);

/* Steps and fetches that a drain must wait for. It can fall with time alone, so poll it. */
size_t server_in_flight(struct server *server);

/* Fails what is in flight with UNAVAILABLE, and returns how many steps that was. */
size_t server_cut(struct server *server);

/* Since when, on clock_now's scale, a server that has had clients has had neither a present one
 * nor a step in flight. NEVER otherwise. */
int64_t server_idle_since(struct server *server);

/* Cuts whatever is left, closes the ports, and returns when the last call has ended; replies get
 * until `deadline` to leave, and at least a moment. False if work or a reply was cut short.
 * Afterwards no step runs, and the worker's variables can still be read. */
bool server_stop(struct server *server, int64_t deadline);

/* Stops it first if it still runs. */
void server_free(struct server *server);
