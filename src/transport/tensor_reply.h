/* RecvTensorResponse, written and read without copying it whole. Any thread may call these. */
#pragma once

#include "tensor/tensor.h"

/* A NULL tensor is a dead one. The tensor comes last, as TensorFlow's fast reader likes it. */
void tensor_reply_encode(struct wire_writer *writer, const struct tensor *tensor, bool require_ack);

/* `owner` is as for tensor_decode_in_place. */
MUST_USE struct status *tensor_reply_decode(struct wire_reader reply, const void *owner,
                                            struct tensor **tensor, bool *require_ack);
