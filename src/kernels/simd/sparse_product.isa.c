#include "kernels/sparse/sparse_product.h"

#include "tensor/numeric.h"

#define DEFINE_ADD_COLUMNS(dtype, tag, ...)                                                        \
    static void add_columns_##tag(void *context, int64_t begin, int64_t end)                       \
    {                                                                                              \
        const struct sparse_product *product = context;                                            \
        const tag##_stored *values = product->values->data, *dense = product->dense->data;         \
        tag##_stored *sums = product->sums->data;                                                  \
                                                                                                   \
        for (int64_t entry = 0; entry < product->values->count; entry++) {                         \
            tag##_stored *restrict target = sums + product->targets[entry] * product->width;       \
            const tag##_stored *source = dense + product->sources[entry] * product->width;         \
            const tag##_stored value = values[entry];                                              \
                                                                                                   \
            for (int64_t i = begin; i < end; i++)                                                  \
                target[i] += value * source[i];                                                    \
        }                                                                                          \
    }

#define EACH_NATIVE(X, ...)                                                                        \
    X(DT_FLOAT, f32, __VA_ARGS__)                                                                  \
    X(DT_DOUBLE, f64, __VA_ARGS__) X(DT_INT32, i32, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)

EACH_NATIVE(DEFINE_ADD_COLUMNS, )

const struct sparse_product_loops ISA_NAME(sparse_product_loops) = {
    {EACH_NATIVE(BY_DTYPE, add_columns)}};
