/* program_cache.upstream: the host that is asked for a program which the cache lacks. However many
 * want it at a time, it is fetched once, and then kept. Any thread may call these. */
#pragma once

#include "program_cache/cache.h"
#include "transport/peers.h"

/* Listing this in tls.jobs makes the connection use TLS. */
#define UPSTREAM_JOB "upstream"

struct upstream;

struct upstream_options {
    const char *address;
    struct peers *peers; /* these three are borrowed */
    struct program_cache *cache;
    struct pool *disk_thread;
};

MUST_USE struct status *upstream_new(const struct upstream_options *options,
                                     struct upstream **upstream);

/* After the last call has ended and the disk thread has stopped. */
void upstream_free(struct upstream *upstream);

/* Someone who wants a program. It starts zeroed, and it and its key must last until `done`. */
struct program_waiter {
    struct program_query query;
    const uint64_t *relays; /* the daemons that the request has come through */
    size_t relay_count;

    /* Called once, with no lock held. Owns `status`, and without one borrows `entry`. */
    void (*done)(struct program_waiter *waiter, struct status *status, struct program_entry *entry);

    /* The upstream's own. */
    struct flight *flight;
    struct list link;
};

/* May call `done` before it returns. */
void upstream_fetch(struct upstream *upstream, struct program_waiter *waiter);

/* Ends the wait as CANCELLED unless it is ending anyway. The last to leave ends the transfer. */
void upstream_abandon(struct upstream *upstream, struct program_waiter *waiter);

/* Fails every fetch with UNAVAILABLE, and those to come until upstream_resume. */
void upstream_cut(struct upstream *upstream);
void upstream_resume(struct upstream *upstream);

struct upstream_stats {
    uint64_t fetches, errors;
};

struct upstream_stats upstream_stats(const struct upstream *upstream);
