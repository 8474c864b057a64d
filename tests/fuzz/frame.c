/* The reply to a fused receive. The input's first byte says how many tensors were asked for. */
#include "transport/fusion/frame.h"

#include "fuzz/invent.h"

#define MAX_TENSORS 8

static bool run(struct span input)
{
    struct tensor *tensors[MAX_TENSORS] = {0};

    if (!input.size)
        return false;

    size_t count = (uint8_t)input.data[0] % MAX_TENSORS;
    struct wire_reader frame = wire_reader_of((struct span){input.data + 1, input.size - 1});
    bool accepted = succeeded(frame_decode(frame, tensors, count));
    for (size_t i = 0; i < count; i++)
        REQUIRE(accepted || !tensors[i]);
    tensors_release(tensors, count);
    return accepted;
}

static bool example(size_t index, struct buffer *input)
{
    static const enum dtype dtypes[] = {DT_FLOAT, DT_INVALID, DT_STRING};
    struct theme theme = {.choices = choices_of(span_of(""))};
    struct wire_writer frame = {0};

    if (index > ARRAY_SIZE(dtypes))
        return false;
    buffer_append(input, &(uint8_t){index}, 1);
    frame_begin(&frame, index);
    for (size_t i = 0; i < index; i++) {
        struct tensor *tensor = dtypes[i] ? invent_tensor(&theme, dtypes[i], SHAPE_OF(2)) : NULL;

        frame_add(&frame, tensor);
        object_unref(tensor);
    }
    append_written(input, &frame);
    return true;
}

const struct fuzz_target frame_target = {"frame", run, example, .quick_runs = 200};
