/* Strings whose bytes are arrays of numbers. */
#include <inttypes.h>

#include "kernels/registry.h"

#define DTYPES_RAW (DTYPES_NUMBER | DT_BIT(DT_BOOL))

static struct status *prepare(struct kernel_setup *setup)
{
    *(bool *)setup->state = !kernel_attr_bool(setup, "little_endian");
    return NULL;
}

static void swap_bytes(struct tensor *numbers)
{
    const size_t parts = dtype_in(numbers->dtype, DTYPES_COMPLEX) ? 2 : 1;
    const size_t width = dtype_size(numbers->dtype) / parts;
    char *number = numbers->data;

    for (const char *end = number + tensor_bytes(numbers); number < end; number += width) {
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            char byte = number[low];

            number[low] = number[high];
            number[high] = byte;
        }
    }
}

/* Each string is cut to `length` bytes, or padded with zeros. */
static struct status *output_numbers(struct kernel_call *call, size_t length)
{
    const struct tensor *strings = call->inputs[0];
    const enum dtype dtype = call->output_types[0];
    const bool is_big_endian = *(const bool *)call->state;
    struct shape shape = strings->shape;
    struct tensor *output;

    if (length % dtype_size(dtype))
        return invalid_argument("Input to %s has length %zu that is not a multiple of %zu, the "
                                "size of %s",
                                call->kernel->op, length, dtype_size(dtype), dtype_name(dtype));
    TRY(shape_append(&shape, (int64_t)(length / dtype_size(dtype))));
    TRY(kernel_output(call, 0, &shape, &output));

    uint8_t *bytes = output->data;
    for (int64_t i = 0; i < strings->count; i++) {
        struct span string = tensor_string(strings, i);
        size_t kept = MIN(string.size, length);

        memcpy(bytes + (size_t)i * length, string.data, kept);
        memset(bytes + (size_t)i * length + kept, 0, length - kept);
    }
    for (int64_t i = 0; dtype == DT_BOOL && i < output->count; i++)
        bytes[i] = bytes[i] != 0;
    if (is_big_endian)
        swap_bytes(output);
    return NULL;
}

static struct status *decode_raw(struct kernel_call *call)
{
    const struct tensor *strings = call->inputs[0];
    const size_t length = strings->count ? tensor_string(strings, 0).size : 0;

    for (int64_t i = 1; i < strings->count; i++)
        if (tensor_string(strings, i).size != length)
            return invalid_argument("DecodeRaw requires input strings to all be the same size, but "
                                    "element %" PRId64 " has size %zu != %zu",
                                    i, length, tensor_string(strings, i).size);
    return output_numbers(call, length);
}

static struct status *decode_padded_raw(struct kernel_call *call)
{
    int64_t length;

    TRY(kernel_input_integer(call, 1, "fixed_length", &length));
    if (length <= 0)
        return invalid_argument("fixed_length must be greater than zero, not %" PRId64, length);
    return output_numbers(call, (size_t)length);
}

static const struct kernel kernels[] = {
    {"DecodeRaw", decode_raw, prepare, sizeof(bool), .types = {{"out_type", DTYPES_RAW}}},
    {"DecodePaddedRaw", decode_padded_raw, prepare, sizeof(bool),
     .types = {{"out_type", DTYPES_REAL}}},
};

const struct kernel_family raw_kernels = KERNEL_FAMILY("Parsing", kernels);
