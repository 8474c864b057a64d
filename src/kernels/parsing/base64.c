/* Base64 with the alphabet for URLs, from RFC 4648. */
#include "kernels/registry.h"
#include "kernels/strings/output.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static int digit_value(char digit)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    return digit == '-' ? 62 : digit == '_' ? 63 : -1;
}

static struct status *prepare_encode(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "pad");
    return NULL;
}

static struct status *encode_element(const void *context, int64_t index, struct buffer *text)
{
    const struct kernel_call *call = context;
    const struct span bytes = tensor_string(call->inputs[0], index);
    const size_t length = DIVIDE_UP(bytes.size * 4, 3);
    char *encoded = length ? buffer_extend(text, length) : NULL;

    for (size_t i = 0; encoded && i < length; i++) {
        /* The last digit may reach into the NUL that follows the string. */
        const uint8_t *pair = (const uint8_t *)bytes.data + i * 6 / 8;

        encoded[i] = digits[(pair[0] << 8 | pair[1]) >> (10 - i * 6 % 8) & 63];
    }
    if (*(const bool *)call->state && length % 4)
        buffer_append(text, "==", 4 - length % 4);
    return NULL;
}

static struct status *decode_element(const void *context, int64_t index, struct buffer *bytes)
{
    struct span text = tensor_string(context, index);
    unsigned bits = 0, bit_count = 0;

    if (text.size && text.size % 4 == 0 && text.data[text.size - 1] == '=')
        text.size -= text.data[text.size - 2] == '=' ? 2 : 1;
    for (size_t i = 0; i < text.size; i++) {
        int value = digit_value(text.data[i]);

        if (i % 4 == 0 && i + 1 == text.size)
            return invalid_argument("a base64 string's length cannot be 1 modulo 4");
        if (value < 0)
            return invalid_argument("Invalid character found in base64. It is at offset %zu", i);
        bits = (bits & 0xff) << 6 | (unsigned)value;
        if ((bit_count += 6) >= 8) {
            bit_count -= 8;
            buffer_append(bytes, &(uint8_t){(uint8_t)(bits >> bit_count)}, 1);
        }
    }
    return NULL;
}

static struct status *encode(struct kernel_call *call)
{
    return output_strings(call, 0, &call->inputs[0]->shape, encode_element, call);
}

static struct status *decode(struct kernel_call *call)
{
    return output_strings(call, 0, &call->inputs[0]->shape, decode_element, call->inputs[0]);
}

static const struct kernel kernels[] = {
    {"EncodeBase64", encode, prepare_encode, sizeof(bool)},
    {"DecodeBase64", decode},
};

const struct kernel_family base64_kernels = KERNEL_FAMILY("Parsing", kernels);
