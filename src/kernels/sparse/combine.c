#include "kernels/sparse/combine.h"

#include <assert.h>

#include "kernels/sparse/combine_loops.h"

EACH_NUMBER(DEFINE_SUMS, )
EACH_BOOL(DEFINE_SUMS, )
EACH_NUMBER(DEFINE_PRODUCT, )
EACH_REAL(DEFINE_EXTREMES, )
EACH_SIGNED(DEFINE_COMBINE, divide, b == 0 ? 0 : b == -1 ? -a : a / b)
EACH_UNSIGNED(DEFINE_COMBINE, divide, b == 0 ? 0 : a / b)
EACH_FLOATING(DEFINE_COMBINE, divide, a / b)
EACH_COMPLEX(DEFINE_COMBINE, divide, a / b)

static const struct combine_loops plain_loops = {{
    [COMBINE_ADD] = {EACH_NUMBER(BY_DTYPE, add) EACH_BOOL(BY_DTYPE, add)},
    [COMBINE_SUBTRACT] = {EACH_NUMBER(BY_DTYPE, subtract) EACH_BOOL(BY_DTYPE, subtract)},
    [COMBINE_MULTIPLY] = {EACH_NUMBER(BY_DTYPE, multiply)},
    [COMBINE_DIVIDE] = {EACH_NUMBER(BY_DTYPE, divide)},
    [COMBINE_MIN] = {EACH_REAL(BY_DTYPE, min)},
    [COMBINE_MAX] = {EACH_REAL(BY_DTYPE, max)},
}};

static void assign_any(const void *context, const struct stretches *stretches)
{
    const struct operands *operands = context;
    enum dtype dtype = operands->target->dtype;
    size_t size = dtype_size(dtype);
    char *targets = operands->target->data;
    const char *sources = operands->source->data;

    for (int k = 0; k < stretches->count; k++) {
        char *target = targets + (size_t)stretches->target[k] * size;
        const char *source = sources + (size_t)stretches->source[k] * size;

        stretches_prefetch(stretches, stretches->target, k, targets, size);
        stretches_prefetch(stretches, stretches->source, k, sources, size);
        if (dtype_is_boxed(dtype))
            elements_copy(dtype, target, source, stretches->length);
        else /* a reference variable may be given a part of itself */
            memmove(target, source, (size_t)stretches->length * size);
    }
}

stretches_fn *combine_loop(enum combination how, enum dtype dtype)
{
    stretches_fn *loop = ISA_SELECT(combine_loops, isa_best())->loop[how][dtype];

    if (!loop)
        loop = how == COMBINE_ASSIGN ? assign_any : plain_loops.loop[how][dtype];
    assert(loop);
    return loop;
}

void combine_rows(const struct kernel_call *call, enum combination how, struct tensor *target,
                  const struct tensor *source, const struct row_pairs *pairs)
{
    rows_visit(call, pairs, 2 * (int64_t)dtype_size(target->dtype),
               combine_loop(how, target->dtype), &(struct operands){target, source});
}

void combine_all(const struct kernel_call *call, enum combination how, struct tensor *target,
                 const struct tensor *source)
{
    combine_rows(call, how, target, source,
                 &(struct row_pairs){.count = 1, .width = target->count});
}

void combine_repeats(struct tensor *rows, const struct row_pairs *pairs)
{
    ISA_SELECT(combine_loops, isa_best())->merge_repeats(rows->data, pairs);
}
