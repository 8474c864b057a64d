/* Bytes that grow: a message, a text, or an array of anything. It takes no locks. */
#pragma once

#include <stdarg.h>

#include "base/span.h"

/* Starts zeroed and counts against the memory limit. After a failed append, later ones do nothing
 * and buffer_status reports it, so a series of them needs one check. */
struct buffer {
    char *data; /* followed by NUL; NULL while nothing was appended */
    size_t size, capacity;
    struct status *failure;
};

/* Moves the bytes to where `size` more fit. False on failure. */
bool buffer_grow(struct buffer *buffer, size_t size);

/* Adds `size` bytes for the caller to fill. NULL on failure. */
static inline char *buffer_extend(struct buffer *buffer, size_t size)
{
    if ((buffer->failure || size >= buffer->capacity - buffer->size) && !buffer_grow(buffer, size))
        return NULL;
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size);
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
PRINTF_LIKE(2, 0) void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

/* Appends what `fd` has, to its end or until the buffer is larger than `limit`. False, with errno
 * set, if it cannot be read. */
bool buffer_read(struct buffer *buffer, int fd, size_t limit);

void buffer_done(struct buffer *buffer);

static inline MUST_USE struct status *buffer_status(const struct buffer *buffer)
{
    return object_ref(buffer->failure);
}

static inline const char *buffer_string(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer_string(buffer), buffer->size};
}
