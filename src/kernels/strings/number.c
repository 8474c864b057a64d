/* AsString and StringToNumber. */
#include "kernels/strings/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/registry.h"
#include "kernels/strings/output.h"
#include "tensor/numeric.h"

#define NUMBER_TEXT_MAX 512
#define WIDTH_MAX 1000000

static bool parse_integer(struct span text, enum dtype dtype, void *element)
{
    bool is_signed = dtype_in(dtype, DTYPES_SIGNED);
    bool negative = is_signed && span_take_prefix(&text, "-");
    uint64_t largest = UINT64_MAX >> (64 - 8 * dtype_size(dtype) + is_signed), magnitude;

    if (!negative)
        span_take_prefix(&text, "+");
    if (!span_to_unsigned(text, 10, &magnitude) || magnitude > largest + negative)
        return false;

    uint64_t bits = negative ? -magnitude : magnitude;
    if (dtype_size(dtype) == sizeof bits)
        *(uint64_t *)element = bits;
    else
        *(uint32_t *)element = (uint32_t)bits;
    return true;
}

static bool parse_real(struct span text, enum dtype dtype, void *element)
{
    char string[NUMBER_TEXT_MAX], *end;

    if (!text.size || text.size >= sizeof string)
        return false;
    memcpy(string, text.data, text.size);
    string[text.size] = '\0';
    if (dtype == DT_FLOAT)
        *(float *)element = strtof(string, &end);
    else
        *(double *)element = strtod(string, &end);
    return end == string + text.size;
}

struct status *number_parse(struct span text, enum dtype dtype, void *element)
{
    if (!(dtype_in(dtype, DTYPES_INTEGER) ? parse_integer : parse_real)(span_trim(text), dtype,
                                                                        element))
        return invalid_argument("\"%.*s\" is not a valid %s", SPAN_ARGS(text), dtype_name(dtype));
    return NULL;
}

static struct status *string_to_number(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct tensor *output;

    TRY(kernel_output(call, 0, &input->shape, &output));
    for (int64_t i = 0; i < input->count; i++) {
        struct status *status =
            number_parse(tensor_string(input, i), output->dtype, tensor_element(output, i));

        if (status)
            return status_prefix(status, "could not correctly convert string: ");
    }
    return NULL;
}

struct style {
    int width, precision;
    char fill;
    char format[16]; /* for printf, which is given the width and the precision too */
};

static struct status *prepare_style(struct kernel_setup *setup)
{
    struct style *style = setup->state;
    enum dtype dtype = setup->input_types[0];
    int64_t width = kernel_attr_int(setup, "width"),
            precision = kernel_attr_int(setup, "precision");
    bool scientific = kernel_attr_bool(setup, "scientific");
    bool shortest = kernel_attr_bool(setup, "shortest");
    struct span fill = kernel_attr_string(setup, "fill");

    if (dtype_in(dtype, DTYPES_INTEGER | DT_BIT(DT_BOOL)) &&
        (scientific || shortest || precision >= 0))
        return invalid_argument("%s not supported for %s",
                                scientific || shortest ? "scientific and shortest" : "precision",
                                dtype_name(dtype));
    if (scientific && shortest)
        return invalid_argument("Cannot select both scientific and shortest");
    if (fill.size > 1 || (fill.size && !(fill.data[0] && strchr(" +-0#", fill.data[0]))))
        return invalid_argument("fill must be one of the characters \" +-0#\", or none");
    if (width > WIDTH_MAX || precision > WIDTH_MAX)
        return invalid_argument("width and precision must be at most %d", WIDTH_MAX);

    const char *conversion = dtype_in(dtype, DTYPES_UNSIGNED) ? PRIu64
                             : dtype_in(dtype, DTYPES_SIGNED) ? PRId64
                             : scientific                     ? "e"
                             : shortest                       ? "g"
                                                              : "f";
    style->width = (int)MAX(width, 0);
    style->precision = (int)MAX(precision, -1);
    style->fill = fill.size ? fill.data[0] : '\0';
    snprintf(style->format, sizeof style->format, "%%%.*s*.*%s", SPAN_ARGS(fill), conversion);
    return NULL;
}

/* prepare_style has made the format, of checked parts and for this type of value. */
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
#define APPEND_STYLED(text, style, value)                                                          \
    buffer_printf(text, (style)->format, (style)->width, (style)->precision, value)

static void append_padded(struct buffer *text, const struct style *style, struct span string)
{
    if (style->width && style->precision >= 0)
        string.size = MIN(string.size, (size_t)style->precision);

    int padding = (int)((size_t)style->width - MIN((size_t)style->width, string.size));
    buffer_printf(text, "%*s", style->fill == '-' ? 0 : padding, "");
    text_append_span(text, string);
    buffer_printf(text, "%*s", style->fill == '-' ? padding : 0, "");
}

static void append_complex(struct buffer *text, const struct style *style, double complex value)
{
    buffer_append(text, "(", 1);
    APPEND_STYLED(text, style, creal(value));
    buffer_append(text, ",", 1);
    APPEND_STYLED(text, style, cimag(value));
    buffer_append(text, ")", 1);
}

static struct status *compose_styled(const void *context, int64_t index, struct buffer *text)
{
    const struct kernel_call *call = context;
    const struct tensor *input = call->inputs[0];
    const struct style *style = call->state;

    if (input->dtype == DT_STRING)
        append_padded(text, style, tensor_string(input, index));
    else if (input->dtype == DT_BOOL)
        text_append_span(text, span_of(tensor_integer(input, index) ? "true" : "false"));
    else if (input->dtype == DT_COMPLEX64)
        append_complex(text, style, ((const c64_stored *)input->data)[index]);
    else if (input->dtype == DT_COMPLEX128)
        append_complex(text, style, ((const c128_stored *)input->data)[index]);
    else if (dtype_in(input->dtype, DTYPES_INTEGER))
        APPEND_STYLED(text, style, tensor_integer(input, index));
    else
        APPEND_STYLED(text, style, tensor_real(input, index));
    return NULL;
}

static struct status *as_string(struct kernel_call *call)
{
    return output_strings(call, 0, &call->inputs[0]->shape, compose_styled, call);
}

static const struct kernel kernels[] = {
    {"AsString", as_string, prepare_style, sizeof(struct style),
     .types = {{"T", DTYPES_NUMBER | DT_BIT(DT_BOOL) | DT_BIT(DT_STRING)}}},
    {"StringToNumber", string_to_number, .types = {{"out_type", DTYPES_PARSED}}},
};

const struct kernel_family string_number_kernels = KERNEL_FAMILY("Strings", kernels);
