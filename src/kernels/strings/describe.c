#include "kernels/strings/describe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/strings/output.h"

static void append(struct buffer *text, const char *string)
{
    text_append_span(text, span_of(string));
}

static void append_escaped(struct buffer *text, struct span string)
{
    static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";

    for (size_t i = 0; i < string.size; i++) {
        unsigned char byte = string.data[i];
        const char *found = byte ? strchr(special, byte) : NULL;

        if (found)
            buffer_printf(text, "\\%c", letters[found - special]);
        else if (byte < ' ' || byte == 0x7f)
            buffer_printf(text, "\\%03o", byte);
        else
            buffer_append(text, &byte, 1);
    }
}

/* With the digits that the type always keeps, or with all it needs if those do not give it back. */
static void append_real(struct buffer *text, double value, bool is_double)
{
    char digits[32];

    snprintf(digits, sizeof digits, "%.*g", is_double ? 15 : 6, value);
    if ((is_double ? strtod(digits, NULL) : strtof(digits, NULL)) != value)
        snprintf(digits, sizeof digits, "%.*g", is_double ? 17 : 9, value);
    append(text, digits);
}

static void append_element(struct buffer *text, const struct tensor *tensor, int64_t index,
                           const char *quote)
{
    if (tensor->dtype == DT_STRING) {
        append(text, quote);
        append_escaped(text, tensor_string(tensor, index));
        append(text, quote);
    } else if (dtype_in(tensor->dtype, DTYPES_FLOATING)) {
        append_real(text, tensor_real(tensor, index), tensor->dtype == DT_DOUBLE);
    } else if (dtype_in(tensor->dtype, DTYPES_SIGNED | DT_BIT(DT_BOOL))) {
        buffer_printf(text, "%" PRId64, tensor_integer(tensor, index));
    } else if (dtype_in(tensor->dtype, DTYPES_UNSIGNED)) {
        buffer_printf(text, "%" PRIu64, (uint64_t)tensor_integer(tensor, index));
    } else {
        append(text, "?");
    }
}

/* How many bracketed rows, of any depth, begin at `index`. As many end just before it. */
static int rows_starting_at(const struct shape *shape, int64_t index)
{
    int count = 0;

    for (int axis = shape->rank - 1; axis > 0 && index % shape->dims[axis] == 0; count++)
        index /= shape->dims[axis--];
    return count;
}

static void repeat(struct buffer *text, const char *string, int count)
{
    while (count-- > 0)
        append(text, string);
}

void describe_start(struct buffer *text, const struct tensor *tensor, int64_t limit)
{
    const struct shape *shape = &tensor->shape;
    int64_t count = limit < 0 ? tensor->count : MIN(limit, tensor->count);

    for (int64_t i = 0; i < count && !text->failure; i++) {
        int rows = rows_starting_at(shape, i);

        if (i)
            repeat(text, rows ? "]" : " ", MAX(rows, 1));
        repeat(text, "[", rows);
        append_element(text, tensor, i, "");
    }
    if (count && shape->rank > 1) {
        append(text, rows_starting_at(shape, count) ? "" : "...");
        repeat(text, "]", shape->rank - 1);
    }
    append(text, count < tensor->count ? "..." : "");
}

static void append_axis(struct buffer *text, const struct tensor *tensor, int64_t limit, int axis,
                        int64_t row)
{
    int inner_rank = tensor->shape.rank - axis - 1;

    if (inner_rank < 0) {
        append_element(text, tensor, row, "\"");
        return;
    }

    int64_t size = tensor->shape.dims[axis];
    append(text, "[");
    for (int64_t i = 0; i < size && !text->failure; i++) {
        if (i || !limit) {
            repeat(text, "\n", inner_rank);
            repeat(text, " ", inner_rank ? axis + 1 : 1);
        }
        if (i == limit && size > 2 * limit) {
            append(text, "...");
            i = size - limit - 1;
        } else {
            append_axis(text, tensor, limit, axis + 1, row * size + i);
        }
    }
    append(text, "]");
}

void describe_ends(struct buffer *text, const struct tensor *tensor, int64_t limit)
{
    if (!tensor->shape.rank && !limit)
        append(text, "...");
    else
        append_axis(text, tensor, limit < 0 ? tensor->count : MIN(limit, tensor->count), 0, 0);
}
