/* Tensors as text, in TensorFlow's two styles. A negative limit is none. For any thread. */
#pragma once

#include "tensor/tensor.h"

/* The first `limit` elements, as Assert and Print give them: `[1 2][3...]...`. */
void describe_start(struct buffer *text, const struct tensor *tensor, int64_t limit);

/* `limit` elements from both ends of each axis, as tf.print gives them: `[1 2 ... 8 9]`. */
void describe_ends(struct buffer *text, const struct tensor *tensor, int64_t limit);
