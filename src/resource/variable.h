/* Variables of both kinds. Any thread may call these.
 *
 * Readers of a resource variable see a value that never changes: an update keeps the old rows for a
 * moment, and copies the whole only if another kind of reader still holds it. Readers of a
 * reference variable see later updates, as in TensorFlow. Updates always exclude one another,
 * whatever `use_locking` says. */
#pragma once

#include "resource/resource.h"

struct variable {
    struct resource resource;
    enum dtype dtype;
    bool is_reference;
    const char *name; /* for messages */

    /* What a reference variable's node declared, perhaps in part. Set before it is shared. */
    bool has_declared_shape;
    struct shape declared_shape;

    /* Under the latch: shared to take a reference to it or to read part of it, as a gather does;
     * exclusive to change or replace it. */
    struct tensor *value; /* NULL until assigned */
    atomic_size_t bytes;  /* as it was when assigned */
};

/* A name cannot serve both kinds, so they are two types. */
extern const struct resource_type resource_variable_type, reference_variable_type;

MUST_USE struct status *variable_new(enum dtype dtype, bool is_reference, const char *name,
                                     struct variable **variable);

/* These are for kernels, and take the latch themselves. They give a new reference to the value, or
 * FAILED_PRECONDITION if there is none. The second gives a moment if it can. */
MUST_USE struct status *variable_read(struct variable *variable, struct tensor **value);
MUST_USE struct status *variable_read_moment(struct variable *variable, struct tensor **value);

/* With the latch held in either way: FAILED_PRECONDITION unless there is a value. */
MUST_USE struct status *variable_check_initialized(const struct variable *variable);

/* The next ones need the latch held exclusively. */

/* Consumes `value`, which may be NULL. */
void variable_set(struct variable *variable, struct tensor *value);

/* These make the value safe to write, as in resource/update.h, so it may be another tensor
 * afterwards: all of it, some rows of `width` elements, or a range of elements. There must be a
 * value. */
MUST_USE struct status *variable_open_all(struct variable *variable, size_t own_readers);
MUST_USE struct status *variable_open_rows(struct variable *variable, const int64_t *rows,
                                           int64_t count, int64_t width);
MUST_USE struct status *variable_open_range(struct variable *variable, int64_t begin, int64_t end);

/* Assigns a tensor that is still in its checkpoint, over the old value where that is possible. */
MUST_USE struct status *variable_restore(struct variable *variable, struct tensor *stored);

/* INVALID_ARGUMENT unless it has this dtype, or that is DT_INVALID. */
MUST_USE struct status *variable_check_dtype(const struct variable *variable, enum dtype dtype);

/* Stores a new reference at `variable` to the one that `handle` names, made if it is missing. One
 * of another dtype is INVALID_ARGUMENT. */
MUST_USE struct status *variable_open(struct resources *resources, const struct tensor *handle,
                                      enum dtype dtype, bool is_reference,
                                      struct variable **variable);

/* The DT_REFERENCE tensor that carries `variable` along an edge of a reference type. */
MUST_USE struct status *variable_reference(struct variable *variable, struct tensor **reference);
