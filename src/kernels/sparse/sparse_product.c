/* SparseTensorDenseMatMul. */
#include "kernels/sparse/sparse_product.h"

#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/sparse/precision.h"
#include "tensor/numeric.h"

struct adjoints {
    bool a, b;
};

static struct status *prepare(struct kernel_setup *setup)
{
    *(struct adjoints *)setup->state = (struct adjoints){kernel_attr_bool(setup, "adjoint_a"),
                                                         kernel_attr_bool(setup, "adjoint_b")};
    return NULL;
}

static struct status *check_shapes(const struct kernel_call *call)
{
    const struct shape *indices = &call->inputs[0]->shape;

    TRY(kernel_check_rank(call, 1, 1, "a_values"));
    TRY(kernel_check_rank(call, 3, 2, "b"));
    if (!shape_equal(&call->inputs[2]->shape, SHAPE_OF(2)))
        return invalid_argument("a_shape must be a vector of two dimensions");
    if (!shape_equal(indices, SHAPE_OF(call->inputs[1]->count, 2)))
        return invalid_argument("a_indices is %s, but must hold a pair for each of %" PRId64
                                " values",
                                SHAPE_STRING(indices), call->inputs[1]->count);
    return NULL;
}

/* One coordinate of every entry. */
static struct status *read_coordinates(struct kernel_call *call, int axis, int64_t limit,
                                       const int64_t **coordinates)
{
    int64_t count = call->inputs[1]->count, *read;

    TRY(kernel_scratch(call, count, sizeof *read, &read));
    for (int64_t i = 0; i < count; i++) {
        read[i] = tensor_integer(call->inputs[0], 2 * i + axis);
        if (read[i] < 0 || read[i] >= limit)
            return invalid_argument("a_indices[%" PRId64 ",%d] = %" PRId64 " is not in [0, %" PRId64
                                    ")",
                                    i, axis, read[i], limit);
    }
    *coordinates = read;
    return NULL;
}

/* Points `matrix` at its conjugate transpose, which goes with the call. */
static struct status *take_adjoint(struct kernel_call *call, int64_t rows, int64_t columns,
                                   const struct tensor **matrix)
{
    const struct tensor *original = *matrix;
    struct tensor *adjoint;

    TRY(kernel_temporary(call, original->dtype, SHAPE_OF(columns * rows), &adjoint));
    for (int64_t i = 0; i < adjoint->count; i++) {
        void *element = tensor_element(adjoint, i);

        elements_copy(adjoint->dtype, element,
                      tensor_element(original, i % rows * columns + i / rows), 1);
        if (adjoint->dtype == DT_COMPLEX64)
            *(c64_stored *)element = conjf(*(c64_stored *)element);
        else if (adjoint->dtype == DT_COMPLEX128)
            *(c128_stored *)element = conj(*(c128_stored *)element);
    }
    *matrix = adjoint;
    return NULL;
}

static struct status *multiply(struct kernel_call *call, struct tensor *sums, int64_t inner)
{
    const struct adjoints *adjoint = call->state;
    struct sparse_product product = {sums, call->inputs[1], call->inputs[3],
                                     .width = sums->shape.dims[1]};
    int64_t entries = product.values->count;

    TRY(read_coordinates(call, adjoint->a, sums->shape.dims[0], &product.targets));
    TRY(read_coordinates(call, !adjoint->a, inner, &product.sources));
    TRY(widen_short_floats(call, &product.values));
    TRY(widen_short_floats(call, &product.dense));
    if (adjoint->a && dtype_in(sums->dtype, DTYPES_COMPLEX))
        TRY(take_adjoint(call, entries, 1, &product.values));
    if (adjoint->b)
        TRY(take_adjoint(call, product.width, inner, &product.dense));

    /* Threads take at least a few cache lines of each row. */
    pool_split(call->pool, product.width, MAX(256, (int64_t)MIB / entries),
               ISA_SELECT(sparse_product_loops, isa_best())->add_columns[sums->dtype], &product);
    return NULL;
}

static struct status *run(struct kernel_call *call)
{
    const struct adjoints *adjoint = call->state;
    const struct shape *b = &call->inputs[3]->shape;
    struct tensor *output, *sums;
    struct shape a;

    TRY(check_shapes(call));
    TRY(kernel_input_shape(call, 2, "a_shape", &a));

    int64_t inner = b->dims[adjoint->b];
    if (a.dims[!adjoint->a] != inner)
        return invalid_argument("cannot multiply a %s by b %s: the inner dimensions differ",
                                SHAPE_STRING(&a), SHAPE_STRING(b));
    TRY(kernel_output(call, 0, SHAPE_OF(a.dims[adjoint->a], b->dims[!adjoint->b]), &output));
    TRY(start_sums(call, output, &sums));
    if (output->count && inner && call->inputs[1]->count)
        TRY(multiply(call, sums, inner));
    store_sums(output, sums);
    return NULL;
}

static const struct kernel kernels[] = {
    {"SparseTensorDenseMatMul", run, prepare, sizeof(struct adjoints),
     .types = {{"T", DTYPES_FLOATING | DTYPES_COMPLEX | DT_BIT(DT_INT32)},
               {"Tindices", DTYPES_INDEX}}},
};

const struct kernel_family sparse_product_kernels =
    KERNEL_FAMILY("Segments and sparse products", kernels);
