/* Quotients and remainders of two broadcast operands. */
#include "kernels/math/formula.h"
#include "kernels/registry.h"

#define COST_OF_DIVISION 32

#define DIVISION(dtype, tag, name, formula)                                                        \
    CHECKED_BINARY(dtype, tag, name, y ? NULL : &division_by_zero, formula)

/* The quotient of 16-bit floats is rounded to their precision first, which may make it whole. */
#define ROUNDED_QUOTIENT(dtype, tag, name, rounding)                                               \
    BINARY(dtype, tag, name, rounding(tag##_load(tag##_store(x / y))))

/* The lowest integer divided by -1 traps, where TensorFlow wraps. */
#define QUOTIENT(x, y) (y == -1 ? -x : x / y)
#define REMAINDER(x, y) (y == -1 ? 0 : x % y)

/* Whether rounding the quotient down differs from rounding it towards zero. */
#define OVERSHOOTS(remainder, y) ((remainder) != 0 && ((remainder) < 0) != (y < 0))
#define FLOORED(remainder, y) (OVERSHOOTS(remainder, y) ? (remainder) + y : (remainder))

static struct status division_by_zero =
    STATUS_CONSTANT(STATUS_INVALID_ARGUMENT, "Integer division by zero");

/* clang-format off */
EACH_SIGNED(DIVISION, divide, QUOTIENT(x, y))
EACH_UNSIGNED(DIVISION, divide, x / y)
EACH_INEXACT(BINARY, divide, x / y)
OP(divide, EACH_NUMBER, .vector = VECTOR_DIVIDE);

EACH_SIGNED(DIVISION, truncate_divide, QUOTIENT(x, y))
EACH_UNSIGNED(DIVISION, truncate_divide, x / y)
EACH_FLOATING(ROUNDED_QUOTIENT, truncate_divide, trunc)
OP(truncate_divide, EACH_REAL, .cost = COST_OF_DIVISION);

EACH_SIGNED(DIVISION, truncate_modulo, REMAINDER(x, y))
EACH_UNSIGNED(DIVISION, truncate_modulo, x % y)
EACH_FLOATING(BINARY, truncate_modulo, fmod(x, y))
OP(truncate_modulo, EACH_REAL, .cost = COST_OF_DIVISION);

EACH_SIGNED(DIVISION, floor_divide, QUOTIENT(x, y) - OVERSHOOTS(REMAINDER(x, y), y))
EACH_UNSIGNED(DIVISION, floor_divide, x / y)
EACH_FLOATING(ROUNDED_QUOTIENT, floor_divide, floor)
OP(floor_divide, EACH_REAL, .cost = COST_OF_DIVISION);

EACH_SIGNED(DIVISION, floor_modulo, FLOORED(REMAINDER(x, y), y))
EACH_UNSIGNED(DIVISION, floor_modulo, x % y)
EACH_FLOATING(BINARY, floor_modulo, FLOORED(fmod(x, y), y))
OP(floor_modulo, EACH_REAL, .cost = COST_OF_DIVISION);

BINARY_OP(divide_no_nan, EACH_INEXACT, y == 0 ? 0 : x / y, );
BINARY_OP(x_divide_y, EACH_INEXACT, x == 0 ? 0 : x / y, );
/* clang-format on */

static const struct kernel kernels[] = {
    {ELEMENTWISE("Div", divide)},
    {ELEMENTWISE("RealDiv", divide)},
    {ELEMENTWISE("DivNoNan", divide_no_nan)},
    {ELEMENTWISE("Xdivy", x_divide_y)},
    {ELEMENTWISE("FloorDiv", floor_divide)},
    {ELEMENTWISE("FloorMod", floor_modulo)},
    {ELEMENTWISE("TruncateDiv", truncate_divide)},
    {ELEMENTWISE("TruncateMod", truncate_modulo)},
    {ELEMENTWISE("Mod", truncate_modulo)},
};

const struct kernel_family divide_kernels = KERNEL_FAMILY("Arithmetic", kernels);
