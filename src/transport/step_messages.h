/* The requests and replies of RunGraph and RunStep, whose tensors bypass protobuf-c. Any thread may
 * call these. */
#pragma once

#include "rpc/call.h"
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

/* As rpc_finish. But if the client asks for `errors_in_body`, where no length is imposed on them, a
 * failure is sent as a successful reply of type `response`. */
void step_reply(struct rpc_call *call, struct status *status, struct wire_writer *reply,
                const ProtobufCMessageDescriptor *response, bool errors_in_body);
