#include "transport/step_reply.h"

static uint32_t field_number(const ProtobufCMessageDescriptor *message, const char *name)
{
    return protobuf_c_message_descriptor_get_field_by_name(message, name)->id;
}

void step_reply(struct rpc_call *call, struct status *status, struct wire_writer *reply,
                const ProtobufCMessageDescriptor *response, bool errors_in_body)
{
    struct wire_writer failure = {0};

    if (!status || !errors_in_body) {
        rpc_finish(call, status, reply);
        return;
    }
    status = rpc_explain(call, status);
    wire_write_varint_field(&failure, field_number(response, "status_code"), status->code);
    wire_write_bytes_field(&failure, field_number(response, "status_error_message"),
                           span_of(status->message));
    wire_writer_done(reply);
    object_unref(status);
    rpc_count_error(call);
    rpc_finish(call, NULL, &failure);
}
