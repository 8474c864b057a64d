/* Runs the parts of a function on other tasks, as their EagerService's client. Any thread may call
 * these. */
#pragma once

#include "eager/partitioned_function.h"
#include "transport/peers.h"

struct component_argument {
    struct tensor *tensor; /* if it goes with the request; otherwise the task has the handle */
    struct handle_id handle;
};

/* All of it must last until `done`. */
struct component_call {
    struct peers *peers;
    struct remote_part *remote;
    uint64_t context_id;
    int64_t operation_id, step_id;
    int64_t timeout; /* 0: none */
    struct cancellation *cancellation;

    /* These are indexed as in the whole function. The results stay on the other task, as outputs of
     * the operation, and their shapes are stored here. */
    const struct component_argument *arguments;
    struct shape *shapes;

    /* Called once, possibly before component_run returns. Owns `status`. */
    void (*done)(void *context, struct status *status);
    void *context;

    bool has_results; /* set before `done` */
};

/* Registers the part first, the first time. */
void component_run(struct component_call *call);

/* Once all parts have ended: lets the task forget the step, and the results too unless
 * `keep_results`. It does not wait, and does not need `call` afterwards. */
void component_clean_up(const struct component_call *call, bool keep_results);
