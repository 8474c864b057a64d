/* Filling a static table from a file with an entry on each line. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/strings/number.h"
#include "kernels/tables/input.h"
#include "storage/file.h"

/* Any other source is the number of a column. */
enum {
    WHOLE_LINE = -2,
    LINE_NUMBER = -1
};

#define ALL_LINES (-1)

struct layout {
    int64_t key_source, value_source, line_count, offset;
    char delimiter;
};

static struct status *prepare(struct kernel_setup *setup)
{
    struct span delimiter = kernel_attr_string(setup, "delimiter");
    struct layout *layout = setup->state;

    if (delimiter.size != 1)
        return invalid_argument("the delimiter must be one byte");
    *layout = (struct layout){.key_source = kernel_attr_int(setup, "key_index"),
                              .value_source = kernel_attr_int(setup, "value_index"),
                              .line_count = kernel_attr_int(setup, "vocab_size"),
                              .offset = kernel_attr_int(setup, "offset"),
                              .delimiter = delimiter.data[0]};
    if (MIN(layout->key_source, layout->value_source) < WHOLE_LINE ||
        layout->line_count < ALL_LINES)
        return invalid_argument("key_index and value_index must be at least -2, and vocab_size -1");
    return NULL;
}

static struct status *check_source(int64_t source, enum dtype dtype)
{
    uint64_t whole = DTYPES_INDEX | DT_BIT(DT_STRING);
    uint64_t column = whole | DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE);

    if (source == LINE_NUMBER ? dtype != DT_INT64
                              : !dtype_in(dtype, source == WHOLE_LINE ? whole : column))
        return invalid_argument("a table cannot take a %s from %s", dtype_name(dtype),
                                source == LINE_NUMBER  ? "a line's number"
                                : source == WHOLE_LINE ? "a whole line"
                                                       : "a column");
    return NULL;
}

static struct status *set_element(const struct layout *layout, int64_t source, struct span field,
                                  struct tensor *tensor, int64_t line)
{
    if (source == LINE_NUMBER) {
        ((int64_t *)tensor->data)[line] = line + layout->offset;
        return NULL;
    }
    for (int64_t column = 0; column < source; column++) {
        if (!memchr(field.data, layout->delimiter, field.size))
            return invalid_argument("Invalid number of columns: it has no column %" PRId64, source);
        span_take_until(&field, layout->delimiter);
    }
    if (source != WHOLE_LINE)
        field = span_take_until(&field, layout->delimiter);
    if (tensor->dtype == DT_STRING)
        return tensor_set_string(tensor, line, field);
    TRY(number_parse(field, tensor->dtype, tensor_element(tensor, line)));
    if (tensor->dtype == DT_INT32) /* only these, in TensorFlow too */
        ((int32_t *)tensor->data)[line] += (int32_t)layout->offset;
    return NULL;
}

static struct span without_return(struct span text)
{
    return (struct span){text.data, text.size - (text.size && text.data[text.size - 1] == '\r')};
}

static struct status *parse_line(const struct layout *layout, struct span text, struct tensor *keys,
                                 struct tensor *values, int64_t line)
{
    text = without_return(text);
    if (!text.size)
        return invalid_argument("it is empty");
    TRY(set_element(layout, layout->key_source, text, keys, line));
    return set_element(layout, layout->value_source, text, values, line);
}

/* Another step may have been quicker. */
static struct status *fill_unless_filled(struct table *table, const struct batch *batch)
{
    return table->size ? NULL : table->kind->import(table, batch);
}

static struct status *fill_table(struct kernel_call *call, struct table *table, struct span text)
{
    const struct layout *layout = call->state;
    struct tensor *keys, *values;
    int64_t count = 0;

    for (struct span rest = without_return(text); rest.size && count != layout->line_count; count++)
        span_take_until(&rest, '\n');
    if (count < layout->line_count)
        return invalid_argument("Invalid vocab_size: it is %" PRId64 ", but there are only %" PRId64
                                " lines",
                                layout->line_count, count);
    if (!count)
        return status_new(STATUS_OUT_OF_RANGE, "there are no lines to fill the table with");

    TRY(kernel_temporary(call, table->options.key_dtype, SHAPE_OF(count), &keys));
    TRY(kernel_temporary(call, table->options.value_dtype, SHAPE_OF(count), &values));
    for (int64_t line = 0; line < count; line++)
        TRY(status_prefix(parse_line(layout, span_take_until(&text, '\n'), keys, values, line),
                          "line %" PRId64 ": ", line + 1));

    return table_change(table, &(struct batch){keys, values, count, call->cancellation},
                        fill_unless_filled);
}

static struct status *read_table(struct kernel_call *call, struct table *table,
                                 const struct file *file)
{
    char *bytes;

    TRY(kernel_scratch(call, (int64_t)file->size, 1, &bytes));
    TRY(file_read(file, 0, bytes, file->size));
    return place_blame(&file->place, fill_table(call, table, (struct span){bytes, file->size}));
}

static struct status *initialize(struct kernel_call *call)
{
    const struct layout *layout = call->state;
    struct table *table;
    struct file file;

    TRY(kernel_input_static_table(call, &table));
    TRY(kernel_check_rank(call, 1, 0, "filename"));
    TRY(check_source(layout->key_source, table->options.key_dtype));
    TRY(check_source(layout->value_source, table->options.value_dtype));
    if (!tensor_string(call->inputs[1], 0).size)
        return invalid_argument("filename cannot be empty");
    TRY(file_open(call->storage, tensor_string(call->inputs[1], 0), &file));

    struct status *status = table->size ? NULL : read_table(call, table, &file);
    file_done(&file);
    return status;
}

static const struct kernel kernels[] = {
    {"InitializeTableFromTextFile", initialize, prepare, sizeof(struct layout),
     .flags = KERNEL_BLOCKS},
    {"InitializeTableFromTextFileV2", initialize, prepare, sizeof(struct layout),
     .flags = KERNEL_BLOCKS},
};

const struct kernel_family table_file_kernels = KERNEL_FAMILY("Lookup tables", kernels);
