#include "base/span.h"

#include <ctype.h>
#include <unistr.h>

int span_compare(struct span a, struct span b)
{
    size_t common = MIN(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;

    return order ? order : (a.size > b.size) - (a.size < b.size);
}

int span_order(const void *a, const void *b)
{
    return span_compare(*(const struct span *)a, *(const struct span *)b);
}

struct span span_trim(struct span span)
{
    while (span.size && isspace((unsigned char)span.data[span.size - 1]))
        span.size--;
    while (span.size && isspace((unsigned char)span.data[0]))
        span = (struct span){span.data + 1, span.size - 1};
    return span;
}

bool span_to_unsigned(struct span digits, unsigned base, uint64_t *value)
{
    uint64_t number = 0;

    for (size_t i = 0; i < digits.size; i++) {
        unsigned c = (unsigned char)digits.data[i];
        unsigned digit = c - '0' < 10 ? c - '0' : (c | 0x20) - 'a' < 6 ? (c | 0x20) - 'a' + 10 : 16;

        if (digit >= base || __builtin_mul_overflow(number, base, &number) ||
            __builtin_add_overflow(number, digit, &number))
            return false;
    }
    if (digits.size)
        *value = number;
    return digits.size > 0;
}

size_t utf8_length(struct span span)
{
    ucs4_t point;
    int length = span.size ? u8_mbtoucr(&point, (const uint8_t *)span.data, span.size) : 0;

    return (size_t)MAX(length, 0);
}

bool utf8_is_valid(struct span span)
{
    /* Every call's names and keys come through here, and u8_check takes them a byte at a time. */
    for (uint64_t word; span.size >= sizeof word;
         span.data += sizeof word, span.size -= sizeof word) {
        memcpy(&word, span.data, sizeof word);
        if (word & UINT64_C(0x8080808080808080))
            break;
    }
    return !span.size || !u8_check((const uint8_t *)span.data, span.size);
}

void utf8_repair(char *string)
{
    uint8_t *bad = (uint8_t *)string, *end = bad + strlen(string);

    while ((bad = (uint8_t *)u8_check(bad, (size_t)(end - bad))))
        *bad = '?';
}
