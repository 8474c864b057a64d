/* The tensor codec and rendezvous keys: what arrives with every transfer. */
#include "fuzz/invent.h"
#include "graph/names.h"
#include "tensor/codec.h"

static bool decode_in_two_pieces(struct span input, struct tensor **tensor)
{
    size_t half = input.size / 2;
    const struct span pieces[] = {{input.data, half}, {input.data + half, input.size - half}};

    return succeeded(tensor_decode(wire_reader_of_pieces(pieces, 2), tensor));
}

/* Whatever is accepted is written in a form that reads back the same. */
static bool run_tensor(struct span input)
{
    struct tensor *tensor, *again = NULL;
    struct buffer first = {0}, second = {0};

    if (!decode_in_two_pieces(input, &tensor))
        return false;
    if (tensor_bytes(tensor) < 64 * KIB && succeeded(tensor_to_bytes(tensor, &first)) &&
        first.size < 64 * KIB) {
        MUST(tensor_decode(wire_reader_of(buffer_span(&first)), &again));
        MUST(tensor_to_bytes(again, &second));
        REQUIRE(span_equal(buffer_span(&first), buffer_span(&second)));
    }
    buffer_done(&first);
    buffer_done(&second);
    object_unref(again);
    object_unref(tensor);
    return true;
}

static bool example_tensor(size_t index, struct buffer *input)
{
    /* The last are typed fields: of two floats, three int32s and two strings. */
    static const char *const typed[] = {"\x08\x01\x12\x04\x12\x02\x08\x02\x2a\x04\x01\x01\x80\x3f",
                                        "\x08\x03\x12\x04\x12\x02\x08\x03\x3a\x02\x05\x06",
                                        "\x08\x07\x12\x04\x12\x02\x08\x02\x42\x01x\x42\x01y"};
    const enum dtype dtype = index + 1;

    if (!dtype_is_valid(dtype))
        return example_among(typed, ARRAY_SIZE(typed), dtype - DT_REFERENCE, input);

    struct theme theme = {.choices = choices_of(span_of("\x0a"))};
    struct tensor *tensor = invent_tensor(&theme, dtype, SHAPE_OF(2, 3));
    MUST(tensor_to_bytes(tensor, input));
    object_unref(tensor);
    return true;
}

const struct fuzz_target tensor_target = {"tensor", run_tensor, example_tensor, .quick_runs = 100};

static bool lies_within(struct span part, struct span whole)
{
    return part.size && part.data >= whole.data && part.data + part.size <= whole.data + whole.size;
}

static bool run_key(struct span input)
{
    struct rendezvous_key key;
    struct device_name name;

    if (!succeeded(rendezvous_key_parse(input, &key)))
        return device_name_parse(input, &name);
    REQUIRE(lies_within(key.sender, input) && lies_within(key.receiver, input));
    REQUIRE(lies_within(key.tensor, input) && lies_within(key.position, input));
    REQUIRE(lies_within(key.source.job, key.sender) && key.source.task >= 0);
    REQUIRE(lies_within(device_task(key.sender), key.sender));
    return true;
}

static bool example_key(size_t index, struct buffer *input)
{
    static const char *const keys[] = {BLUEPRINT_KEY("edge_1_x"), "/job:*/task:3/cpu:0",
                                       "/job:w/replica:0/task:9/gpu:1;ff;/cpu:0;a;7:2"};

    return example_among(keys, ARRAY_SIZE(keys), index, input);
}

const struct fuzz_target key_target = {"key", run_key, example_key, .quick_runs = 500};
