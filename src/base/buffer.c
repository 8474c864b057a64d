#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

int span_compare(struct span a, struct span b)
{
    size_t common = MIN(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;

    return order ? order : (a.size > b.size) - (a.size < b.size);
}

struct span span_take_until(struct span *rest, char separator)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    struct span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t consumed = taken.size + (found != NULL);

    if (consumed)
        *rest = (struct span){rest->data + consumed, rest->size - consumed};
    return taken;
}

bool span_take_prefix(struct span *rest, const char *prefix)
{
    size_t size = strlen(prefix);

    if (size > rest->size || !span_equal((struct span){rest->data, size}, span_of(prefix)))
        return false;
    *rest = (struct span){rest->data + size, rest->size - size};
    return true;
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
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)span.data;

    if (!span.size || bytes[0] < 0x80)
        return span.size > 0;

    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > span.size)
        return 0;

    uint32_t point = bytes[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

/* In whole words, so it may fall short by a few bytes. */
static size_t ascii_prefix(struct span span)
{
    size_t at = 0;

    for (uint64_t word; span.size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, span.data + at, sizeof word);
        if (word & 0x8080808080808080)
            break;
    }
    return at;
}

static size_t valid_prefix(struct span span)
{
    size_t at = ascii_prefix(span), length;

    while (at < span.size && (length = utf8_length((struct span){span.data + at, span.size - at})))
        at += length;
    return at;
}

bool utf8_is_valid(struct span span)
{
    return valid_prefix(span) == span.size;
}

void utf8_repair(char *string)
{
    size_t size = strlen(string), at = 0;

    while ((at += valid_prefix((struct span){string + at, size - at})) < size)
        string[at] = '?';
}

char *text_extend(struct text *text, size_t size)
{
    if (!text->failure && size > SIZE_MAX / 4)
        text->failure = status_no_memory();
    if (text->failure)
        return NULL;
    if (text->size + size >= text->capacity) {
        size_t capacity = MAX(text->size + size + 1, MAX(2 * text->capacity, 256));
        void *data;

        if ((text->failure = bulk_alloc(capacity, &data)))
            return NULL;
        memcpy(data, text_string(text), text->size);
        bulk_free(text->data, text->capacity);
        text->data = data;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_append(struct text *text, const void *data, size_t size)
{
    char *room = text_extend(text, size);

    if (room && size)
        memcpy(room, data, size);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *room = text_extend(text, size);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, size + 1, format, arguments);
    va_end(arguments);
}

void text_done(struct text *text)
{
    bulk_free(text->data, text->capacity);
    object_unref(text->failure);
    *text = (struct text){0};
}
