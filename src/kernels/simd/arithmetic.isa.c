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

/* x = whole * ln 2 + rest, with rest within (ln 2) / 2 of zero. Returns exp(rest) - 1. */
static inline float reduced_expm1(float x, int32_t *whole)
{
    /* Adding this rounds to a whole number, and leaves that in the low bits. */
    const float rounder = 0x1.8p23F;
    /* The first has so few bits that its product with `whole` is exact. */
    const float ln2_high = 0x1.62e4p-1F, ln2_low = (float)(M_LN2 - 0x1.62e4p-1);
    float shifted = x * (float)M_LOG2E + rounder, n = shifted - rounder;
    float r = x - n * ln2_high - n * ln2_low;
    float tail = 1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040));

    *whole = (int32_t)(bits_of_float(shifted) - bits_of_float(rounder));
    return r + r * r * (1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * tail)));
}

static inline float power_of_two(int32_t exponent)
{
    return float_of_bits((uint32_t)(exponent + 127) << 23);
}

/* Scaling in two steps reaches the subnormals and infinity. NaN passes every comparison. */
static inline float vector_exp(float x)
{
    int32_t whole;
    float near_one = 1 + reduced_expm1(x < -104 ? -104 : x > 89 ? 89 : x, &whole);

    return near_one * power_of_two(whole >> 1) * power_of_two(whole - (whole >> 1));
}

static inline float vector_tanh(float x)
{
    int32_t whole;
    float rest = reduced_expm1(fabs(x) > 10 ? 20 : 2 * fabs(x), &whole);
    float growth = power_of_two(whole) * rest + (power_of_two(whole) - 1); /* exp(2|x|) - 1 */

    return copysign(growth / (growth + 2), x);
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
DEFINE_UNARY(DT_FLOAT, f32, exp, vector_exp(x))
DEFINE_UNARY(DT_FLOAT, f32, sigmoid, 1 / (1 + vector_exp(-x)))
DEFINE_UNARY(DT_FLOAT, f32, tanh, vector_tanh(x))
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
            [VECTOR_EXP] = {[DT_FLOAT] = exp_f32},
            [VECTOR_SIGMOID] = {[DT_FLOAT] = sigmoid_f32},
            [VECTOR_TANH] = {[DT_FLOAT] = tanh_f32},
        },
    .sum = {EACH_NATIVE_FLOAT(FOLD_BY_DTYPE, sum)},
    .sum_of_squares = {EACH_NATIVE_FLOAT(FOLD_BY_DTYPE, sum_of_squares)},
};
