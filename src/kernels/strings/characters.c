/* Measuring, cutting and recasing strings. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unicase.h>

#include "kernels/math/broadcast.h"
#include "kernels/registry.h"
#include "kernels/strings/output.h"

/* The state of these kernels is a bool: whether they go by UTF-8 characters and not by bytes. */
static struct status *choose_unit(struct kernel_setup *setup, const char *attr, const char *bytes,
                                  const char *characters)
{
    struct span given = kernel_attr_string(setup, attr);

    if (!span_equal(given, span_of(bytes)) && !span_equal(given, span_of(characters)))
        return invalid_argument("%s must be \"%s\" or \"%s\"", attr, bytes, characters);
    *(bool *)setup->state = span_equal(given, span_of(characters));
    return NULL;
}

static struct status *prepare_unit(struct kernel_setup *setup)
{
    return choose_unit(setup, "unit", "BYTE", "UTF8_CHAR");
}

static struct status *prepare_encoding(struct kernel_setup *setup)
{
    return choose_unit(setup, "encoding", "", "utf-8");
}

static bool is_utf8(const struct kernel_call *call)
{
    return *(const bool *)call->state;
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static int64_t length_of(struct span string, bool utf8)
{
    int64_t length = (int64_t)string.size;

    for (size_t i = 0; utf8 && i < string.size; i++)
        length -= continues_character(string.data[i]);
    return length;
}

static struct status *length(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct tensor *output;

    TRY(kernel_output(call, 0, &input->shape, &output));
    for (int64_t i = 0; i < input->count; i++)
        ((int32_t *)output->data)[i] = (int32_t)length_of(tensor_string(input, i), is_utf8(call));
    return NULL;
}

/* The byte that is `count` units after the one at `start`, or the end. */
static size_t advance(struct span string, size_t start, uint64_t count, bool utf8)
{
    if (!utf8)
        return start + MIN(count, string.size - start);
    for (; count && start < string.size; count--)
        while (++start < string.size && continues_character(string.data[start]))
            continue;
    return start;
}

/* The element of `operand` that broadcasting puts at `index` of the result. */
static int64_t broadcast_index(const struct shape *operand, const struct shape *result,
                               int64_t index)
{
    int64_t own = 0, stride = 1;

    for (int back = 1; back <= operand->rank; back++) {
        int64_t size = operand->dims[operand->rank - back];

        own += index % size * stride;
        stride *= size;
        index /= result->dims[result->rank - back];
    }
    return own;
}

static struct status *compose_substring(const void *context, int64_t index, struct buffer *text)
{
    const struct kernel_call *call = context;
    struct tensor *const *inputs = call->inputs;
    const struct shape *shape = &call->outputs[0]->shape;
    struct span string = tensor_string(inputs[0], broadcast_index(&inputs[0]->shape, shape, index));
    int64_t at = broadcast_index(&inputs[1]->shape, shape, index);
    int64_t position = tensor_integer(inputs[1], at), count = tensor_integer(inputs[2], at);
    bool utf8 = is_utf8(call);
    int64_t units = length_of(string, utf8);

    if (position < -units || position > units)
        return invalid_argument("pos %" PRId64 " is out of range for the string at index %" PRId64,
                                position, index);

    /* A negative length takes all the bytes that are left, but no characters. */
    size_t start = advance(string, 0, (uint64_t)(position < 0 ? position + units : position), utf8);
    size_t end = advance(string, start, (uint64_t)(utf8 ? MAX(count, 0) : count), utf8);
    buffer_append(text, string.data + start, end - start);
    return NULL;
}

static struct status *substring(struct kernel_call *call)
{
    const struct shape *positions = &call->inputs[1]->shape, *lengths = &call->inputs[2]->shape;
    struct shape shape = call->inputs[0]->shape;

    if (!shape_equal(positions, lengths) || !broadcast_with(&shape, positions))
        return invalid_argument("pos %s and len %s need one shape, which broadcasts with %s",
                                SHAPE_STRING(positions), SHAPE_STRING(lengths),
                                SHAPE_STRING(&call->inputs[0]->shape));
    return output_strings(call, 0, &shape, compose_substring, call);
}

static struct status *compose_stripped(const void *input, int64_t index, struct buffer *text)
{
    text_append_span(text, span_trim(tensor_string(input, index)));
    return NULL;
}

static struct status *strip(struct kernel_call *call)
{
    return output_strings(call, 0, &call->inputs[0]->shape, compose_stripped, call->inputs[0]);
}

struct letter_case {
    int (*of_byte)(int byte);
    uint8_t *(*of_utf8)(const uint8_t *bytes, size_t size, const char *language, uninorm_t form,
                        uint8_t *room, size_t *result_size);
};

static const struct letter_case lower = {tolower, u8_tolower}, upper = {toupper, u8_toupper};

static struct status *compose_recased(const void *context, int64_t index, struct buffer *text)
{
    const struct kernel_call *call = context;
    const struct letter_case *wanted = call->kernel->detail;
    struct span string = tensor_string(call->inputs[0], index);

    if (!is_utf8(call)) {
        char *room = buffer_extend(text, string.size);

        for (size_t i = 0; room && i < string.size; i++)
            room[i] = (char)wanted->of_byte((unsigned char)string.data[i]);
        return NULL;
    }

    size_t size = 0;
    uint8_t *recased =
        wanted->of_utf8((const uint8_t *)string.data, string.size, NULL, NULL, NULL, &size);
    if (!recased)
        return status_no_memory();
    buffer_append(text, recased, size);
    free(recased);
    return NULL;
}

static struct status *recase(struct kernel_call *call)
{
    return output_strings(call, 0, &call->inputs[0]->shape, compose_recased, call);
}

static const struct kernel kernels[] = {
    {"StringLength", length, prepare_unit, sizeof(bool)},
    {"Substr", substring, prepare_unit, sizeof(bool), .types = {{"T", DTYPES_INDEX}}},
    {"StringStrip", strip},
    {"StringLower", recase, prepare_encoding, sizeof(bool), &lower},
    {"StringUpper", recase, prepare_encoding, sizeof(bool), &upper},
};

const struct kernel_family string_character_kernels = KERNEL_FAMILY("Strings", kernels);
