/* The gradient of MirrorPad: each margin is added back onto what it mirrors, an axis at a time. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/sparse/combine.h"

/* The state is how many elements at the edge are not mirrored. */
static struct status *prepare_mirror(struct kernel_setup *setup)
{
    struct span mode = kernel_attr_string(setup, "mode");
    bool reflects = span_equal(mode, span_of("REFLECT"));

    if (!reflects && !span_equal(mode, span_of("SYMMETRIC")))
        return invalid_argument("mode must be either REFLECT or SYMMETRIC");
    *(int *)setup->state = reflects;
    return NULL;
}

static struct status *check_margins(int64_t length, int64_t before, int64_t after, int skipped)
{
    if (before < 0 || after < 0)
        return invalid_argument("Paddings must be non-negative: %" PRId64 ", %" PRId64, before,
                                after);
    if (before >= length || after >= length - before ||
        MAX(before, after) > length - before - after - skipped)
        return invalid_argument("paddings of %" PRId64 " and %" PRId64
                                " are too wide for a padded dimension of %" PRId64,
                                before, after, length);
    return NULL;
}

static struct status *fold_axis(struct kernel_call *call, int axis, int64_t before, int64_t after,
                                struct tensor **tensor)
{
    const struct tensor *padded = *tensor;
    struct shape shape = padded->shape;
    int skipped = *(const int *)call->state;
    int64_t length = shape.dims[axis], kept = length - before - after;
    int64_t count = shape_product(&shape, 0, axis + 1), *targets;

    shape.dims[axis] = kept;
    TRY(kernel_scratch(call, count, sizeof *targets, &targets));
    TRY(kernel_temporary(call, padded->dtype, &shape, tensor));
    elements_zero(padded->dtype, (*tensor)->data, (*tensor)->count);
    for (int64_t row = 0; row < count; row++) {
        int64_t at = row % length - before;

        if (at < 0)
            at = skipped - 1 - at;
        else if (at >= kept)
            at = 2 * kept - 1 - skipped - at;
        targets[row] = row / length * kept + at;
    }
    combine_rows(call, COMBINE_ADD, *tensor, padded,
                 &(struct row_pairs){count, padded->count / count, targets});
    return NULL;
}

static struct status *run_mirror_gradient(struct kernel_call *call)
{
    struct tensor *tensor = call->inputs[0];
    int rank = tensor->shape.rank;
    int64_t *margins;

    if (!shape_equal(&call->inputs[1]->shape, SHAPE_OF(rank, 2)))
        return invalid_argument("paddings must be a matrix with 2 columns and %d rows, not %s",
                                rank, SHAPE_STRING(&call->inputs[1]->shape));
    TRY(kernel_input_integers(call, 1, "paddings", &margins));
    for (int i = 0; i < rank; i++)
        TRY(check_margins(tensor->shape.dims[i], margins[2 * i], margins[2 * i + 1],
                          *(const int *)call->state));
    for (int i = 0; i < rank; i++)
        if (margins[2 * i] || margins[2 * i + 1])
            TRY(fold_axis(call, i, margins[2 * i], margins[2 * i + 1], &tensor));
    kernel_forward(call, 0, tensor);
    return NULL;
}

static const struct kernel kernels[] = {
    {"MirrorPadGrad", run_mirror_gradient, prepare_mirror, sizeof(int),
     .types = {{"T", DTYPES_NUMBER}, {"Tpaddings", DTYPES_INDEX}}},
};

const struct kernel_family mirror_gradient_kernels = KERNEL_FAMILY("Slicing and joining", kernels);
