/* Every resource of a task, wherever it is, and who holds it. Any thread may call these: they take
 * no latch, so a busy resource does not hold them up. */
#pragma once

#include "task/session.h"

/* A worker session or an eager context. */
struct holder {
    const struct session *session;
    uint64_t context; /* 0 for a worker session */
    size_t handles, handle_bytes;
};

/* The list, and a reference to each session, belong to `arena`. */
MUST_USE struct status *holders_list(const struct task *task, struct arena *arena,
                                     struct holder **list, size_t *count);

struct holding {
    struct listed_resource listed;
    const struct session *session; /* that has it to itself, or NULL */
    uint64_t context;              /* the eager context that holds it or last did, or 0 */
    size_t bytes;
};

/* Largest first. The list, and a reference to all that it points to, belong to `arena`. */
MUST_USE struct status *holdings_list(struct task *task, struct arena *arena, struct holding **list,
                                      size_t *count);

struct holder_name {
    char string[96];
};

/* "context 123", "session abc" or "task". */
struct holder_name holder_name(const struct holding *holding);

struct holdings_total {
    size_t count, bytes;
};

/* Of those that hold something: all, or just those of isolated sessions. */
struct holdings_total holdings_total(struct task *task, bool only_isolated);

/* Passes `status` on, with the largest holders added if it is for want of memory. */
MUST_USE struct status *holdings_explain(struct task *task, struct status *status);

/* Deletes the named resources that this context was the last to take a handle to. */
void holdings_drop_named(struct task *task, uint64_t context);
