#include "kernels/strings/output.h"

static struct status *store_text(struct tensor *tensor, int64_t index, const struct buffer *text)
{
    TRY(buffer_status(text));
    return tensor_set_string(tensor, index, buffer_span(text));
}

struct status *output_text(struct kernel_call *call, struct buffer *text)
{
    struct tensor *output;
    struct status *status = kernel_output(call, 0, SHAPE_SCALAR, &output);

    if (!status)
        status = store_text(output, 0, text);
    buffer_done(text);
    return status;
}

struct status *output_strings(struct kernel_call *call, size_t index, const struct shape *shape,
                              compose_fn *compose, const void *context)
{
    struct status *status = NULL;
    struct buffer text = {0};
    struct tensor *output;

    TRY(kernel_output(call, index, shape, &output));
    for (int64_t i = 0; i < output->count && !status; i++) {
        text.size = 0;
        if (!(status = object_ref(cancellation_reason(call->cancellation))) &&
            !(status = compose(context, i, &text)))
            status = store_text(output, i, &text);
    }
    buffer_done(&text);
    return status;
}
