/* Broadcasting: shapes are aligned at their last dimension, and one that is 1 or missing repeats.
 * Any thread may call these. */
#pragma once

#include "kernels/math/walk.h"

/* Widens `shape` to what it and `other` broadcast to. If they clash it returns false, and `shape`
 * means nothing. The result may have too many elements, which making a tensor of it reveals. */
bool broadcast_with(struct shape *shape, const struct shape *other);

/* Whether `from` repeats to exactly `to`. */
bool broadcasts_to(const struct shape *from, const struct shape *to);

/* Visits the elements of a tensor of shape `result` in order, along with those of `count` operands
 * that broadcast to it. Within a run, each operand's stride is 0 or 1. */
void broadcast_walk(struct walk *walk, const struct shape *result,
                    const struct shape *const operands[], size_t count);
