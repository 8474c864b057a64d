#include "kernels/simd/arithmetic.h"

#include <tgmath.h>

#include "tensor/numeric.h"

#define EACH_NATIVE(X, ...) EACH_NATIVE_FLOAT(X, __VA_ARGS__) EACH_INDEX(X, __VA_ARGS__)

/* Working in place carries nothing from one iteration to the next, which the compiler cannot see.
 */
#define VECTOR_LOOP(tag, x_value, y_value, formula)                                                \
    _Pragma("GCC ivdep") for (int64_t i = 0; i < count; i++)                                       \
    {                                                                                              \
        UNUSED const tag##_value x = x_value, y = y_value;                                         \
        out[i] = formula;                                                                          \
    }

#define DEFINE_UNARY(dtype, tag, name, formula)                                                    \
    static struct status *name##_##tag(const struct strip *strip)                                  \
    {                                                                                              \
        const tag##_value *xs = strip->in[0];                                                      \
        const int64_t count = strip->count;                                                        \
        tag##_value *out = strip->out;                                                             \
                                                                                                   \
        VECTOR_LOOP(tag, xs[i], 0, formula)                                                        \
        return NULL;                                                                               \
    }

/* Both operands repeat only in a strip of one element. */
#define DEFINE_BINARY(dtype, tag, name, formula)                                                   \
    static struct status *name##_##tag(const struct strip *strip)                                  \
    {                                                                                              \
        const tag##_value *xs = strip->in[0], *ys = strip->in[1];                                  \
        const int64_t count = strip->count;                                                        \
        tag##_value *out = strip->out;                                                             \
                                                                                                   \
        if (!strip->step[0]) {                                                                     \
            const tag##_value scalar = *xs;                                                        \
            VECTOR_LOOP(tag, scalar, ys[i], formula)                                               \
        } else if (!strip->step[1]) {                                                              \
            const tag##_value scalar = *ys;                                                        \
            VECTOR_LOOP(tag, xs[i], scalar, formula)                                               \
        } else {                                                                                   \
            VECTOR_LOOP(tag, xs[i], ys[i], formula)                                                \
        }                                                                                          \
        return NULL;                                                                               \
    }

/* clang-format off */
EACH_NATIVE(DEFINE_BINARY, add, x + y)
EACH_NATIVE(DEFINE_BINARY, subtract, x - y)
EACH_NATIVE(DEFINE_BINARY, multiply, x * y)
EACH_NATIVE_FLOAT(DEFINE_BINARY, divide, x / y)
DEFINE_BINARY(DT_FLOAT, f32, maximum, x > y || isnan(x) ? x : y)
DEFINE_BINARY(DT_FLOAT, f32, minimum, x < y || isnan(x) ? x : y)
DEFINE_BINARY(DT_FLOAT, f32, squared_difference, (x - y) * (x - y))
DEFINE_BINARY(DT_FLOAT, f32, relu_gradient, x * (y > 0 ? 1.0F : 0.0F))
DEFINE_UNARY(DT_FLOAT, f32, negate, -x)
DEFINE_UNARY(DT_FLOAT, f32, abs, fabs(x))
DEFINE_UNARY(DT_FLOAT, f32, relu, x < 0 ? 0 : x)
EACH_NATIVE_FLOAT(DEFINE_UNARY, square, x * x)
EACH_NATIVE_FLOAT(DEFINE_UNARY, sqrt, sqrt(x))
EACH_NATIVE_FLOAT(DEFINE_UNARY, rsqrt, 1 / sqrt(x))
EACH_NATIVE_FLOAT(DEFINE_UNARY, reciprocal, 1 / x)
/* clang-format on */

/* A run is summed in this many lanes whatever the width of a vector, so that the order of the
 * additions is the same on every processor. */
#define LANES 16

#define DEFINE_SUM(dtype, tag, name, term)                                                         \
    static void name##_run_##tag(void *total, const void *elements, int64_t count)                 \
    {                                                                                              \
        const tag##_value *xs = elements;                                                          \
        double sum = 0;                                                                            \
        int64_t i = 0;                                                                             \
                                                                                                   \
        if (count >= LANES) {                                                                      \
            double lanes[LANES] = {0};                                                             \
                                                                                                   \
            for (; i + LANES <= count; i += LANES)                                                 \
                _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++) lanes[lane] +=    \
                    term((double)xs[i + lane]);                                                    \
            for (int lane = 0; lane < LANES; lane++)                                               \
                sum += lanes[lane];                                                                \
        }                                                                                          \
        for (; i < count; i++)                                                                     \
            sum += term((double)xs[i]);                                                            \
        *(double *)total += sum;                                                                   \
    }                                                                                              \
                                                                                                   \
    static void name##_row_##tag(void *totals, const void *elements, int64_t count)                \
    {                                                                                              \
        const tag##_value *xs = elements;                                                          \
        double *out = totals;                                                                      \
                                                                                                   \
        VECTOR_LOOP(f64, xs[i], out[i], y + term(x))                                               \
    }

#define ITSELF(x) (x)
#define SQUARED(x) ((x) * (x))
#define FOLD_BY_DTYPE(dtype, tag, name) [dtype] = {name##_run_##tag, name##_row_##tag},

EACH_NATIVE_FLOAT(DEFINE_SUM, sum, ITSELF)
EACH_NATIVE_FLOAT(DEFINE_SUM, sum_of_squares, SQUARED)

const struct arithmetic ISA_NAME(arithmetic) = {
    .strips =
        {
            [VECTOR_ADD] = {EACH_NATIVE(BY_DTYPE, add)},
            [VECTOR_SUBTRACT] = {EACH_NATIVE(BY_DTYPE, subtract)},
            [VECTOR_MULTIPLY] = {EACH_NATIVE(BY_DTYPE, multiply)},
            [VECTOR_DIVIDE] = {EACH_NATIVE_FLOAT(BY_DTYPE, divide)},
            [VECTOR_MAXIMUM] = {[DT_FLOAT] = maximum_f32},
            [VECTOR_MINIMUM] = {[DT_FLOAT] = minimum_f32},
            [VECTOR_SQUARED_DIFFERENCE] = {[DT_FLOAT] = squared_difference_f32},
            [VECTOR_RELU_GRADIENT] = {[DT_FLOAT] = relu_gradient_f32},
            [VECTOR_NEGATE] = {[DT_FLOAT] = negate_f32},
            [VECTOR_ABS] = {[DT_FLOAT] = abs_f32},
            [VECTOR_SQUARE] = {EACH_NATIVE_FLOAT(BY_DTYPE, square)},
            [VECTOR_SQRT] = {EACH_NATIVE_FLOAT(BY_DTYPE, sqrt)},
            [VECTOR_RSQRT] = {EACH_NATIVE_FLOAT(BY_DTYPE, rsqrt)},
            [VECTOR_RECIPROCAL] = {EACH_NATIVE_FLOAT(BY_DTYPE, reciprocal)},
            [VECTOR_RELU] = {[DT_FLOAT] = relu_f32},
        },
    .sum = {EACH_NATIVE_FLOAT(FOLD_BY_DTYPE, sum)},
    .sum_of_squares = {EACH_NATIVE_FLOAT(FOLD_BY_DTYPE, sum_of_squares)},
};
