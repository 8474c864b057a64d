/* Variables of both kinds. Any thread may call these.
 *
 * Readers of a resource variable see a value that never changes: an update copies it first, but
 * only if a reader still holds it. Readers of a reference variable see later updates, as in
 * TensorFlow. Updates always exclude one another, whatever `use_locking` says. */
#pragma once

#include <pthread.h>

#include "exec/resource.h"

struct variable {
    struct resource resource;
    enum dtype dtype;
    bool is_reference;
    const char *name; /* for messages */

    /* What a reference variable's node declared, perhaps in part. Set before it is shared. */
    bool has_declared_shape;
    struct shape declared_shape;

    /* Shared to take a reference to the value or to read part of it, as a gather does; exclusive to
     * change or replace it. Lock several in order of address. Never wait or finish under it. */
    pthread_rwlock_t lock;
    struct tensor *value; /* NULL until assigned */
};

/* A name cannot serve both kinds, so they are two types. */
extern const struct resource_type resource_variable_type, reference_variable_type;

MUST_USE struct status *variable_new(enum dtype dtype, bool is_reference, const char *name,
                                     struct variable **variable);

/* A new reference to the value; FAILED_PRECONDITION if there is none. */
MUST_USE struct status *variable_read(struct variable *variable, struct tensor **value);

/* With the lock held in either way: FAILED_PRECONDITION unless there is a value. */
MUST_USE struct status *variable_check_initialized(const struct variable *variable);

/* With the lock held exclusively: checks that there is a value and makes it safe to write. */
MUST_USE struct status *variable_make_writable(struct variable *variable);

/* Stores a new reference at `variable` to the one that `handle` names, made if it is missing. One
 * of another dtype is INVALID_ARGUMENT. */
MUST_USE struct status *variable_open(struct resources *resources, const struct tensor *handle,
                                      enum dtype dtype, bool is_reference,
                                      struct variable **variable);

/* The DT_REFERENCE tensor that carries `variable` along an edge of a reference type. */
MUST_USE struct status *variable_reference(struct variable *variable, struct tensor **reference);

/* The variable behind an input that is a reference or a resource handle; the call keeps it.
 * A missing one is NOT_FOUND, and one whose dtype is not `dtype` INVALID_ARGUMENT, unless that is
 * DT_INVALID. */
MUST_USE struct status *kernel_input_variable(struct kernel_call *call, size_t index,
                                              enum dtype dtype, struct variable **variable);
