/* Runs one operation as a step: an op, a component, or a whole function. For this folder. */
#pragma once

#include "eager/context.h"
#include "eager/requests.h"

/* All of it must last until `done`, and the arena is the operation's until then. */
struct operation_call {
    struct context *context;
    struct arena *arena;
    struct cancellation *cancellation; /* the caller's */
    uint64_t connection;
    struct wire_writer response; /* gets the fields that describe the results */

    /* Called once, on any thread, possibly before operation_start returns. Owns `status`. */
    void (*done)(struct operation_call *call, struct status *status);
};

void operation_start(struct operation_call *call, const struct operation *operation);

/* Whether an operand whose devices were read is on this task. */
bool operand_is_here(const struct context *context, const struct operand *operand);

/* A new reference to an operand's tensor. See handles_find. */
MUST_USE struct status *operand_find(struct context *context, const struct operand *operand,
                                     bool unpack, struct tensor **tensor);

/* INVALID_ARGUMENT, in the words that clients look for, unless `device` fits this task's. */
MUST_USE struct status *check_device(const struct context *context, struct span device);
