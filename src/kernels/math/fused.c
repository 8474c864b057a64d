/* The ops into which a client's Grappler fuses others before it sends a graph. Those named _Mkl*
 * come from a client that uses oneDNN, which is the default on recent server processors. */
#include "kernels/math/broadcast.h"
#include "kernels/math/cast.h"
#include "kernels/math/formula.h"
#include "kernels/math/matmul.h"
#include "kernels/registry.h"

/* So many elements stay in the first-level cache through a whole chain of functions. */
#define BLOCK 2048

#define FUNCTION(name, formula) UNARY_OP(name, EACH_FLOATING, formula, .cost = COST_OF_FUNCTION)

/* clang-format off */
FUNCTION(swish, x / (1 + exp(-x)));
FUNCTION(mish, x * tanh(log1p(exp(x))));
FUNCTION(gelu, x / 2 * erfc(-x * M_SQRT1_2));
FUNCTION(approximate_gelu, x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))));

static const char *const fusable_functions[] = {
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Elu", "Exp",
    "Expm1", "Floor", "Inv", "LeakyRelu", "Log", "Log1p", "Neg", "Reciprocal", "Relu", "Relu6",
    "Rint", "Round", "Rsqrt", "Selu", "Sigmoid", "Sin", "Sinh", "Sqrt", "Square", "Tan", "Tanh",
};
/* clang-format on */

struct link {
    struct loop loop;
    bool takes_argument; /* the node's next input is its second operand */
};

struct chain {
    struct orientations orientations; /* of a product that comes first */
    struct link *links;
    size_t length;
};

static bool is_named(struct span name, const char *string)
{
    return span_equal(name, span_of(string));
}

static struct status *find_link(struct span name, enum dtype dtype, struct link *link)
{
    for (size_t i = 0; i < ARRAY_SIZE(fusable_functions); i++)
        if (is_named(name, fusable_functions[i]))
            return loop_named(fusable_functions[i], dtype, &link->loop);
    if (is_named(name, "GeluExact"))
        return loop_of(&gelu_op, dtype, &link->loop);
    if (is_named(name, "GeluApproximate"))
        return loop_of(&approximate_gelu_op, dtype, &link->loop);
    link->takes_argument = true;
    if (is_named(name, "BiasAdd") || is_named(name, "Add"))
        return loop_named("AddV2", dtype, &link->loop);
    if (is_named(name, "Mul"))
        return loop_named("Mul", dtype, &link->loop);
    return unimplemented("'%.*s' cannot be fused", SPAN_ARGS(name));
}

static struct status *prepare_chain(struct kernel_setup *setup, const char *attr, enum dtype dtype,
                                    size_t arguments)
{
    struct chain *chain = setup->state;
    const struct span *names;
    size_t taken = 0;

    TRY(kernel_attr_strings(setup, attr, &names, &chain->length));
    if (chain->length == 0)
        return invalid_argument("%s is empty", attr);
    ARENA_TRY(setup->arena, chain->links, chain->length);
    for (size_t i = 0; i < chain->length; i++) {
        TRY(find_link(names[i], dtype, &chain->links[i]));
        taken += chain->links[i].takes_argument;
        if (kernel_has_attr(setup, "leakyrelu_alpha"))
            chain->links[i].loop.parameter = kernel_attr_float(setup, "leakyrelu_alpha");
    }
    if (taken != arguments)
        return invalid_argument("%s needs %zu arguments, not %zu", attr, taken, arguments);
    return NULL;
}

static struct status *prepare_functions(struct kernel_setup *setup)
{
    return prepare_chain(setup, "op_names", setup->input_types[0], 0);
}

static void apply_functions(void *context, int64_t begin, int64_t end)
{
    const struct kernel_call *call = context;
    const struct chain *chain = call->state;

    for (; begin < end && !cancellation_reason(call->cancellation); begin += BLOCK) {
        struct strip strip = {.out = tensor_element(call->outputs[0], begin),
                              .in = {tensor_element(call->inputs[0], begin)},
                              .step = {1},
                              .count = MIN(BLOCK, end - begin)};

        for (size_t i = 0; i < chain->length; i++) {
            chain->links[i].loop.run(&strip); /* a function of floats cannot fail */
            strip.in[0] = strip.out;
        }
    }
}

static struct status *run_functions(struct kernel_call *call)
{
    const struct chain *chain = call->state;
    struct tensor *out;
    int64_t cost = 0;

    TRY(kernel_output_in_place(call, 0, &call->inputs[0]->shape, ANY_OPERAND(1), &out));
    for (size_t i = 0; i < chain->length; i++)
        cost += chain->links[i].loop.cost + (int64_t)dtype_size(out->dtype);
    kernel_split(call, out->count, cost, apply_functions, call);
    return object_ref(cancellation_reason(call->cancellation));
}

static struct status *prepare_product(struct kernel_setup *setup)
{
    struct chain *chain = setup->state;

    chain->orientations = matmul_orientations(setup);
    return prepare_chain(setup, "fused_ops", matmul_working_dtype(setup->output_types[0]),
                         setup->input_count - 2);
}

static struct status *run_product(struct kernel_call *call)
{
    const struct chain *chain = call->state;
    struct tensor *const *argument = &call->inputs[2];
    struct tensor *operands[2], *product;

    TRY(matmul_inputs(call, chain->orientations, &product));
    operands[0] = product;
    for (const struct link *link = chain->links; link < chain->links + chain->length; link++) {
        if (link->takes_argument) {
            TRY(cast_temporary(call, *argument++, product->dtype, &operands[1]));
            if (!broadcasts_to(&operands[1]->shape, &product->shape))
                return invalid_argument("an argument of shape %s does not fit a product of %s",
                                        SHAPE_STRING(&operands[1]->shape),
                                        SHAPE_STRING(&product->shape));
        }
        TRY(elementwise_into(call, &link->loop, product, operands, 1 + link->takes_argument));
    }
    return cast_output_end(call, 0, product);
}

#define CHAIN(op, run, prepare)                                                                    \
    op, run, prepare, sizeof(struct chain), .types = {{"T", DTYPES_FLOATING}}

static const struct kernel kernels[] = {
    {CHAIN("_UnaryOpsComposition", run_functions, prepare_functions)},
    {CHAIN("_FusedMatMul", run_product, prepare_product)},
    {CHAIN("_MklFusedBatchMatMulV2", run_product, prepare_product)},
    {ELEMENTWISE("_MklSwish", swish)},
    {ELEMENTWISE("_MklFusedMish", mish)},
};

const struct kernel_family fused_kernels = KERNEL_FAMILY("Fused by the client", kernels);
