#include "transport/fusion/frame.h"

#include <inttypes.h>

#include "transport/tensor_reply.h"

static struct status malformed =
    STATUS_CONSTANT(STATUS_INTERNAL, "a peer sent a malformed reply to FuseRecvTensor");

void frame_begin(struct wire_writer *frame, size_t count)
{
    wire_write(frame, &(uint64_t){count}, sizeof(uint64_t));
}

/* DeepRec reads a plain entry without regard to its length. It relies on the tensor coming last,
 * and its content last in that, even if empty; and it knows no acknowledgements. */
void frame_add(struct wire_writer *frame, const struct tensor *tensor)
{
    uint8_t is_plain = !tensor || !dtype_is_boxed(tensor->dtype);
    struct wire_writer entry = {0};

    tensor_reply_encode(&entry, tensor, false);
    wire_write(frame, &(uint64_t){wire_writer_size(&entry)}, sizeof(uint64_t));
    wire_write(frame, &is_plain, sizeof is_plain);
    wire_write_all(frame, &entry);
    wire_writer_done(&entry);
}

static struct status *decode_entries(struct wire_reader frame, struct tensor **tensors,
                                     size_t count)
{
    uint64_t given, length;
    bool require_ack;

    if (!wire_read(&frame, &given, sizeof given))
        return &malformed;
    if (given != count)
        return status_new(STATUS_INTERNAL, "a peer answered %zu keys with %" PRIu64 " tensors",
                          count, given);
    for (size_t i = 0; i < count; i++) {
        if (!wire_read(&frame, &length, sizeof length) || !wire_read(&frame, NULL, 1))
            return &malformed;

        struct wire_reader entry = frame;
        if (!wire_read(&frame, NULL, length))
            return &malformed;
        entry.left = length;
        TRY(tensor_reply_decode(entry, NULL, &tensors[i], &require_ack));
    }
    return frame.left ? &malformed : NULL;
}

struct status *frame_decode(struct wire_reader frame, struct tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tensors[i] = NULL;

    struct status *status = decode_entries(frame, tensors, count);
    if (status)
        tensors_release(tensors, count);
    return status;
}
