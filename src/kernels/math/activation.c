/* Activations. In a gradient, `x` is the incoming gradient, and `y` is the activation's input or,
 * for Elu and Selu, its result. */
#include "kernels/math/formula.h"
#include "kernels/registry.h"

#define GRADIENT(name, EACH, formula, ...)                                                         \
    BINARY_OP(name, EACH, formula, .same_shapes = true, __VA_ARGS__)

#define SELU_SCALE(x) ((__typeof__(x))1.0507009873554804934)
#define SELU_SCALED_ALPHA(x) ((__typeof__(x))1.7580993408473768599)

/* clang-format off */
EACH_INTEGER(UNARY, relu, x > 0 ? x : 0)
EACH_FLOATING(UNARY, relu, x < 0 ? 0 : x)
OP(relu, EACH_REAL, .vector = VECTOR_RELU);
GRADIENT(relu_gradient, EACH_REAL, x * (y > 0), .vector = VECTOR_RELU_GRADIENT);

UNARY_OP(relu6, EACH_REAL, x <= 0 ? 0 : x > 6 ? 6 : x, );
GRADIENT(relu6_gradient, EACH_REAL, x * (y > 0 && y < 6), );

UNARY_OP(leaky_relu, EACH_FLOATING, x > 0 ? x : x * parameter, .parameter = "alpha");
GRADIENT(leaky_relu_gradient, EACH_FLOATING, y > 0 ? x : x * parameter, .parameter = "alpha");

UNARY_OP(elu, EACH_FLOATING, x < 0 ? expm1(x) : x, .cost = COST_OF_FUNCTION);
GRADIENT(elu_gradient, EACH_FLOATING, y < 0 ? x * (y + 1) : x, );

UNARY_OP(selu, EACH_FLOATING, x < 0 ? SELU_SCALED_ALPHA(x) * expm1(x) : SELU_SCALE(x) * x,
         .cost = COST_OF_FUNCTION);
GRADIENT(selu_gradient, EACH_FLOATING, x * (y < 0 ? y + SELU_SCALED_ALPHA(y) : SELU_SCALE(y)), );

UNARY_OP(softplus, EACH_FLOATING, MAX(x, 0) + log1p(exp(-fabs(x))), .cost = COST_OF_FUNCTION);
GRADIENT(softplus_gradient, EACH_FLOATING, x / (1 + exp(-y)), .cost = COST_OF_FUNCTION);

UNARY_OP(softsign, EACH_FLOATING, x / (1 + fabs(x)), );
GRADIENT(softsign_gradient, EACH_FLOATING, x / ((1 + fabs(y)) * (1 + fabs(y))), );
/* clang-format on */

static const struct kernel kernels[] = {
    {ELEMENTWISE("Relu", relu)},
    {ELEMENTWISE("ReluGrad", relu_gradient)},
    {ELEMENTWISE("Relu6", relu6)},
    {ELEMENTWISE("Relu6Grad", relu6_gradient)},
    {ELEMENTWISE("LeakyRelu", leaky_relu)},
    {ELEMENTWISE("LeakyReluGrad", leaky_relu_gradient)},
    {ELEMENTWISE("Elu", elu)},
    {ELEMENTWISE("EluGrad", elu_gradient)},
    {ELEMENTWISE("Selu", selu)},
    {ELEMENTWISE("SeluGrad", selu_gradient)},
    {ELEMENTWISE("Softplus", softplus)},
    {ELEMENTWISE("SoftplusGrad", softplus_gradient)},
    {ELEMENTWISE("Softsign", softsign)},
    {ELEMENTWISE("SoftsignGrad", softsign_gradient)},
};

const struct kernel_family activation_kernels = KERNEL_FAMILY("Activations and losses", kernels);
