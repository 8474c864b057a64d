/* Making the strings that kernels output. Only the thread that runs the call may use these. */
#pragma once

#include "exec/kernel.h"

/* Makes output 0 a scalar with the contents of `text`, and frees those. */
MUST_USE struct status *output_text(struct kernel_call *call, struct buffer *text);

/* Appends element `index` of the output to `text`, which is empty. */
typedef struct status *compose_fn(const void *context, int64_t index, struct buffer *text);

/* Makes a string output, one element at a time. */
MUST_USE struct status *output_strings(struct kernel_call *call, size_t index,
                                       const struct shape *shape, compose_fn *compose,
                                       const void *context);

static inline void text_append_span(struct buffer *text, struct span span)
{
    buffer_append(text, span.data, span.size);
}
