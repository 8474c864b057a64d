/* Changing a tensor in place that others may have read: a variable's value, or a table's rows.
 * These decide whether to keep old rows for its moments, to copy it, or to wait for a reader to let
 * go.
 *
 * They are for kernels, which hold the owner's latch exclusively. They may return KERNEL_AGAIN, and
 * leave the elements as they were, though `*value` may have become a copy.
 *
 * With `may_alias`, readers other than moments are meant to see the change. */
#pragma once

#include "resource/obstacle.h"
#include "tensor/moment.h"

/* Before changing all of it. `own_readers` of the references are the kernel's, and do not count. */
MUST_USE struct status *update_all(struct tensor **value, bool may_alias, size_t own_readers);

/* Before changing at most so many rows, for each of which moments_keep must then be called. */
MUST_USE struct status *update_some(struct tensor **value, bool may_alias, int64_t row_count,
                                    size_t row_bytes);

/* Leaves an input deferred only if it is worth reading straight into its place. */
MUST_USE struct status *update_prepare_source(struct tensor **source);

/* The first step in replacing all of `old`, which may be NULL, with a prepared source. */
MUST_USE struct status *update_make_way(struct tensor *old, const struct tensor *source);

/* The second. Gives a reference to
 * where that should go: the source itself, `old` if it is `reusable` and nobody else's, or a new
 * tensor of `shape`. */
MUST_USE struct status *update_choose_target(struct tensor *old, bool reusable,
                                             struct tensor *source, const struct shape *shape,
                                             struct tensor **target);

/* Fills the target. If that fails, what it held is lost. It never returns KERNEL_AGAIN. */
MUST_USE struct status *update_overwrite(struct tensor *target, struct tensor *source);
