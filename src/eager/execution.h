/* An operation while it runs: what operation.c and function.c share. */
#pragma once

#include "eager/operation.h"
#include "task/session.h"

/* It lives in the call's arena, which also keeps what it points to. */
struct execution {
    struct operation_call *call;
    const struct operation *operation;
    struct view *view;
    struct functions *functions;
    struct plan *plan;
    struct tensor **arguments, **results;
    size_t argument_count, result_count;

    struct step *step; /* set once it has been admitted */
    struct run_scope scope;
    struct relay from_caller, from_context;
};

/* Makes ready to run the plan on the operation's inputs with these indices, or on all if NULL. */
MUST_USE struct status *execution_bind(struct execution *execution, const uint32_t *inputs);
void execution_run(struct execution *execution, void (*done)(void *context, struct status *status),
                   void *context);

/* Keeps a result of the plan as an output of the operation, and describes it in the response. */
MUST_USE struct status *execution_keep(struct execution *execution, size_t result, int64_t output);

/* Consumes `status`, and ends the operation. */
void execution_end(struct execution *execution, struct status *status);

/* Starts a function that arrived whole. Unless it fails, it will end the execution. */
MUST_USE struct status *function_start(struct execution *execution, const char *name);
