/* Arithmetic on two broadcast operands. */
#include "kernels/math/formula.h"
#include "kernels/registry.h"

#define EACH_ADDABLE(X, ...) EACH_NUMBER(X, __VA_ARGS__) X(DT_STRING, string, __VA_ARGS__)

/* Shifts are by at least nothing and at most all bits but one. */
#define SHIFT(x, y) (y > 0 ? MIN((uint64_t)y, 8 * sizeof x - 1) : 0)

static struct status *add_string(const struct strip *strip)
{
    struct string *const *xs = strip->in[0], *const *ys = strip->in[1], **out = strip->out;

    for (int64_t i = 0; i < strip->count; i++) {
        struct span x = string_span(xs[i * strip->step[0]]);
        struct span y = string_span(ys[i * strip->step[1]]);
        struct string *joined;

        TRY(string_new((struct span){NULL, x.size + y.size}, &joined));
        memcpy(joined->data, x.data, x.size);
        memcpy(joined->data + x.size, y.data, y.size);
        object_unref(out[i]);
        out[i] = joined;
    }
    return NULL;
}

static struct status *check_exponent(int64_t exponent)
{
    return exponent < 0 ? invalid_argument("Integers to negative integer powers are not allowed")
                        : NULL;
}

static uint64_t integer_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;

    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

/* clang-format off */
EACH_NUMBER(BINARY, add, x + y)
OP(add, EACH_ADDABLE, .vector = VECTOR_ADD);
BINARY_OP(subtract, EACH_NUMBER, x - y, .vector = VECTOR_SUBTRACT);
BINARY_OP(multiply, EACH_NUMBER, x * y, .vector = VECTOR_MULTIPLY);
BINARY_OP(multiply_no_nan, EACH_INEXACT, y == 0 ? 0 : x * y, );
BINARY_OP(squared_difference, EACH_SIGNED_NUMBER, (x - y) * CONJUGATE(x - y),
          .vector = VECTOR_SQUARED_DIFFERENCE);

EACH_INTEGER(BINARY, maximum, MAX(x, y))
EACH_FLOATING(BINARY, maximum, x > y || isnan(x) ? x : y)
OP(maximum, EACH_REAL, .vector = VECTOR_MAXIMUM);

EACH_INTEGER(BINARY, minimum, MIN(x, y))
EACH_FLOATING(BINARY, minimum, x < y || isnan(x) ? x : y)
OP(minimum, EACH_REAL, .vector = VECTOR_MINIMUM);

EACH_SIGNED(CHECKED_BINARY, power, check_exponent(y), integer_power(x, y))
EACH_FLOATING(BINARY, power, pow(x, y))
EACH_COMPLEX(BINARY, power, y == 0 ? 1 : pow(x, y))
OP(power, EACH_SIGNED_NUMBER, .cost = COST_OF_FUNCTION);

EACH_FLOATING(BINARY, x_log1p_y, x == 0 ? 0 : x * log1p(y))
EACH_COMPLEX(BINARY, x_log1p_y, x == 0 ? 0 : x * log(1 + y))
OP(x_log1p_y, EACH_INEXACT, .cost = COST_OF_FUNCTION);
BINARY_OP(x_log_y, EACH_INEXACT, x == 0 ? 0 : x * log(y), .cost = COST_OF_FUNCTION);
BINARY_OP(atan2, EACH_FLOATING, atan2(x, y), .cost = COST_OF_FUNCTION);

BINARY_OP(bitwise_and, EACH_INTEGER, x & y, );
BINARY_OP(bitwise_or, EACH_INTEGER, x | y, );
BINARY_OP(bitwise_xor, EACH_INTEGER, x ^ y, );
BINARY_OP(left_shift, EACH_INTEGER, (uint64_t)x << SHIFT(x, y), );
BINARY_OP(right_shift, EACH_INTEGER, x >> SHIFT(x, y), );
/* clang-format on */

static const struct kernel kernels[] = {
    {ELEMENTWISE("Add", add)},
    {ELEMENTWISE("AddV2", add)},
    {ELEMENTWISE("Sub", subtract)},
    {ELEMENTWISE("Mul", multiply)},
    {ELEMENTWISE("MulNoNan", multiply_no_nan)},
    {ELEMENTWISE("SquaredDifference", squared_difference)},
    {ELEMENTWISE("Maximum", maximum)},
    {ELEMENTWISE("Minimum", minimum)},
    {ELEMENTWISE("Pow", power)},
    {ELEMENTWISE("Xlogy", x_log_y)},
    {ELEMENTWISE("Xlog1py", x_log1p_y)},
    {ELEMENTWISE("Atan2", atan2)},
    {ELEMENTWISE("BitwiseAnd", bitwise_and)},
    {ELEMENTWISE("BitwiseOr", bitwise_or)},
    {ELEMENTWISE("BitwiseXor", bitwise_xor)},
    {ELEMENTWISE("LeftShift", left_shift)},
    {ELEMENTWISE("RightShift", right_shift)},
};

const struct kernel_family binary_kernels = KERNEL_FAMILY("Arithmetic", kernels);
