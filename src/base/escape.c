#include "base/escape.h"

#include <stdio.h>
#include <unistr.h>

static bool is_harmless(struct span character)
{
    ucs4_t point;

    u8_mbtouc(&point, (const uint8_t *)character.data, character.size);
    bool controls = point < 0x20 || (point >= 0x7f && point <= 0x9f);
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !controls && !reorders;
}

static size_t escape_byte(char escaped[static ESCAPED_SIZE(1)], unsigned char byte)
{
    if (byte == '\n' || byte == '\t' || byte == '\r')
        return sprintf(escaped, "\\%c", byte == '\n' ? 'n' : byte == '\t' ? 't' : 'r');
    return sprintf(escaped, "\\x%02x", byte);
}

size_t escape_text(char *buffer, size_t capacity, struct span text)
{
    size_t length = 0;

    while (text.size) {
        char escaped[ESCAPED_SIZE(1)];
        struct span piece = {text.data, utf8_length(text)};
        size_t consumed = piece.size;

        if (!piece.size || !is_harmless(piece)) {
            piece = (struct span){escaped, escape_byte(escaped, text.data[0])};
            consumed = 1;
        }
        if (length + piece.size >= capacity)
            break;
        memcpy(buffer + length, piece.data, piece.size);
        length += piece.size;
        text = (struct span){text.data + consumed, text.size - consumed};
    }
    buffer[length] = '\0';
    return length;
}
