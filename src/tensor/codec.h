/* TensorProto and TensorShapeProto, read and written without protobuf-c, so that elements are
 * copied once on the way in and not at all on the way out. Any thread may call these. */
#pragma once

#include "tensor/tensor.h"

/* Accepts tensor_content and the typed fields, whose last value repeats to fill the shape. */
MUST_USE struct status *tensor_decode(struct wire_reader message, struct tensor **tensor);

/* The same, but the tensor may be a scattered one, which points into the message and holds `owner`
 * for that. With NULL it is not. */
MUST_USE struct status *tensor_decode_in_place(struct wire_reader message, const void *owner,
                                               struct tensor **tensor);

/* The dtype and the tensor_bytes that decoding would give. */
MUST_USE struct status *tensor_measure(struct wire_reader message, enum dtype *dtype,
                                       size_t *bytes);

/* Writes the tensor as field `number`, its content last. The writer keeps the tensor alive.
 * A tensor that no message can hold makes the writer fail, with both sizes. */
void tensor_encode(struct wire_writer *writer, uint32_t number, const struct tensor *tensor);

/* How much that writes, for a tensor that is not boxed. */
size_t tensor_encoded_size(uint32_t number, const struct tensor *tensor);

/* The shape may be partial. */
MUST_USE struct status *shape_decode(struct wire_reader message, struct shape *shape);

/* Writes the shape as field `number`. */
void shape_encode(struct wire_writer *writer, uint32_t number, const struct shape *shape);
