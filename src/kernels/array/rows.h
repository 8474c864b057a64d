/* Copying rows one at a time, in an order that no window describes. Any thread may call these. */
#pragma once

#include "tensor/tensor.h"

struct row_format {
    enum dtype dtype;
    int64_t width; /* in elements */
    size_t size;   /* in bytes */
};

static inline struct row_format row_format(enum dtype dtype, int64_t width)
{
    return (struct row_format){dtype, width, (size_t)width * dtype_size(dtype)};
}

/* Rows are often single ids, for which a call would cost several times the copy. */
static inline void row_copy(struct row_format format, struct tensor *to, int64_t to_row,
                            const struct tensor *from, int64_t from_row)
{
    char *target = (char *)to->data + (size_t)to_row * format.size;
    const char *source = (const char *)from->data + (size_t)from_row * format.size;

    if (format.size == 4 && !dtype_is_boxed(format.dtype))
        memcpy(target, source, 4);
    else if (format.size == 8 && !dtype_is_boxed(format.dtype))
        memcpy(target, source, 8);
    else
        elements_copy(format.dtype, target, source, format.width);
}
