/* SparseMatMul: a product of dense matrices. That one has many zeros is a hint for speed only. */
#include "kernels/math/cast.h"
#include "kernels/math/matmul.h"
#include "kernels/registry.h"

static struct status *prepare_product(struct kernel_setup *setup)
{
    *(struct orientations *)setup->state = matmul_orientations(setup);
    return NULL;
}

static struct status *run_product(struct kernel_call *call)
{
    struct tensor *product;

    TRY(kernel_check_rank(call, 0, 2, "a"));
    TRY(kernel_check_rank(call, 1, 2, "b"));
    TRY(matmul_inputs(call, *(const struct orientations *)call->state, &product));
    return cast_output_end(call, 0, product);
}

#define FACTORS (DT_BIT(DT_FLOAT) | DT_BIT(DT_BFLOAT16))

static const struct kernel kernels[] = {
    {"SparseMatMul", run_product, prepare_product, sizeof(struct orientations),
     .types = {{"Ta", FACTORS}, {"Tb", FACTORS}}},
};

const struct kernel_family sparse_matmul_kernels = KERNEL_FAMILY("Matrix products", kernels);
