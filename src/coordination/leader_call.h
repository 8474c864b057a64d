/* One call to the coordination leader, from its arrival to its answer. For this folder. */
#pragma once

#include "coordination/leader.h"
#include "task/task.h"

/* It lives in the call's arena, which also keeps the leader. */
struct exchange {
    struct waiter waiter;
    struct rpc_call *call;
    struct leader *leader;

    /* Replies once the waiter has succeeded, or fails. If NULL, the reply is empty. */
    struct status *(*reply)(struct exchange *exchange);
    const char *barrier_id; /* if set, a failure says which use of this barrier it ends */
};

/* Fails if this task does not lead. */
MUST_USE struct status *exchange_begin(const struct server *server, struct rpc_call *call,
                                       struct exchange **exchange);

/* The waiter to hand to the leader. Its answer, or the client's giving up, ends the call. */
struct waiter *exchange_waiter(struct exchange *exchange,
                               struct status *(*reply)(struct exchange *exchange));

/* Ends the call, as the waiter's answer would. Consumes `status` and returns NULL. */
struct status *exchange_end(struct exchange *exchange, struct status *status,
                            struct status *(*reply)(struct exchange *exchange));
