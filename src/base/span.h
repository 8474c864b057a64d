/* Byte ranges, and UTF-8. Any thread may call these. */
#pragma once

#include <string.h>

#include "base/status.h"

/* Borrowed bytes, which may include NUL and need not end with it. */
struct span {
    const char *data;
    size_t size;
};

/* For printf: "%.*s", SPAN_ARGS(span). Long spans are cut. */
#define SPAN_ARGS(span) (int)MIN((span).size, 1024), (span).size ? (span).data : ""

static inline struct span span_of(const char *string)
{
    return (struct span){string, strlen(string)};
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool string_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Bytewise order, as memcmp gives it. */
int span_compare(struct span a, struct span b);

/* The same, for qsort and bsearch on an array of spans. */
int span_order(const void *a, const void *b);

/* Removes from `rest` and returns what precedes `separator`, or all of it if there is none. */
static inline struct span span_take_until(struct span *rest, char separator)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    struct span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t consumed = taken.size + (found != NULL);

    if (consumed)
        *rest = (struct span){rest->data + consumed, rest->size - consumed};
    return taken;
}

/* Removes `prefix` from `rest` if it starts so. */
static inline bool span_take_prefix(struct span *rest, const char *prefix)
{
    size_t size = strlen(prefix);

    if (size > rest->size || !span_equal((struct span){rest->data, size}, span_of(prefix)))
        return false;
    *rest = (struct span){rest->data + size, rest->size - size};
    return true;
}

/* Without the ASCII blanks and line ends at either end. */
struct span span_trim(struct span span);

/* The whole span must be digits of `base`, 10 or 16, and fit. */
bool span_to_unsigned(struct span digits, unsigned base, uint64_t *value);

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The length of the character that `span` starts with, or 0 if it is empty or not UTF-8. */
size_t utf8_length(struct span span);
bool utf8_is_valid(struct span span);

/* Replaces each byte that is not part of a valid character with '?'. */
void utf8_repair(char *string);
