#include "kernels/collectives/folding.h"

#include <math.h>

#include "kernels/sparse/combine_loops.h"

/* Unlike a scatter's, these pass on a NaN from either side: it must reach every member. */
EACH_FLOATING(DEFINE_COMBINE, least, b < a || isnan(b) ? b : a)
EACH_FLOATING(DEFINE_COMBINE, greatest, b > a || isnan(b) ? b : a)

static const struct combine_loops floating_extremes = {{
    [COMBINE_MIN] = {EACH_FLOATING(BY_DTYPE, least)},
    [COMBINE_MAX] = {EACH_FLOATING(BY_DTYPE, greatest)},
}};

static const struct {
    const char *name;
    enum combination how;
} merges[] = {
    {"Add", COMBINE_ADD}, {"Mul", COMBINE_MULTIPLY}, {"Min", COMBINE_MIN}, {"Max", COMBINE_MAX}};

struct status *folding_prepare(struct kernel_setup *setup, struct folding *folding)
{
    struct span merge = kernel_attr_string(setup, "merge_op");
    struct span final = kernel_attr_string(setup, "final_op");
    enum dtype dtype = kernel_attr_type(setup, "T");

    for (size_t i = 0; i < ARRAY_SIZE(merges); i++) {
        stretches_fn *own = floating_extremes.loop[merges[i].how][dtype];

        if (span_equal(merge, span_of(merges[i].name)))
            folding->merge = own ? own : combine_loop(merges[i].how, dtype);
    }
    if (!folding->merge)
        return invalid_argument("merge_op must be Add, Mul, Min or Max, not \"%.*s\"",
                                SPAN_ARGS(merge));
    if (span_equal(final, span_of("Div")))
        folding->divide = combine_loop(COMBINE_DIVIDE, dtype);
    else if (!span_equal(final, span_of("Id")))
        return invalid_argument("final_op must be Id or Div, not \"%.*s\"", SPAN_ARGS(final));
    return NULL;
}

#define FILL_AS(dtype, tag, tensor, number)                                                        \
    case dtype:                                                                                    \
        elements_fill(dtype, (tensor)->data, &(tag##_stored){tag##_store((tag##_value)(number))},  \
                      (tensor)->count);                                                            \
        break;

struct status *folding_divisors(struct kernel_call *call, const struct collective *collective,
                                struct tensor **divisors)
{
    const struct tensor *output = collective->output;

    TRY(kernel_temporary(call, output->dtype, SHAPE_OF(MIN(output->count, COLLECTIVE_BLOCK)),
                         divisors));
    switch (output->dtype) {
        EACH_REAL(FILL_AS, *divisors, collective->group_size)
    default:
        return invalid_argument("%s has no mean", dtype_name(output->dtype));
    }
    return NULL;
}

void folding_apply(const struct folding *folding, const struct collective *collective,
                   int64_t offset, int64_t count, const struct tensor *divisors)
{
    struct stretches one; /* large, so only what is read is set */

    one.count = 1;
    one.length = count;
    one.target[0] = one.source[0] = offset;
    folding->merge(&(struct operands){collective->output, collective->input}, &one);
    if (divisors) {
        one.source[0] = 0;
        folding->divide(&(struct operands){collective->output, divisors}, &one);
    }
}
