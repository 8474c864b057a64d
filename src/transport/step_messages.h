/* Messages with a repeated NamedTensorProto, whose tensors bypass protobuf-c. */
#pragma once

#include "base/message.h"
#include "tensor/tensor.h"

struct named_tensor {
    struct span name;
    struct wire_reader encoded; /* points into the message */
};

/* As message_decode, but field `number` is left out of the message and listed in `arena` instead.
 * Its tensors are decoded by the caller, while `bytes` last. */
MUST_USE struct status *named_tensors_split(struct arena *arena,
                                            const ProtobufCMessageDescriptor *descriptor,
                                            struct wire_reader bytes, uint32_t number,
                                            void *message, struct named_tensor **list,
                                            size_t *count);

void named_tensor_encode(struct wire_writer *writer, uint32_t number, const char *name,
                         const struct tensor *tensor);
