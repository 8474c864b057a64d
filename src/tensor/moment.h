/* A moment is a deferred tensor with the value that a variable or a table had when it was read. The
 * elements go on being changed in place, and each moment keeps the old value of just what changes.
 *
 * Whoever takes a moment of a tensor, or changes a tensor that may have some, holds its owner's
 * latch exclusively. Reading a moment needs no latch, so a save never holds one. */
#pragma once

#include "tensor/deferred.h"

/* Every update serves each moment, so there are never more of one tensor. */
#define MOMENTS_MAX 8

/* Whether moment_take would make one: the elements are not boxed, nor few, nor have too many. */
bool moment_is_possible(const struct tensor *tensor, const struct shape *shape);

/* A moment of the first elements, as many as `shape` has. With `may_share`, a reader who needs them
 * in one piece gets the tensor itself, as long as that is unchanged. */
MUST_USE struct status *moment_take(struct tensor *tensor, const struct shape *shape,
                                    bool may_share, struct tensor **moment);

size_t moments_count(const struct tensor *tensor);

/* When the newest was taken, on clock_now's scale. The tensor must have had one. */
int64_t moments_newest(const struct tensor *tensor);

/* Announces a change in place. False if anybody but the owner and the moments holds the tensor. */
bool moments_claim(struct tensor *tensor);

/* The most that keeping so many rows could take. */
size_t moments_cost(const struct tensor *tensor, int64_t row_count, size_t row_bytes);

/* Call before these rows change; negative ones are passed over. If memory runs out, it is the
 * moment that fails, when it is read. */
void moments_keep(struct tensor *tensor, const int64_t *rows, int64_t row_count, size_t row_bytes);
void moments_keep_bytes(struct tensor *tensor, size_t begin, size_t end);

/* Ends the moments of a tensor that has some: reading them fails from now on. */
void moments_abandon(struct tensor *tensor);

/* tensor_grow, for a tensor that has been claimed. */
MUST_USE struct status *moments_grow(struct tensor **tensor, int64_t rows);

/* For handing a moment over while nothing changes. The first lends the tensor of which `moment` is
 * one, or gives NULL if it is no moment, or has failed. The second visits the old bytes that it
 * keeps, and the third gives such bytes to a new moment. */
struct tensor *moment_live(const struct tensor *moment);
void moment_each_kept(const struct tensor *moment,
                      void (*visit)(void *context, size_t offset, struct span bytes),
                      void *context);
MUST_USE struct status *moment_restore(struct tensor *moment, size_t offset, struct span bytes);

/* What all moments keep together, in bytes. */
size_t moments_kept_bytes(void);
