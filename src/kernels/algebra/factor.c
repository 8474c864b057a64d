/* Factorisations of matrices. The orthogonal initialiser puts Qr beside its variable. */
#include <math.h>

#include "kernels/algebra/batch.h"
#include "kernels/registry.h"

static struct status *factor_qr(const struct batch *batch, void *context)
{
    const struct grid *q = context;

    lapack_qr(batch->a, &batch->room);
    grid_copy(batch->outputs[1], batch->a, GRID_UPPER);
    grid_copy(*q, batch->a, GRID_WHOLE);
    lapack_form_q(*q, batch->side, &batch->room);
    grid_copy(batch->outputs[0], *q, GRID_WHOLE);
    return NULL;
}

static struct status *run_qr(struct kernel_call *call)
{
    struct batch batch;
    struct grid q;

    TRY(batch_begin(call, ANY_MATRICES, &batch));

    int inner = batch.options->full_matrices ? batch.rows : batch.side;
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.rows, inner)));
    TRY(batch_output(&batch, 1, SHAPE_OF(inner, batch.columns)));
    TRY(batch_grid(&batch, batch.rows, inner, &q));
    return batch_run(&batch, factor_qr, &q);
}

/* A matrix that is not positive definite gives NaN. */
static struct status *factor_cholesky(const struct batch *batch, UNUSED void *context)
{
    if (!lapack_cholesky(batch->a))
        grid_fill(batch->a, NAN, NAN);
    grid_copy(batch->outputs[0], batch->a, GRID_LOWER);
    return NULL;
}

static struct status *run_cholesky(struct kernel_call *call)
{
    struct batch batch;

    TRY(batch_begin(call, SQUARE_MATRICES, &batch));
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.side, batch.side)));
    return batch_run(&batch, factor_cholesky, NULL);
}

static struct status *factor_lu(const struct batch *batch, UNUSED void *context)
{
    double *order = batch->outputs[1].data;

    if (!lapack_lu(batch->a, &batch->room))
        return invalid_argument("Input is not invertible.");
    grid_copy(batch->outputs[0], batch->a, GRID_WHOLE);
    for (int i = 0; i < batch->side; i++)
        order[i] = i;
    for (int i = 0; i < batch->side; i++) {
        double *other = &order[batch->room.pivots[i] - 1], row = *other;

        *other = order[i];
        order[i] = row;
    }
    return NULL;
}

static struct status *run_lu(struct kernel_call *call)
{
    struct batch batch;

    TRY(batch_begin(call, SQUARE_MATRICES, &batch));
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.side, batch.side)));
    TRY(batch_output(&batch, 1, SHAPE_OF(batch.side)));
    return batch_run(&batch, factor_lu, NULL);
}

static void output_spectrum(const struct batch *batch)
{
    for (int i = 0; i < batch->side; i++)
        grid_set(batch->outputs[0], i, 0, batch->room.reals[i]);
}

/* The iterations of this and the next are kept from input on which they cannot converge. */
static struct status *find_eigenvalues(const struct batch *batch, UNUSED void *context)
{
    grid_copy(batch->a, batch->a, GRID_LOWER);
    if (!grid_is_finite(batch->a) ||
        !lapack_eigenvalues(batch->a, batch->options->with_vectors, &batch->room))
        return invalid_argument("the eigenvalues do not converge: is the input finite?");
    output_spectrum(batch);
    grid_copy(batch->outputs[1], batch->a, GRID_WHOLE);
    return NULL;
}

static struct status *run_eigenvalues(struct kernel_call *call)
{
    struct batch batch;
    struct tensor *unused;

    TRY(batch_begin(call, SQUARE_MATRICES, &batch));
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.side)));
    TRY(batch.options->with_vectors ? batch_output(&batch, 1, SHAPE_OF(batch.side, batch.side))
                                    : kernel_output(call, 1, SHAPE_OF(0), &unused));
    return batch_run(&batch, find_eigenvalues, NULL);
}

struct singular_vectors {
    char wanted;
    struct grid u, v_adjoint;
};

static struct status *find_singular_values(const struct batch *batch, void *context)
{
    const struct singular_vectors *vectors = context;

    if (!grid_is_finite(batch->a) ||
        !lapack_svd(batch->a, vectors->wanted, vectors->u, vectors->v_adjoint, &batch->room)) {
        for (size_t i = 0; i < BATCH_OUTPUTS; i++)
            grid_fill(batch->outputs[i], NAN, NAN);
        return NULL;
    }
    output_spectrum(batch);
    grid_copy(batch->outputs[1], vectors->u, GRID_WHOLE);
    grid_copy(batch->outputs[2], vectors->v_adjoint, GRID_ADJOINT);
    return NULL;
}

static struct status *run_svd(struct kernel_call *call)
{
    struct singular_vectors vectors = {.wanted = 'N'};
    int left = 0, right = 0;
    struct batch batch;
    struct tensor *unused;

    TRY(batch_begin(call, ANY_MATRICES, &batch));
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.side)));
    if (batch.options->with_vectors) {
        bool full = batch.options->full_matrices;

        vectors.wanted = full ? 'A' : 'S';
        left = full ? batch.rows : batch.side;
        right = full ? batch.columns : batch.side;
        TRY(batch_output(&batch, 1, SHAPE_OF(batch.rows, left)));
        TRY(batch_output(&batch, 2, SHAPE_OF(batch.columns, right)));
    } else {
        TRY(kernel_output(call, 1, SHAPE_OF(0), &unused));
        TRY(kernel_output(call, 2, SHAPE_OF(0), &unused));
    }
    TRY(batch_grid(&batch, batch.rows, left, &vectors.u));
    TRY(batch_grid(&batch, right, batch.columns, &vectors.v_adjoint));
    return batch_run(&batch, find_singular_values, &vectors);
}

static const struct kernel kernels[] = {
    ALGEBRA_KERNEL("Qr", run_qr),   ALGEBRA_KERNEL("Cholesky", run_cholesky),
    ALGEBRA_KERNEL("Lu", run_lu),   ALGEBRA_KERNEL("SelfAdjointEigV2", run_eigenvalues),
    ALGEBRA_KERNEL("Svd", run_svd),
};

const struct kernel_family factor_kernels = KERNEL_FAMILY("Linear algebra", kernels);
