/* Changing some rows of a tensor. Despite the ops' names, no other reader of it sees the change. */
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"

static struct status *run_inplace(struct kernel_call *call)
{
    const struct tensor *x = call->inputs[0], *v = call->inputs[2];
    struct shape wanted = x->shape;
    struct tensor *y;
    int64_t *rows;

    if (call->inputs[1]->shape.rank != 1)
        return invalid_argument("i must be a vector, not %s",
                                SHAPE_STRING(&call->inputs[1]->shape));
    wanted.dims[0] = call->inputs[1]->count;
    if (!wanted.rank || !shape_equal(&wanted, &v->shape))
        return invalid_argument("%s shape doesn't match: v is %s for x of %s and i of %s",
                                v->shape.rank && v->shape.dims[0] != wanted.dims[0] ? "i and x"
                                                                                    : "x and v",
                                SHAPE_STRING(&v->shape), SHAPE_STRING(&x->shape),
                                SHAPE_STRING(&call->inputs[1]->shape));
    TRY(kernel_input_integers(call, 1, "i", &rows));
    TRY(kernel_output_in_place(call, 0, &x->shape, 1, &y));
    if (y->data != x->data)
        elements_copy(x->dtype, y->data, x->data, x->count);
    if (!x->count || !v->count)
        return NULL;

    int64_t height = x->shape.dims[0];
    for (int64_t i = 0; i < wanted.dims[0]; i++)
        rows[i] = (rows[i] % height + height) % height;
    combine_rows(call, kernel_combination(call), y, v,
                 &(struct row_pairs){wanted.dims[0], x->count / height, rows});
    return NULL;
}

static const struct kernel kernels[] = {
    {"InplaceUpdate", run_inplace, .detail = COMBINATION(ASSIGN),
     .types = {{"T", DTYPES_NUMBER | DT_BIT(DT_BOOL) | DT_BIT(DT_STRING)}}},
    {"InplaceAdd", run_inplace, .detail = COMBINATION(ADD), .types = {{"T", DTYPES_NUMBER}}},
    {"InplaceSub", run_inplace, .detail = COMBINATION(SUBTRACT), .types = {{"T", DTYPES_NUMBER}}},
};

const struct kernel_family inplace_kernels = KERNEL_FAMILY("Gather and scatter", kernels);
