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

/* False too if that cannot be told. It is slow, and meant for an operation that has failed. */
bool operation_has_no_results(struct operation_call *call, const struct operation *operation);

/* Whether an operand whose devices were read is on this task. */
bool operand_is_here(const struct context *context, const struct operand *operand);

/* One tensor on each of several devices, under one handle. A counted object that does not change.
 */
struct pack {
    struct object object;
    struct arena *home;
    const struct operand *parts; /* those on this task have their tensors */
    size_t part_count;
};

/* A reference to the pack that an operand is, or NULL. */
struct pack *operand_pack(struct context *context, const struct operand *operand);

/* A new reference to an operand's tensor. A pack stands for its part on this task. */
MUST_USE struct status *operand_find(struct context *context, const struct operand *operand,
                                     struct tensor **tensor);

/* INVALID_ARGUMENT, in the words that clients look for, unless `device` fits this task's. */
MUST_USE struct status *check_device(const struct context *context, struct span device);
