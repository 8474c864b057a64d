/* Tells dead clients from idle ones, by their connections and by asking those that are tasks of the
 * cluster for their incarnations. docs/operating.md gives the rule. Any thread may call these. */
#pragma once

#include "base/catalog.h"
#include "base/join.h"
#include "resource/image_records.h"
#include "transport/peers.h"

struct clients;

/* `incarnation` is this task's own. It borrows the rest. */
MUST_USE struct status *clients_new(uint64_t incarnation, struct rpc_server *rpc,
                                    struct peers *peers, struct pool *slow_pool,
                                    struct clients **clients);

/* Ends the asking. They can be freed once the server's last call has ended. */
void clients_stop(struct clients *clients);
void clients_free(struct clients *clients);

/* A client says that it is the task or device `name` of `cluster`. That is believed once the task
 * at that address has given the same incarnation. */
void clients_introduce(struct clients *clients, const struct cluster_spec *cluster,
                       const char *name, uint64_t incarnation);

/* The start of what a client keeps here and may abandon: a session or a context. */
struct client_state {
    struct object object;
    uint64_t incarnation;        /* of the task that the client is; 0 if it is none */
    _Atomic uint64_t connection; /* that it last used */
    _Atomic int64_t last_used;
    bool had_hung_up; /* on an earlier process; it counts until there is a connection */
};

/* A client is at work, on `state` unless that is NULL. */
void clients_note_use(struct clients *clients, struct client_state *state);

/* When that last happened, on clock_now's scale; 0 if never. */
int64_t clients_last_use(const struct clients *clients);

/* From the best to the worst. */
enum presence {
    CLIENT_PRESENT,
    CLIENT_IN_DOUBT, /* its connection closed while it was idle, as gRPC makes it do */
    CLIENT_HUNG_UP,  /* its connection closed in the midst of its work */
    CLIENT_DEAD,
};

/* These go by the answers so far, and may be called with a table's lock held. */
enum presence clients_judge(struct clients *clients, const struct client_state *state);

/* Whether the client is dead, or has hung up and not used `state` for `patience`. */
bool clients_has_abandoned(struct clients *clients, const struct client_state *state,
                           int64_t patience);

/* Judges each client_state in the catalog, and returns how many have a client that is present. */
size_t clients_count_present(struct clients *clients, struct catalog *states);

/* Embedded in whatever waits for answers. */
struct inquiry {
    /* Called once, with no lock held, on a slow thread. */
    struct job done;

    struct join answers; /* its own */
};

/* Asks those of the clients judged since `began` that may have gone, and forgets clients that have
 * not been judged for a while. It takes at most a few seconds. */
void clients_inquire(struct clients *clients, int64_t began, struct inquiry *inquiry);

/* In an image. The clients have no connections then, so they are in doubt until they call. */
void client_state_put(struct image_writer *writer, struct clients *clients,
                      const struct client_state *state);
void client_state_get(struct image_reader *reader, struct clients *clients,
                      struct client_state *state);
void clients_put(struct image_writer *writer, struct clients *clients);
MUST_USE struct status *clients_get(struct image_reader *reader, struct clients *clients,
                                    uint64_t own_incarnation);
