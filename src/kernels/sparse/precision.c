#include "kernels/sparse/precision.h"

#include "tensor/numeric.h"

#define DEFINE_CONVERSION(name, from_tag, to_tag)                                                  \
    static void name(void *to, const void *from, int64_t count)                                    \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((to_tag##_stored *)to)[i] =                                                           \
                to_tag##_store(from_tag##_load(((const from_tag##_stored *)from)[i]));             \
    }

DEFINE_CONVERSION(widen_f16, f16, f32)
DEFINE_CONVERSION(narrow_f16, f32, f16)
DEFINE_CONVERSION(widen_bf16, bf16, f32)
DEFINE_CONVERSION(narrow_bf16, f32, bf16)
DEFINE_CONVERSION(widen_c64, c64, c128)
DEFINE_CONVERSION(narrow_c64, c128, c64)

static const struct {
    enum dtype wide;
    void (*widen)(void *to, const void *from, int64_t count);
    void (*narrow)(void *to, const void *from, int64_t count);
} conversions[DT_COUNT] = {
    [DT_HALF] = {DT_FLOAT, widen_f16, narrow_f16},
    [DT_BFLOAT16] = {DT_FLOAT, widen_bf16, narrow_bf16},
    [DT_COMPLEX64] = {DT_COMPLEX128, widen_c64, narrow_c64},
};

enum dtype dtype_widened(enum dtype dtype)
{
    return conversions[dtype].wide ? conversions[dtype].wide : dtype;
}

void elements_widen(enum dtype narrow, void *to, const void *from, int64_t count)
{
    if (conversions[narrow].wide)
        conversions[narrow].widen(to, from, count);
    else
        elements_copy(narrow, to, from, count);
}

void elements_narrow(enum dtype narrow, void *to, const void *from, int64_t count)
{
    if (conversions[narrow].wide)
        conversions[narrow].narrow(to, from, count);
    else
        elements_copy(narrow, to, from, count);
}

struct status *widen_short_floats(struct kernel_call *call, const struct tensor **tensor)
{
    const struct tensor *narrow = *tensor;
    struct tensor *wide;

    if (!dtype_in(narrow->dtype, DTYPES_SHORT_FLOAT))
        return NULL;
    TRY(kernel_temporary(call, DT_FLOAT, &narrow->shape, &wide));
    elements_widen(narrow->dtype, wide->data, narrow->data, narrow->count);
    *tensor = wide;
    return NULL;
}

struct status *start_sums(struct kernel_call *call, struct tensor *output, struct tensor **sums)
{
    struct tensor *zeros = output;

    if (dtype_in(output->dtype, DTYPES_SHORT_FLOAT))
        TRY(kernel_temporary(call, DT_FLOAT, &output->shape, &zeros));
    elements_zero(zeros->dtype, zeros->data, zeros->count);
    *sums = zeros;
    return NULL;
}

void store_sums(struct tensor *output, const struct tensor *sums)
{
    if (sums != output)
        elements_narrow(output->dtype, output->data, sums->data, sums->count);
}
