/* Tells dead clients from idle ones, by their connections and by asking those that are tasks of the
 * cluster for their incarnations. docs/operating.md gives the rule. Any thread may call these. */
#pragma once

#include "base/join.h"
#include "task/core.h"
#include "transport/peers.h"

struct clients;

MUST_USE struct status *clients_new(struct worker *worker, struct rpc_server *rpc,
                                    struct peers *peers, struct clients **clients);

/* Ends the asking. They can be freed once the server's last call has ended. Both accept NULL. */
void clients_stop(struct clients *clients);
void clients_free(struct clients *clients);

/* A client says that it is the task or device `name` of `cluster`. That is believed once the task
 * at that address has given the same incarnation. */
void clients_introduce(struct clients *clients, const struct cluster_spec *cluster,
                       const char *name, uint64_t incarnation);

/* It judges by the answers so far. */
struct expiry clients_expiry(struct clients *clients, int64_t idle_since);

/* Embedded in whatever waits for answers. */
struct inquiry {
    /* Called once, with no lock held, on a slow thread. */
    struct job done;

    struct pool *pool; /* private, like the rest */
    struct join answers;
};

/* Asks the clients that hold state and may have gone. It takes at most a few seconds. */
void clients_inquire(struct clients *clients, struct inquiry *inquiry);
