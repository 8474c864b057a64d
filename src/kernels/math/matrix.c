/* MatMul and its batched and fused forms. */
#include <inttypes.h>

#include "kernels/math/broadcast.h"
#include "kernels/math/cast.h"
#include "kernels/math/formula.h"
#include "kernels/math/matmul.h"
#include "kernels/registry.h"

struct matmul {
    enum orientation left, right;

    /* What Grappler fuses in: a bias, and then an activation or one more term. */
    struct loop add, activation;
};

static struct status *prepare_matmul(struct kernel_setup *setup)
{
    struct matmul *matmul = setup->state;

    matmul->left = kernel_attr_bool(setup, "transpose_a") ? TRANSPOSED : AS_STORED;
    matmul->right = kernel_attr_bool(setup, "transpose_b") ? TRANSPOSED : AS_STORED;
    return NULL;
}

static struct status *prepare_batch_matmul(struct kernel_setup *setup)
{
    struct matmul *matmul = setup->state;

    matmul->left = kernel_attr_bool(setup, "adj_x") ? ADJOINT : AS_STORED;
    matmul->right = kernel_attr_bool(setup, "adj_y") ? ADJOINT : AS_STORED;
    return NULL;
}

/* Leaves the product in its working dtype, for cast_output_end. */
static struct status *multiply_inputs(struct kernel_call *call, struct tensor **product)
{
    const struct matmul *matmul = call->state;
    struct factor left = {call->inputs[0], matmul->left}, right = {call->inputs[1], matmul->right};
    struct shape shape;

    TRY(matmul_shape(left, right, &shape));
    TRY(cast_output_begin(call, 0, matmul_working_dtype(call->output_types[0]), &shape, product));
    return matmul_into(call, left, right, *product);
}

static struct status *run_broadcasting(struct kernel_call *call)
{
    struct tensor *product;

    TRY(multiply_inputs(call, &product));
    return cast_output_end(call, 0, product);
}

/* MatMul and the first BatchMatMul do not broadcast. */
static struct status *run_matmul(struct kernel_call *call)
{
    const struct shape *left = &call->inputs[0]->shape, *right = &call->inputs[1]->shape;
    bool same_batch = left->rank == right->rank;

    for (int i = 0; same_batch && i < left->rank - 2; i++)
        same_batch = left->dims[i] == right->dims[i];
    if (!same_batch)
        return invalid_argument("shapes %s and %s differ in more than their matrices",
                                SHAPE_STRING(left), SHAPE_STRING(right));
    return run_broadcasting(call);
}

/* clang-format off */
UNARY_OP(gelu, EACH_NATIVE_FLOAT, x / 2 * erfc(-x * M_SQRT1_2), .cost = COST_OF_FUNCTION);
UNARY_OP(approximate_gelu, EACH_NATIVE_FLOAT,
         x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))),
         .cost = COST_OF_FUNCTION);
/* clang-format on */

static struct status *find_activation(struct span name, enum dtype dtype, struct loop *loop)
{
    if (span_equal(name, span_of("GeluExact")))
        return loop_of(&gelu_op, dtype, loop);
    if (span_equal(name, span_of("GeluApproximate")))
        return loop_of(&approximate_gelu_op, dtype, loop);
    return loop_of_function(name, dtype, loop);
}

static struct status *prepare_fused(struct kernel_setup *setup)
{
    enum dtype dtype = matmul_working_dtype(setup->output_types[0]);
    struct matmul *matmul = setup->state;
    const struct span *ops;
    size_t count;

    TRY(kernel_attr_strings(setup, "fused_ops", &ops, &count));
    if (count < 1 || count > 2 || !span_equal(ops[0], span_of("BiasAdd")))
        return unimplemented("fused_ops must be BiasAdd and at most one more op");

    bool adds = count == 2 && span_equal(ops[1], span_of("Add"));

    if (setup->input_count != 3U + adds)
        return invalid_argument("these fused_ops take %d arguments", 1 + adds);
    if (count == 2 && !adds) {
        TRY(find_activation(ops[1], dtype, &matmul->activation));
        matmul->activation.parameter = kernel_attr_float(setup, "leakyrelu_alpha");
    }
    TRY(loop_named("AddV2", dtype, &matmul->add));
    return prepare_matmul(setup);
}

static struct status *add_input(struct kernel_call *call, size_t index, struct tensor *sum)
{
    const struct matmul *matmul = call->state;
    struct tensor *operands[2] = {sum};

    TRY(cast_temporary(call, call->inputs[index], sum->dtype, &operands[1]));
    return elementwise_into(call, &matmul->add, sum, operands, 2);
}

static struct status *run_fused(struct kernel_call *call)
{
    const struct matmul *matmul = call->state;
    const struct tensor *bias = call->inputs[2];
    struct tensor *product;

    TRY(kernel_check_rank(call, 0, 2, "a"));
    TRY(kernel_check_rank(call, 1, 2, "b"));
    TRY(multiply_inputs(call, &product));
    if (bias->count != product->shape.dims[1])
        return invalid_argument("there are %" PRId64 " biases for a product of shape %s",
                                bias->count, SHAPE_STRING(&product->shape));
    for (size_t i = 2; i < call->input_count; i++) {
        if (!broadcasts_to(&call->inputs[i]->shape, &product->shape))
            return invalid_argument("shape %s cannot be added to a product of shape %s",
                                    SHAPE_STRING(&call->inputs[i]->shape),
                                    SHAPE_STRING(&product->shape));
        TRY(add_input(call, i, product));
    }
    if (matmul->activation.run)
        TRY(elementwise_into(call, &matmul->activation, product, &product, 1));
    return cast_output_end(call, 0, product);
}

#define STATE sizeof(struct matmul)
#define NUMBERS .types = {{"T", DTYPES_NUMBER}}

static const struct kernel kernels[] = {
    {"MatMul", run_matmul, prepare_matmul, STATE, NUMBERS},
    {"BatchMatMul", run_matmul, prepare_batch_matmul, STATE, NUMBERS},
    {"BatchMatMulV2", run_broadcasting, prepare_batch_matmul, STATE, NUMBERS},
    {"BatchMatMulV3", run_broadcasting, prepare_batch_matmul, STATE,
     .types = {{"Ta", DTYPES_NUMBER}, {"Tb", DTYPES_NUMBER}, {"Tout", DTYPES_NUMBER}}},
    {"_FusedMatMul", run_fused, prepare_fused, STATE, .types = {{"T", DTYPES_FLOATING}}},
};

const struct kernel_family matrix_kernels = KERNEL_FAMILY("Matrix products", kernels);
