#include "kernels/sparse/combine_loops.h"

#define EACH_COMMON(X, ...)                                                                        \
    X(DT_FLOAT, f32, __VA_ARGS__) X(DT_DOUBLE, f64, __VA_ARGS__) EACH_INDEX(X, __VA_ARGS__)

EACH_COMMON(DEFINE_COMBINE, assign, b)
EACH_COMMON(DEFINE_SUMS, )
DEFINE_PRODUCT(DT_FLOAT, f32, )
DEFINE_COMBINE(DT_FLOAT, f32, divide, a / b)
DEFINE_EXTREMES(DT_FLOAT, f32, )

static void merge_repeats(float *rows, const struct row_pairs *pairs)
{
    const int64_t width = pairs->width;

    for (int64_t row = 0, seen = 0; row < pairs->count; row++) {
        float *target = rows + pairs->targets[row] * width;
        const float *source = rows + row * width;

        if (pairs->targets[row] < seen) {
            INDEPENDENT_ITERATIONS
            for (int64_t i = 0; i < width; i++)
                target[i] += source[i];
        } else {
            INDEPENDENT_ITERATIONS
            for (int64_t i = 0; i < width; i++)
                target[i] = 0.0F + source[i]; /* as a sum would, it turns -0 into 0 */
            seen++;
        }
    }
}

const struct combine_loops ISA_NAME(combine_loops) = {
    .merge_repeats = merge_repeats,
    .loop = {
        [COMBINE_ASSIGN] = {EACH_COMMON(BY_DTYPE, assign)},
        [COMBINE_ADD] = {EACH_COMMON(BY_DTYPE, add)},
        [COMBINE_SUBTRACT] = {EACH_COMMON(BY_DTYPE, subtract)},
        [COMBINE_MULTIPLY][DT_FLOAT] = multiply_f32,
        [COMBINE_DIVIDE][DT_FLOAT] = divide_f32,
        [COMBINE_MIN][DT_FLOAT] = min_f32,
        [COMBINE_MAX][DT_FLOAT] = max_f32,
    }};
