#include "transport/fusion/batch.h"

#include "tensor/codec.h"

enum {
    REQUEST_STEP_ID = 1,
    REQUEST_KEY = 2
};
enum {
    RESPONSE_ANSWER = 1,
    RESPONSE_NEXT_SIZE = 2
};
enum {
    ANSWER_NUMBER = 1,
    ANSWER_TENSOR = 2,
    ANSWER_ERROR_CODE = 3,
    ANSWER_ERROR_MESSAGE = 4
};

static struct status malformed =
    STATUS_CONSTANT(STATUS_INTERNAL, "a peer sent a malformed PullResponse");

void batch_add_key(struct wire_writer *request, int64_t step_id, struct span key)
{
    if (!wire_writer_size(request))
        wire_write_varint_field(request, REQUEST_STEP_ID, (uint64_t)step_id);
    wire_write_bytes_field(request, REQUEST_KEY, key);
}

void answer_encode(struct wire_writer *encoded, const struct answer *answer)
{
    struct status *status = object_ref(answer->status);

    if (answer->tensor) {
        tensor_encode(encoded, ANSWER_TENSOR, answer->tensor);
        if ((status = wire_writer_status(encoded)))
            wire_writer_done(encoded);
    }
    wire_write_varint_field(encoded, ANSWER_NUMBER, answer->number);
    if (status) {
        wire_write_varint_field(encoded, ANSWER_ERROR_CODE, status->code);
        wire_write_bytes_field(encoded, ANSWER_ERROR_MESSAGE, span_of(status->message));
    }
    object_unref(status);
}

size_t answer_plain_size(const struct answer *answer)
{
    if (!answer->tensor || dtype_is_boxed(answer->tensor->dtype))
        return 0;

    size_t size =
        tensor_encoded_size(ANSWER_TENSOR, answer->tensor) + 1 + wire_varint_size(answer->number);
    return size < LARGE_ANSWER ? size : 0;
}

void batch_add_plain_answer(struct wire_writer *response, const struct answer *answer, size_t size)
{
    wire_write_header(response, RESPONSE_ANSWER, size);
    tensor_encode(response, ANSWER_TENSOR, answer->tensor);
    wire_write_varint_field(response, ANSWER_NUMBER, answer->number);
}

void batch_add_answer(struct wire_writer *response, struct wire_writer *encoded)
{
    wire_write_nested(response, RESPONSE_ANSWER, encoded);
}

void batch_announce(struct wire_writer *response, size_t next_size)
{
    wire_write_varint_field(response, RESPONSE_NEXT_SIZE, next_size);
}

static struct status *answer_decode(struct wire_reader encoded, struct answer *answer)
{
    struct wire_reader tensor = {0}, message = {0};
    struct wire_field field;
    bool has_tensor = false;
    uint64_t code = STATUS_OK;

    *answer = (struct answer){0};
    while (encoded.left) {
        if (!wire_read_field(&encoded, &field))
            return &malformed;
        if (wire_field_is(&field, ANSWER_NUMBER, WIRE_VARINT)) {
            answer->number = field.value;
        } else if (wire_field_is(&field, ANSWER_TENSOR, WIRE_BYTES)) {
            tensor = field.bytes;
            has_tensor = true;
        } else if (wire_field_is(&field, ANSWER_ERROR_CODE, WIRE_VARINT)) {
            code = field.value;
        } else if (wire_field_is(&field, ANSWER_ERROR_MESSAGE, WIRE_BYTES)) {
            message = field.bytes;
        }
    }
    if (code != STATUS_OK)
        answer->status = status_from_peer(code, message);
    else if (has_tensor)
        answer->status = tensor_decode(tensor, &answer->tensor);
    return NULL;
}

struct status *batch_read(struct wire_reader response,
                          struct status *(*take)(void *context, struct answer answer),
                          void *context, size_t *next_size)
{
    struct wire_field field;
    struct answer answer;

    while (response.left) {
        if (!wire_read_field(&response, &field))
            return &malformed;
        if (wire_field_is(&field, RESPONSE_NEXT_SIZE, WIRE_VARINT))
            *next_size = field.value;
        if (wire_field_is(&field, RESPONSE_ANSWER, WIRE_BYTES)) {
            TRY(answer_decode(field.bytes, &answer));
            TRY(take(context, answer));
        }
    }
    return NULL;
}
