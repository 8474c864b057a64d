/* The end of a RunGraph or a RunStep. Any thread may call this. */
#pragma once

#include "rpc/call.h"

/* As rpc_finish. But if the client asks for `errors_in_body`, where no length is imposed on them, a
 * failure is sent as a successful reply of type `response`. */
void step_reply(struct rpc_call *call, struct status *status, struct wire_writer *reply,
                const ProtobufCMessageDescriptor *response, bool errors_in_body);
