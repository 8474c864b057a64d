/* Holding incoming calls: they wait, unanswered, and their handlers hear nothing of them. One
 * thread at a time may change what is held. */
#pragma once

#include "base/wire.h"

struct rpc_server;

enum rpc_role {
    RPC_UPKEEP,
    RPC_WORK,

    /* Upkeep that may last for ever, and so is busy only while its handler runs. A server that
     * retires repeats the first kind to its successor, and ends the second, a stream. */
    RPC_WAIT,
    RPC_WATCH,
};

/* How to treat every method of this name. One that has no rule is upkeep. */
struct rpc_rule {
    const char *method;

    /* Optional: whether work that is under way needs this request. It has not been checked. */
    bool (*is_needed)(void *context, struct wire_reader request);

    enum rpc_role role;

    /* For a stream: each message is a call of its own, with one reply. Otherwise only the first
     * message can be held, and the stream is under way from then on. */
    bool takes_turns;
};

/* Before rpc_server_start. The rules must outlast the server. */
void rpc_server_set_rules(struct rpc_server *server, const struct rpc_rule *rules, size_t count,
                          void *context);

enum rpc_hold {
    RPC_HOLD_NOTHING,
    RPC_HOLD_NEW_WORK, /* but not what is needed */
    RPC_HOLD_WORK,
    RPC_HOLD_ALL,
};

/* Lets go of the calls that are no longer to be held. What is needed changes, so poll it. */
void rpc_server_hold(struct rpc_server *server, enum rpc_hold hold);

/* A method that `hold` applies to, and that has a call that is running or whose reply has not left.
 * NULL if there is none. If that hold is in force, and lets nothing through, it then stays so. */
const char *rpc_server_busy_method(struct rpc_server *server, enum rpc_hold hold);

size_t rpc_server_held_count(struct rpc_server *server);
