/* Sums of many tensors, and of a tensor and a bias. */
#include <inttypes.h>

#include "kernels/containers/tensor_list.h"
#include "kernels/math/elementwise.h"
#include "kernels/math/reduction.h"
#include "kernels/registry.h"

/* So much of a sum stays in the first-level cache while every term is added to it. */
#define BLOCK_BYTES (8 * KIB)

static struct status *prepare_add(struct kernel_setup *setup)
{
    if (setup->input_count == 0)
        return invalid_argument("there is nothing to add");
    if (setup->output_types[0] == DT_VARIANT)
        return NULL;
    return loop_named("AddV2", setup->output_types[0], setup->state);
}

static void add_range(void *context, int64_t begin, int64_t end)
{
    const struct kernel_call *call = context;
    const struct loop *add = call->state;
    int64_t block = BLOCK_BYTES / dtype_size(call->outputs[0]->dtype);

    for (; begin < end; begin += block) {
        struct strip strip = {.out = tensor_element(call->outputs[0], begin),
                              .in = {tensor_element(call->inputs[0], begin)},
                              .step = {1, 1},
                              .count = MIN(block, end - begin)};

        for (size_t i = 1; i < call->input_count; i++) {
            strip.in[1] = tensor_element(call->inputs[i], begin);
            add->run(&strip); /* adding numbers cannot fail */
            strip.in[0] = strip.out;
        }
    }
}

static struct status *add_variants(struct kernel_call *call)
{
    for (size_t i = 0; i < call->input_count; i++)
        TRY(tensor_accumulate(call, &call->outputs[0], call->inputs[i]));
    return NULL;
}

static struct status *run_add_n(struct kernel_call *call)
{
    struct tensor *first = call->inputs[0], *out;

    if (call->input_count == 1) {
        kernel_forward(call, 0, first);
        return NULL;
    }
    if (first->dtype == DT_VARIANT)
        return add_variants(call);
    for (size_t i = 1; i < call->input_count; i++)
        TRY(check_same_shapes(first, call->inputs[i]));
    TRY(kernel_output_in_place(call, 0, &first->shape, ANY_OPERAND(2), &out));
    kernel_split(call, out->count, (int64_t)((call->input_count + 1) * dtype_size(out->dtype)),
                 add_range, call);
    return NULL;
}

struct bias {
    struct loop add;
    struct reducer sum;
    bool channels_first;
};

static struct status *prepare_bias(struct kernel_setup *setup)
{
    struct bias *bias = setup->state;

    if (kernel_has_attr(setup, "data_format")) {
        struct span format = kernel_attr_string(setup, "data_format");

        bias->channels_first = span_equal(format, span_of("NCHW"));
        if (!bias->channels_first && !span_equal(format, span_of("NHWC")))
            return invalid_argument("data_format is '%.*s', not NHWC or NCHW", SPAN_ARGS(format));
    }
    bias->sum = sum_reducer(setup->output_types[0]);
    return loop_named("AddV2", setup->output_types[0], &bias->add);
}

static struct status *find_channel_axis(const struct kernel_call *call, int *axis)
{
    const struct shape *shape = &call->inputs[0]->shape;
    const struct bias *bias = call->state;

    *axis = bias->channels_first ? 1 : shape->rank - 1;
    if (shape->rank < 2)
        return invalid_argument("the input must have at least 2 dimensions, but has shape %s",
                                SHAPE_STRING(shape));
    return NULL;
}

static struct status *run_bias_add(struct kernel_call *call)
{
    struct tensor *operands[] = {call->inputs[0], call->inputs[1]}, *out;
    const struct shape *shape = &operands[0]->shape;
    const struct bias *bias = call->state;
    int axis;

    TRY(find_channel_axis(call, &axis));
    TRY(kernel_check_rank(call, 1, 1, "bias"));
    if (operands[1]->count != shape->dims[axis])
        return invalid_argument("there are %" PRId64 " biases for axis %d of shape %s",
                                operands[1]->count, axis, SHAPE_STRING(shape));
    if (bias->channels_first)
        TRY(elementwise_column(call, call->inputs[1], shape->rank - axis, &operands[1]));
    TRY(kernel_output_in_place(call, 0, shape, ANY_OPERAND(1), &out));
    return elementwise_into(call, &bias->add, out, operands, 2);
}

static struct status *run_bias_gradient(struct kernel_call *call)
{
    const struct tensor *in = call->inputs[0];
    const struct bias *bias = call->state;
    struct tensor *out;
    int axis;

    TRY(find_channel_axis(call, &axis));
    TRY(kernel_output(call, 0, SHAPE_OF(in->shape.dims[axis]), &out));
    return reduce_into(call, &bias->sum, in, ~AXIS(axis), out);
}

#define NUMBERS .types = {{"T", DTYPES_NUMBER}}

static const struct kernel kernels[] = {
    {"AddN", run_add_n, prepare_add, sizeof(struct loop),
     .types = {{"T", DTYPES_NUMBER | DT_BIT(DT_VARIANT)}}},
    {"AccumulateNV2", run_add_n, prepare_add, sizeof(struct loop), NUMBERS},
    {"BiasAdd", run_bias_add, prepare_bias, sizeof(struct bias), NUMBERS},
    {"BiasAddV1", run_bias_add, prepare_bias, sizeof(struct bias), NUMBERS},
    {"BiasAddGrad", run_bias_gradient, prepare_bias, sizeof(struct bias), NUMBERS},
};

const struct kernel_family add_kernels = KERNEL_FAMILY("Arithmetic", kernels);
