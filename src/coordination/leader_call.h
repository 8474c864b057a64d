/* One call to the coordination leader, from its arrival to its answer. For this folder. */
#pragma once

#include "coordination/leader.h"

/* It lives in the call's arena, which also keeps the leader. */
struct leader_call {
    struct waiter waiter;
    struct rpc_call *call;
    struct leader *leader;

    /* Replies once the waiter has succeeded, or fails. If NULL, the reply is empty. */
    struct status *(*reply)(struct leader_call *asked);
    const char *barrier_id; /* if set, a failure says which use of this barrier it ends */
};

/* Fails if this task does not lead. */
MUST_USE struct status *leader_call_begin(struct coordination *coordination, struct rpc_call *call,
                                          struct leader_call **asked);

/* The waiter to hand to the leader. Its answer, or the client's giving up, ends the call. */
struct waiter *leader_call_waiter(struct leader_call *asked,
                                  struct status *(*reply)(struct leader_call *asked));

/* Ends the call, as the waiter's answer would. Consumes `status` and returns NULL. */
struct status *leader_call_end(struct leader_call *asked, struct status *status,
                               struct status *(*reply)(struct leader_call *asked));
