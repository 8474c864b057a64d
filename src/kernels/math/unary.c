/* Functions of one operand, and their gradients. */
#include "kernels/math/formula.h"
#include "kernels/registry.h"

#define FUNCTION(name, EACH, formula) UNARY_OP(name, EACH, formula, .cost = COST_OF_FUNCTION)

/* In a gradient, `x` is the function's result and `y` the gradient of that. */
#define GRADIENT(name, formula) BINARY_OP(name, EACH_INEXACT, formula, .same_shapes = true)

/* For a function with a pole, where a gradient of zero must stay zero. */
#define UNLESS_ZERO(y, formula) (y == 0 ? 0 : formula)

/* lgamma itself stores the sign in a global variable. */
static double log_gamma(double x)
{
    int sign;

    return lgamma_r(x, &sign);
}

/* Reflects a negative argument, steps a small one up, and sums the asymptotic series. */
static double digamma(double x)
{
    static const double series[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                    1.0 / 252, -1.0 / 120,     1.0 / 12};
    double correction = 0, tail = 0;

    if (x <= 0) {
        if (x == floor(x))
            return NAN;
        correction = M_PI / tan(M_PI * (x - rint(x)));
        x = 1 - x;
    }
    while (x < 10)
        correction += 1 / x++;
    for (size_t i = 0; i < ARRAY_SIZE(series); i++)
        tail = (tail + series[i]) / (x * x);
    return log(x) - 0.5 / x - tail - correction;
}

/* clang-format off */
UNARY_OP(negate, EACH_SIGNED_NUMBER, -x, .vector = VECTOR_NEGATE);
UNARY_OP(square, EACH_NUMBER, x * x, .vector = VECTOR_SQUARE);
UNARY_OP(sqrt, EACH_INEXACT, sqrt(x), .vector = VECTOR_SQRT);
UNARY_OP(rsqrt, EACH_INEXACT, 1 / sqrt(x), .vector = VECTOR_RSQRT);
UNARY_OP(reciprocal, EACH_INEXACT, 1 / x, .vector = VECTOR_RECIPROCAL);
UNARY_OP(invert, EACH_INTEGER, ~x, );

EACH_INTEGER(UNARY_TO, u8, count_ones,
             __builtin_popcountll((uint64_t)x << (64 - 8 * sizeof x)))
OP(count_ones, EACH_INTEGER, );

#define EACH_SIGNED_REAL(X, ...) EACH_SIGNED(X, __VA_ARGS__) EACH_FLOATING(X, __VA_ARGS__)
EACH_SIGNED(UNARY, abs, x < 0 ? -x : x)
EACH_FLOATING(UNARY, abs, fabs(x))
OP(abs, EACH_SIGNED_REAL, .vector = VECTOR_ABS);

EACH_SIGNED_REAL(UNARY, sign, x > 0 ? 1 : x < 0 ? -1 : x)
EACH_COMPLEX(UNARY, sign, x == 0 ? 0 : x / fabs(x))
OP(sign, EACH_SIGNED_NUMBER, );

UNARY_OP(floor, EACH_FLOATING, floor(x), );
UNARY_OP(ceil, EACH_FLOATING, ceil(x), );
EACH_SIGNED(UNARY, round, x)
EACH_FLOATING(UNARY, round, rint(x))
OP(round, EACH_SIGNED_REAL, );

EACH_FLOATING(UNARY, expm1, expm1(x))
EACH_COMPLEX(UNARY, expm1, 2 * exp(x / 2) * sinh(x / 2))
OP(expm1, EACH_INEXACT, .cost = COST_OF_FUNCTION);

EACH_FLOATING(UNARY, log1p, log1p(x))
EACH_COMPLEX(UNARY, log1p, fabs(x) < 0.5 ? 2 * atanh(x / (2 + x)) : log(1 + x))
OP(log1p, EACH_INEXACT, .cost = COST_OF_FUNCTION);

UNARY_OP(exp, EACH_INEXACT, exp(x), .vector = VECTOR_EXP, .cost = COST_OF_FUNCTION);
UNARY_OP(tanh, EACH_INEXACT, tanh(x), .vector = VECTOR_TANH, .cost = COST_OF_FUNCTION);
UNARY_OP(sigmoid, EACH_INEXACT, 1 / (1 + exp(-x)), .vector = VECTOR_SIGMOID,
         .cost = COST_OF_FUNCTION);

FUNCTION(log, EACH_INEXACT, log(x));
FUNCTION(sin, EACH_INEXACT, sin(x));
FUNCTION(cos, EACH_INEXACT, cos(x));
FUNCTION(tan, EACH_INEXACT, tan(x));
FUNCTION(asin, EACH_INEXACT, asin(x));
FUNCTION(acos, EACH_INEXACT, acos(x));
FUNCTION(atan, EACH_INEXACT, atan(x));
FUNCTION(sinh, EACH_INEXACT, sinh(x));
FUNCTION(cosh, EACH_INEXACT, cosh(x));
FUNCTION(asinh, EACH_INEXACT, asinh(x));
FUNCTION(acosh, EACH_INEXACT, acosh(x));
FUNCTION(atanh, EACH_INEXACT, atanh(x));
FUNCTION(erf, EACH_FLOATING, erf(x));
FUNCTION(erfc, EACH_FLOATING, erfc(x));
FUNCTION(log_gamma, EACH_FLOATING, log_gamma(x));
FUNCTION(digamma, EACH_FLOATING, digamma(x));

GRADIENT(sqrt_gradient, UNLESS_ZERO(y, y / 2 / CONJUGATE(x)));
GRADIENT(rsqrt_gradient, UNLESS_ZERO(y, -(y * CONJUGATE(x)) * CONJUGATE(x * x) / 2));
GRADIENT(reciprocal_gradient, UNLESS_ZERO(y, -y * CONJUGATE(x) * CONJUGATE(x)));
GRADIENT(tanh_gradient, y * (1 - x * x));
GRADIENT(sigmoid_gradient, y * x * (1 - x));
/* clang-format on */

static const struct kernel kernels[] = {
    {ELEMENTWISE("Neg", negate)},
    {ELEMENTWISE("Abs", abs)},
    {ELEMENTWISE("Sign", sign)},
    {ELEMENTWISE("Square", square)},
    {ELEMENTWISE("Sqrt", sqrt)},
    {ELEMENTWISE("Rsqrt", rsqrt)},
    {ELEMENTWISE("Reciprocal", reciprocal)},
    {ELEMENTWISE("Inv", reciprocal)},
    {ELEMENTWISE("Invert", invert)},
    {ELEMENTWISE("PopulationCount", count_ones)},
    {ELEMENTWISE("Floor", floor)},
    {ELEMENTWISE("Ceil", ceil)},
    {ELEMENTWISE("Round", round)},
    {ELEMENTWISE("Rint", round)},
    {ELEMENTWISE("Exp", exp)},
    {ELEMENTWISE("Expm1", expm1)},
    {ELEMENTWISE("Log", log)},
    {ELEMENTWISE("Log1p", log1p)},
    {ELEMENTWISE("Sigmoid", sigmoid)},
    {ELEMENTWISE("Sin", sin)},
    {ELEMENTWISE("Cos", cos)},
    {ELEMENTWISE("Tan", tan)},
    {ELEMENTWISE("Asin", asin)},
    {ELEMENTWISE("Acos", acos)},
    {ELEMENTWISE("Atan", atan)},
    {ELEMENTWISE("Sinh", sinh)},
    {ELEMENTWISE("Cosh", cosh)},
    {ELEMENTWISE("Tanh", tanh)},
    {ELEMENTWISE("Asinh", asinh)},
    {ELEMENTWISE("Acosh", acosh)},
    {ELEMENTWISE("Atanh", atanh)},
    {ELEMENTWISE("Erf", erf)},
    {ELEMENTWISE("Erfc", erfc)},
    {ELEMENTWISE("Lgamma", log_gamma)},
    {ELEMENTWISE("Digamma", digamma)},
    {ELEMENTWISE("SqrtGrad", sqrt_gradient)},
    {ELEMENTWISE("RsqrtGrad", rsqrt_gradient)},
    {ELEMENTWISE("ReciprocalGrad", reciprocal_gradient)},
    {ELEMENTWISE("InvGrad", reciprocal_gradient)},
    {ELEMENTWISE("TanhGrad", tanh_gradient)},
    {ELEMENTWISE("SigmoidGrad", sigmoid_gradient)},
};

const struct kernel_family unary_kernels = KERNEL_FAMILY("Functions", kernels);
