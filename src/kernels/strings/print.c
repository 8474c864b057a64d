/* Formatting, printing and asserting. What a graph prints goes to the daemon's log. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernels/registry.h"
#include "kernels/strings/describe.h"
#include "kernels/strings/output.h"
#include "storage/file.h"

/* A message is cut long before this many elements. */
#define MESSAGE_ELEMENTS_MAX 4096

struct format {
    struct span *literals; /* one before each input, and one after the last */
    int64_t summarize;
};

static struct status *prepare_format(struct kernel_setup *setup)
{
    struct span rest = kernel_attr_string(setup, "template");
    struct span placeholder = kernel_attr_string(setup, "placeholder");
    struct format *format = setup->state;

    format->summarize = kernel_attr_int(setup, "summarize");
    ARENA_TRY(setup->arena, format->literals, setup->input_count + 1);
    for (size_t i = 0; i <= setup->input_count; i++) {
        const char *found = placeholder.size && rest.size
                                ? memmem(rest.data, rest.size, placeholder.data, placeholder.size)
                                : NULL;

        if (!found != (i == setup->input_count))
            return invalid_argument("the template needs a placeholder for each of the %zu inputs",
                                    setup->input_count);
        format->literals[i] = rest;
        if (found) {
            format->literals[i].size = (size_t)(found - rest.data);
            rest.data = found + placeholder.size;
            rest.size -= format->literals[i].size + placeholder.size;
        }
    }
    return NULL;
}

static struct status *string_format(struct kernel_call *call)
{
    const struct format *format = call->state;
    struct buffer text = {0};

    for (size_t i = 0; i < call->input_count; i++) {
        text_append_span(&text, format->literals[i]);
        describe_ends(&text, call->inputs[i], format->summarize);
    }
    text_append_span(&text, format->literals[call->input_count]);
    return output_text(call, &text);
}

struct report {
    struct span message;
    int64_t summarize;
    int64_t limit; /* on how often Print does; negative for none */
    atomic_int_least64_t runs;
};

static struct status *prepare_assert(struct kernel_setup *setup)
{
    struct report *report = setup->state;
    int64_t summarize = kernel_attr_int(setup, "summarize");

    report->summarize = summarize < 0 ? MESSAGE_ELEMENTS_MAX : MIN(summarize, MESSAGE_ELEMENTS_MAX);
    return NULL;
}

static struct status *prepare_print(struct kernel_setup *setup)
{
    struct report *report = setup->state;

    report->message = kernel_attr_string(setup, "message");
    report->limit = kernel_attr_int(setup, "first_n");
    if (report->limit >= 0)
        TRY(kernel_remember(setup, (struct memory){"runs", &report->runs, sizeof report->runs}));
    return prepare_assert(setup);
}

/* All inputs but the first. */
static void describe_data(const struct kernel_call *call, const char *separator,
                          struct buffer *text)
{
    for (size_t i = 1; i < call->input_count; i++) {
        buffer_printf(text, "%s[", i > 1 ? separator : "");
        describe_start(text, call->inputs[i], ((const struct report *)call->state)->summarize);
        buffer_append(text, "]", 1);
    }
}

static struct status *check_condition(struct kernel_call *call)
{
    struct buffer data = {0};

    TRY(kernel_check_rank(call, 0, 0, "condition"));
    if (tensor_integer(call->inputs[0], 0))
        return NULL;
    describe_data(call, " ", &data);

    struct status *status = invalid_argument("assertion failed: %s", buffer_string(&data));
    buffer_done(&data);
    return status;
}

static struct status *print(struct kernel_call *call)
{
    struct report *report = call->state;
    struct buffer data = {0};

    kernel_forward(call, 0, call->inputs[0]);
    if (report->limit >= 0 && report->runs++ >= report->limit)
        return NULL;
    describe_data(call, "", &data);
    log_info("%s: %.*s%s", call->name, SPAN_ARGS(report->message), buffer_string(&data));
    buffer_done(&data);
    return NULL;
}

struct destination {
    struct span file; /* empty for the log */
    struct span end;
    enum log_level level;
};

static struct status *prepare_destination(struct kernel_setup *setup)
{
    static const struct {
        const char *name;
        enum log_level level;
    } streams[] = {{"stdout", LOG_LEVEL_INFO},
                   {"stderr", LOG_LEVEL_INFO},
                   {"log(info)", LOG_LEVEL_INFO},
                   {"log(warning)", LOG_LEVEL_WARNING},
                   {"log(error)", LOG_LEVEL_ERROR}};
    struct span stream = kernel_attr_string(setup, "output_stream");
    struct destination *destination = setup->state;

    destination->end = kernel_attr_string(setup, "end");
    for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
        if (span_equal(stream, span_of(streams[i].name))) {
            destination->level = streams[i].level;
            return NULL;
        }
    }
    if (!span_take_prefix(&stream, "file://") || !stream.size)
        return invalid_argument("unknown output_stream \"%.*s\"", SPAN_ARGS(stream));
    destination->file = stream;
    return NULL;
}

static struct status *print_v2(struct kernel_call *call)
{
    const struct destination *destination = call->state;

    TRY(kernel_check_rank(call, 0, 0, "input"));

    struct span message = tensor_string(call->inputs[0], 0);
    if (!destination->file.size) {
        log_write(destination->level, __FILE__, __LINE__, "%s: %s", call->name, message.data);
        return NULL;
    }

    struct buffer line = {0};
    text_append_span(&line, message);
    text_append_span(&line, destination->end);
    struct status *status = line.failure
                                ? buffer_status(&line)
                                : file_append(call->storage, destination->file, buffer_span(&line));
    buffer_done(&line);
    return status;
}

static struct status *timestamp(struct kernel_call *call)
{
    return tensor_of(DT_DOUBLE, SHAPE_SCALAR, &(double){(double)clock_wall() / SECOND},
                     &call->outputs[0]);
}

static const struct kernel kernels[] = {
    {"StringFormat", string_format, prepare_format, sizeof(struct format)},
    {"Assert", check_condition, prepare_assert, sizeof(struct report), .flags = KERNEL_CHEAP},
    {"Print", print, prepare_print, sizeof(struct report), .flags = KERNEL_SHARED},
    {"PrintV2", print_v2, prepare_destination, sizeof(struct destination), .flags = KERNEL_BLOCKS},
    {"Timestamp", timestamp, .flags = KERNEL_CHEAP},
};

const struct kernel_family print_kernels = KERNEL_FAMILY("Printing and summaries", kernels);
