/* What a stock master's passes make of ParallelConcat and of collectives that they merge. There
 * each producer writes into its part of one buffer. Here the parts are copied. */
#include <inttypes.h>

#include "exec/run.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"

/* Each part of a scoped allocation starts at a multiple of this many bytes. */
#define PART_ALIGNMENT 64

static struct status *prepare_shape(struct kernel_setup *setup)
{
    return kernel_attr_shape(setup, "shape", setup->state);
}

static struct status *run_zeros(struct kernel_call *call)
{
    struct tensor *output;

    return output_filled(call, 0, call->state, NULL, &output);
}

static struct status *prepare_update(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "loc");
    return NULL;
}

/* All the updates get one tensor, which the graph then reads without taking their outputs. */
static struct status *run_update(struct kernel_call *call)
{
    const struct tensor *whole = call->inputs[0], *row = call->inputs[1];
    const struct node *node = kernel_node(call);
    int64_t place = *(const int64_t *)call->state;
    struct shape expected = whole->shape;

    expected.dims[0] = 1;
    if (!whole->shape.rank || !shape_equal(&row->shape, &expected) || place < 0 ||
        place >= whole->shape.dims[0])
        return invalid_argument("an update of shape %s is not row %" PRId64 " of %s",
                                SHAPE_STRING(&row->shape), place, SHAPE_STRING(&whole->shape));
    if (!string_equal(kernel_graph(call)->nodes[node->sources[0].node].op, "_ParallelConcatStart"))
        return invalid_argument("the value must come from a _ParallelConcatStart");
    memmove(tensor_element(whole, place * row->count), row->data, tensor_bytes(row));
    kernel_forward(call, 0, whole);
    return NULL;
}

/* Moves `offset` past the part, in elements of `whole`. False if the part does not fit. */
static bool place_part(const struct tensor *whole, const struct tensor *part, int64_t *offset)
{
    int64_t unit = PART_ALIGNMENT / (int64_t)dtype_size(whole->dtype);
    bool fits = part->count <= whole->count - *offset;

    *offset += (part->count + unit - 1) / unit * unit;
    return fits;
}

static struct status *run_concat(struct kernel_call *call)
{
    struct tensor *whole;
    int64_t offset = 0;

    TRY(output_filled(call, 0, call->state, NULL, &whole));
    for (size_t i = 1; i < call->input_count; i++) {
        int64_t start = offset;

        if (!place_part(whole, call->inputs[i], &offset))
            return invalid_argument("input %zu does not fit in %s", i, SHAPE_STRING(&whole->shape));
        elements_copy(whole->dtype, tensor_element(whole, start), call->inputs[i]->data,
                      call->inputs[i]->count);
    }
    return NULL;
}

static struct status *run_split(struct kernel_call *call)
{
    const struct tensor *whole = call->inputs[0];
    int64_t offset = 0;

    for (size_t i = 1; i < call->input_count; i++) {
        int64_t start = offset;

        if (!place_part(whole, call->inputs[i], &offset))
            return invalid_argument("input %zu does not fit in %s", i, SHAPE_STRING(&whole->shape));
        TRY(kernel_output_view(call, i - 1, whole, &call->inputs[i]->shape, start));
    }
    return NULL;
}

#define SHAPED(op, run)                                                                            \
    {                                                                                              \
        op, run, prepare_shape, sizeof(struct shape)                                               \
    }

static const struct kernel kernels[] = {
    SHAPED("_ParallelConcatStart", run_zeros),
    {"_ParallelConcatUpdate", run_update, prepare_update, sizeof(int64_t),
     .types = {{"T", ~DTYPES_BOXED}}},
    SHAPED("_ScopedAllocator", run_zeros),
    SHAPED("_ScopedAllocatorConcat", run_concat),
    {"_ScopedAllocatorSplit", run_split},
};

const struct kernel_family assembly_kernels = KERNEL_FAMILY("Fused by the client", kernels);
