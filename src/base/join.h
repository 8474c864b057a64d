/* Waits for several things that run side by side, and keeps the first failure. Any thread may call
 * these.
 *
 * Whoever starts them counts as one, and leaves when all have been added. So the join cannot end
 * early, even if each ends before the next is started. */
#pragma once

#include "base/status.h"

struct join {
    atomic_size_t pending;
    struct status *_Atomic failure; /* the last to leave takes this reference */
};

static inline void join_begin(struct join *join)
{
    join->pending = 1;
    join->failure = NULL;
}

/* For one who has not left yet. */
static inline void join_add(struct join *join, size_t count)
{
    join->pending += count;
}

/* For an outsider: adds one, unless all have left. */
static inline bool join_try_add(struct join *join)
{
    return counter_try_increment(&join->pending);
}

/* Consumes `status`, which may be NULL. True if it is the first failure. */
static inline bool join_fail(struct join *join, struct status *status)
{
    struct status *none = NULL;

    if (!status)
        return false;
    if (atomic_compare_exchange_strong(&join->failure, &none, status))
        return true;
    object_unref(status);
    return false;
}

/* Consumes `status`, which may be NULL. True for the last to leave, who goes on. For the others
 * the join may be gone by now. */
static inline MUST_USE bool join_leave(struct join *join, struct status *status)
{
    join_fail(join, status);
    return --join->pending == 0;
}
