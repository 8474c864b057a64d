/* The reply to DeepRec's FuseRecvTensor, which is not a protobuf message: a 64-bit count, and for
 * each key a 64-bit length, a byte that is 1 for plain elements, and a RecvTensorResponse. Integers
 * are little-endian. Any thread may call these. */
#pragma once

#include "tensor/tensor.h"

void frame_begin(struct wire_writer *frame, size_t count);

/* A NULL tensor is a dead one. */
void frame_add(struct wire_writer *frame, const struct tensor *tensor);

/* Stores a reference, or NULL if dead, in each of `tensors`; after a failure, NULL in all. */
MUST_USE struct status *frame_decode(struct wire_reader frame, struct tensor **tensors,
                                     size_t count);
