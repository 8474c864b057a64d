/* Records of comma-separated values (RFC 4180), each column into a tensor of its own. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/strings/number.h"
#include "kernels/strings/output.h"

struct dialect {
    char delimiter;
    bool has_quotes;
    struct span missing;     /* stands for the default, as an empty field does */
    const int64_t *selected; /* NULL for all columns */
};

struct record {
    struct span rest;
    bool has_more; /* a delimiter at the end is followed by an empty field */
};

static struct status *prepare(struct kernel_setup *setup)
{
    struct span delimiter = kernel_attr_string(setup, "field_delim");
    const int64_t *selected;
    size_t count = kernel_attr_ints(setup, "select_cols", &selected);

    if (delimiter.size != 1)
        return invalid_argument("field_delim must be one byte");
    if (count && count != setup->output_count)
        return invalid_argument("select_cols must have a column for each output");
    for (size_t i = 0; i < count; i++)
        if (selected[i] <= (i ? selected[i - 1] : -1))
            return invalid_argument("select_cols must ascend and not be negative");
    for (size_t i = 0; i < setup->output_count; i++)
        if (!dtype_in(setup->output_types[i], DTYPES_PARSED | DT_BIT(DT_STRING)))
            return invalid_argument("a column cannot be %s", dtype_name(setup->output_types[i]));
    *(struct dialect *)setup->state =
        (struct dialect){delimiter.data[0], kernel_attr_bool(setup, "use_quote_delim"),
                         kernel_attr_string(setup, "na_value"), count ? selected : NULL};
    return NULL;
}

/* The opening quote is gone. One within the field is doubled. */
static struct status *take_quoted(const struct dialect *dialect, struct record *record,
                                  struct buffer *field)
{
    struct span *rest = &record->rest;

    for (;;) {
        if (!memchr(rest->data, '"', rest->size))
            return invalid_argument("Quoted field has to end with quote");
        text_append_span(field, span_take_until(rest, '"'));
        if (!span_take_prefix(rest, "\""))
            break;
        buffer_append(field, "\"", 1);
    }
    record->has_more = rest->size > 0;
    if (span_take_until(rest, dialect->delimiter).size)
        return invalid_argument("a quote within a field must be doubled");
    return buffer_status(field);
}

static struct status *take_field(const struct dialect *dialect, struct record *record,
                                 struct buffer *field)
{
    field->size = 0;
    if (dialect->has_quotes && span_take_prefix(&record->rest, "\""))
        return take_quoted(dialect, record, field);

    size_t size = record->rest.size;
    struct span plain = span_take_until(&record->rest, dialect->delimiter);
    record->has_more = plain.size < size;
    for (size_t i = 0; i < plain.size; i++)
        if (plain.data[i] == '\n' || plain.data[i] == '\r' ||
            (plain.data[i] == '"' && dialect->has_quotes))
            return invalid_argument("Unquoted fields cannot have quotes or line ends");
    text_append_span(field, plain);
    return buffer_status(field);
}

static struct status *store_field(struct kernel_call *call, size_t index, int64_t row,
                                  struct span field)
{
    const struct dialect *dialect = call->state;
    const struct tensor *fallback = call->inputs[1 + index];
    struct tensor *output = call->outputs[index];

    if (field.size && !span_equal(field, dialect->missing))
        return output->dtype == DT_STRING
                   ? tensor_set_string(output, row, field)
                   : number_parse(field, output->dtype, tensor_element(output, row));
    if (!fallback->count)
        return invalid_argument("Field %zu is required but missing", index);
    elements_copy(output->dtype, tensor_element(output, row), fallback->data, 1);
    return NULL;
}

static struct status *decode_record(struct kernel_call *call, int64_t row, struct buffer *field)
{
    const struct dialect *dialect = call->state;
    struct span text = tensor_string(call->inputs[0], row);
    struct record record = {text, text.size > 0};
    size_t stored = 0;

    for (int64_t column = 0; record.has_more && stored < call->output_count; column++) {
        TRY(take_field(dialect, &record, field));
        if (!dialect->selected || dialect->selected[stored] == column)
            TRY(store_field(call, stored++, row, buffer_span(field)));
    }
    if (stored < call->output_count || (record.has_more && !dialect->selected))
        return invalid_argument("it does not have %zu fields", call->output_count);
    return NULL;
}

static struct status *run_decode_csv(struct kernel_call *call)
{
    struct status *status = NULL;
    struct buffer field = {0};
    struct tensor *output;

    for (size_t i = 0; i < call->output_count; i++) {
        if (call->inputs[1 + i]->shape.rank > 1 || call->inputs[1 + i]->count > 1)
            return invalid_argument("record_defaults[%zu] must be one value or none", i);
        TRY(kernel_output(call, i, &call->inputs[0]->shape, &output));
    }
    for (int64_t row = 0; row < call->inputs[0]->count && !status; row++)
        status = status_prefix(decode_record(call, row, &field), "record %" PRId64 ": ", row);
    buffer_done(&field);
    return status;
}

static const struct kernel kernels[] = {
    {"DecodeCSV", run_decode_csv, prepare, sizeof(struct dialect)},
};

const struct kernel_family csv_kernels = KERNEL_FAMILY("Strings", kernels);
