/* Qr, with which an orthogonal initialiser makes a recurrent layer's first weights. */
#include "kernels/math/blas.h"
#include "kernels/math/cast.h"
#include "kernels/registry.h"

static struct status *prepare_qr(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "full_matrices");
    return NULL;
}

/* LAPACK's matrices are stored by column, and ours by row. `upper` takes only that triangle. */
static void store_by_row(const struct factoring *factoring, struct tensor *to, int64_t matrix,
                         bool upper)
{
    int64_t rows = to->shape.dims[to->shape.rank - 2], columns = to->shape.dims[to->shape.rank - 1];
    size_t size = dtype_size(to->dtype);
    char *next = tensor_element(to, matrix * rows * columns);

    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++, next += size) {
            if (upper && column < row)
                memset(next, 0, size);
            else
                memcpy(next, (char *)factoring->matrix + (column * factoring->rows + row) * size,
                       size);
        }
    }
}

static void load_by_column(const struct factoring *factoring, const struct tensor *from,
                           int64_t matrix)
{
    size_t size = dtype_size(from->dtype);
    const char *next = tensor_element(from, matrix * factoring->rows * factoring->columns);

    for (int64_t row = 0; row < factoring->rows; row++)
        for (int64_t column = 0; column < factoring->columns; column++, next += size)
            memcpy((char *)factoring->matrix + (column * factoring->rows + row) * size, next, size);
}

static struct status *factor_all(struct kernel_call *call, struct factoring *factoring,
                                 const struct tensor *in, struct tensor *q, struct tensor *r)
{
    int64_t widest = MAX(factoring->columns, factoring->q_columns);
    size_t size = dtype_size(factoring->dtype);

    if (widest > BLAS_MAX_DIM / factoring->rows || widest > BLAS_MAX_DIM / FACTORING_BLOCK)
        return invalid_argument("a matrix of %s is too large to factor", SHAPE_STRING(&in->shape));
    TRY(kernel_scratch(call, factoring->rows * widest, size, &factoring->matrix));
    TRY(kernel_scratch(call, widest, size, &factoring->scales));
    factoring->work_size = widest * FACTORING_BLOCK;
    TRY(kernel_scratch(call, factoring->work_size, size, &factoring->work));

    for (int64_t i = 0; i < q->count / (factoring->rows * factoring->q_columns); i++) {
        TRY(object_ref(cancellation_reason(call->cancellation)));
        load_by_column(factoring, in, i);
        blas_factor(factoring);
        store_by_row(factoring, r, i, true);
        blas_form_q(factoring);
        store_by_row(factoring, q, i, false);
    }
    return NULL;
}

static struct status *run_qr(struct kernel_call *call)
{
    struct shape q_shape = call->inputs[0]->shape, r_shape = q_shape;
    bool is_full = *(const bool *)call->state;
    struct tensor *in, *q, *r;
    int rank = q_shape.rank;

    if (rank < 2)
        return invalid_argument("the input must have at least 2 dimensions, not %d", rank);

    struct factoring factoring = {
        .dtype = dtype_in(call->inputs[0]->dtype, DTYPES_COMPLEX) ? DT_COMPLEX128 : DT_DOUBLE,
        .rows = q_shape.dims[rank - 2],
        .columns = q_shape.dims[rank - 1]};
    factoring.q_columns = is_full ? factoring.rows : MIN(factoring.rows, factoring.columns);
    q_shape.dims[rank - 1] = r_shape.dims[rank - 2] = factoring.q_columns;

    TRY(cast_temporary(call, call->inputs[0], factoring.dtype, &in));
    TRY(cast_output_begin(call, 0, factoring.dtype, &q_shape, &q));
    TRY(cast_output_begin(call, 1, factoring.dtype, &r_shape, &r));
    if (q->count)
        TRY(factor_all(call, &factoring, in, q, r));
    TRY(cast_output_end(call, 0, q));
    return cast_output_end(call, 1, r);
}

static const struct kernel kernels[] = {
    {"Qr", run_qr, prepare_qr, sizeof(bool), .types = {{"T", BLAS_DTYPES | DT_BIT(DT_HALF)}}},
};

const struct kernel_family qr_kernels = KERNEL_FAMILY("Matrix factorisation", kernels);
