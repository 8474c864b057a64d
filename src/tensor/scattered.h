/* A large tensor of floats or doubles that still lies in the buffers in which it arrived. It is a
 * deferred one, for kernels that read it once, a block at a time: so a gradient is applied without
 * being copied first. It counts against the memory limit. Any thread may call these. */
#pragma once

#include "base/wire.h"
#include "tensor/deferred.h"

/* Whether such a tensor is worth leaving where it is, and there is room to spare for that: the
 * buffers may hold other messages too. */
bool scattered_is_wanted(enum dtype dtype, size_t bytes);

/* `elements` must fit the shape. The tensor takes a reference to `owner`, which keeps them. */
MUST_USE struct status *scattered_new(enum dtype dtype, const struct shape *shape,
                                      struct wire_reader elements, const void *owner,
                                      struct tensor **tensor);

bool tensor_is_scattered(const struct tensor *tensor);

/* Its bytes from `offset` on, as far as they lie together. They need not be aligned. */
struct span scattered_at(const struct tensor *tensor, size_t offset);

/* Copies a range of its bytes, and starts to load those that follow. */
void scattered_read(const struct tensor *tensor, size_t offset, size_t size, void *to);
