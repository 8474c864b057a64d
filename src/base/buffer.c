#include "base/buffer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"

bool buffer_grow(struct buffer *buffer, size_t size)
{
    size_t capacity = MAX(buffer->size + size + 1, MAX(2 * buffer->capacity, 256));
    void *data;

    if (!buffer->failure && size > SIZE_MAX / 4)
        buffer->failure = status_no_memory();
    if (buffer->failure || (buffer->failure = bulk_alloc(capacity, &data)))
        return false;
    memcpy(data, buffer_string(buffer), buffer->size + 1);
    bulk_free(buffer->data, buffer->capacity);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *room = buffer_extend(buffer, size);

    if (room && size)
        memcpy(room, data, size);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list copy;

    va_copy(copy, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, copy);
    va_end(copy);

    char *room = buffer_extend(buffer, size);
    if (room)
        vsnprintf(room, size + 1, format, arguments);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

bool buffer_read(struct buffer *buffer, int fd, size_t limit)
{
    char block[4096];
    ssize_t size = 0;

    while (buffer->size <= limit && !buffer->failure &&
           (size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0)
        buffer_append(buffer, block, (size_t)size);
    return size >= 0;
}

void buffer_done(struct buffer *buffer)
{
    bulk_free(buffer->data, buffer->capacity);
    object_unref(buffer->failure);
    *buffer = (struct buffer){0};
}
