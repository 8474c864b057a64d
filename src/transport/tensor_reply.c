#include "transport/tensor_reply.h"

#include "base/clock.h"
#include "tensor/codec.h"

enum {
    REPLY_TENSOR = 1,
    REPLY_IS_DEAD = 2,
    REPLY_SEND_START = 3,
    REPLY_REQUIRE_ACK = 5
};

void tensor_reply_encode(struct wire_writer *writer, const struct tensor *tensor, bool require_ack)
{
    static const struct tensor nothing = {.dtype = DT_FLOAT, .data = "", .shape = {.rank = 1}};

    if (!tensor)
        wire_write_varint_field(writer, REPLY_IS_DEAD, true);
    wire_write_varint_field(writer, REPLY_SEND_START, (uint64_t)(clock_wall() / MICROSECOND));
    if (require_ack)
        wire_write_varint_field(writer, REPLY_REQUIRE_ACK, true);
    tensor_encode(writer, REPLY_TENSOR, tensor ? tensor : &nothing);
}

struct status *tensor_reply_decode(struct wire_reader reply, const void *owner,
                                   struct tensor **tensor, bool *require_ack)
{
    struct wire_reader encoded = {0};
    struct wire_field field;
    bool is_dead = false;

    *require_ack = false;
    while (reply.left) {
        if (!wire_read_field(&reply, &field))
            return invalid_argument("a peer sent a malformed RecvTensorResponse");
        if (wire_field_is(&field, REPLY_TENSOR, WIRE_BYTES))
            encoded = field.bytes;
        else if (wire_field_is(&field, REPLY_IS_DEAD, WIRE_VARINT))
            is_dead = field.value;
        else if (wire_field_is(&field, REPLY_REQUIRE_ACK, WIRE_VARINT))
            *require_ack = field.value;
    }
    *tensor = NULL;
    return is_dead ? NULL : tensor_decode_in_place(encoded, owner, tensor);
}
