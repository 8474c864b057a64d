/* A client's call to run something: it gives a step some feeds and waits for some fetches. That is
 * all of them, unless the run is a partial one. It lives in the call's arena, and one thread at a
 * time works on it. */
#pragma once

#include "master/execution.h"

struct exchanged {
    size_t port; /* among the compiled step's feeds, or among its fetches */
    struct tensor *tensor;

    /* A fetch's own. */
    struct receive receive;
    struct exchange *exchange;
};

struct exchange {
    struct rpc_call *rpc;
    struct exchanged *feeds, *fetches;
    size_t feed_count, fetch_count;
    bool is_last; /* it waits for the end of the step too */

    /* For RunStep: the fetches are named, and errors may go into the reply. */
    const Tensorflow__RunStepRequest *step_request;

    /* For exchange_run_whole. */
    struct call_group *group;
    struct compiled_step *compiled;
    const Tensorflow__RunOptions *options;

    /* Its own. */
    struct execution *execution;
    struct step *entered;
    struct end_watch watch;
    struct join fetching;
};

/* The ports are numbered from 0. The caller stores a reference in each feed. From now on the call
 * must end through one of the functions below. */
MUST_USE struct status *exchange_init(struct exchange *exchange, size_t feed_count,
                                      size_t fetch_count);

/* Consumes `status` and ends the call with it. */
void exchange_fail(struct exchange *exchange, struct status *status);

/* Consumes the reference to `execution`, starts it if need be, and ends the call in time. */
void exchange_run(struct exchange *exchange, struct execution *execution);

/* Makes the group for a whole step, which follows the call and has the timeout that the options
 * or the session ask for. Only while the call's handler runs. */
MUST_USE struct status *exchange_open(struct exchange *exchange, struct master_session *session);

/* A continuation, with an exchange that now has its compiled step: runs a step of it. */
void exchange_run_whole(void *context, struct status *status);

/* For a RunStep with a partial_run_handle. Only on success has it taken over the exchange. */
MUST_USE struct status *partial_run_continue(struct master_session *session,
                                             struct exchange *exchange, char *const *feed_names);
