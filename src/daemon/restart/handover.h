/* The old process's side of a restart, on a thread of its own: it has the keeper start the new
 * process, shares its memory, brings the task to rest, and sends its state. Until the new process
 * says that it serves, that one has changed nothing, so a failure loses nothing. */
#pragma once

#include "daemon/restart/cargo.h"

struct handover_plan {
    struct task *task;
    int line;        /* to the keeper */
    int64_t timeout; /* for the steps under way, and for each answer of the new process */
    bool is_paused;
    int64_t restarts; /* before this one */
    const struct cancellation *cancellation;
};

struct handover_result {
    int64_t pid;
    char version[64];
    int64_t held; /* for how long steps were held */
    size_t shared_bytes, copied_bytes;
};

/* After a success the task's servers have retired (rpc/relay.h), and nothing may read its tensors.
 * After a failure it is as it was, except that they may be in shared memory. */
MUST_USE struct status *handover_run(const struct handover_plan *plan,
                                     struct handover_result *result);
