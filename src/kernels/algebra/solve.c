/* Systems of linear equations, inverses and determinants. */
#include <math.h>

#include "kernels/algebra/batch.h"
#include "kernels/registry.h"

static struct status *solve_for(const struct batch *batch, struct grid b)
{
    if (!lapack_lu(batch->a, &batch->room))
        return invalid_argument("Input is not invertible.");
    lapack_solve_lu(batch->a, batch->options->adjoint, b, &batch->room);
    grid_copy(batch->outputs[0], b, GRID_WHOLE);
    return NULL;
}

static struct status *solve(const struct batch *batch, UNUSED void *context)
{
    return solve_for(batch, batch->b);
}

static struct status *solve_triangle(const struct batch *batch, UNUSED void *context)
{
    lapack_solve_triangle(batch->a, batch->options->lower, batch->options->adjoint, batch->b);
    grid_copy(batch->outputs[0], batch->b, GRID_WHOLE);
    return NULL;
}

static struct status *run_systems(struct kernel_call *call, turn_fn *turn)
{
    struct batch batch;

    TRY(batch_begin(call, SYSTEMS, &batch));
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.side, batch.b.columns)));
    return batch_run(&batch, turn, NULL);
}

static struct status *run_solve(struct kernel_call *call)
{
    return run_systems(call, solve);
}

static struct status *run_solve_triangle(struct kernel_call *call)
{
    return run_systems(call, solve_triangle);
}

static struct status *invert(const struct batch *batch, void *context)
{
    const struct grid *identity = context;

    grid_fill(*identity, 1, 0);
    return solve_for(batch, *identity);
}

static struct status *run_inverse(struct kernel_call *call)
{
    struct grid identity;
    struct batch batch;

    TRY(batch_begin(call, SQUARE_MATRICES, &batch));
    TRY(batch_output(&batch, 0, SHAPE_OF(batch.side, batch.side)));
    TRY(batch_grid(&batch, batch.side, batch.side, &identity));
    return batch_run(&batch, invert, &identity);
}

/* The product of the pivots is formed as a sum of logarithms, which does not overflow. */
static struct status *find_determinant(const struct batch *batch, UNUSED void *context)
{
    double complex sign = lapack_lu(batch->a, &batch->room);
    double logarithm = 0;

    for (int i = 0; i < batch->side; i++) {
        double complex pivot = grid_get(batch->a, i, i);

        logarithm += log(cabs(pivot));
        if (pivot != 0)
            sign *= (batch->room.pivots[i] == i + 1 ? pivot : -pivot) / cabs(pivot);
    }
    grid_set(batch->outputs[0], 0, 0, batch->results[1] ? sign : sign * exp(logarithm));
    grid_fill(batch->outputs[1], logarithm, 0);
    return NULL;
}

static struct status *run_determinant(struct kernel_call *call)
{
    struct batch batch;

    TRY(batch_begin(call, SQUARE_MATRICES, &batch));
    TRY(batch_output(&batch, 0, SHAPE_SCALAR));
    if (call->output_count > 1 && !batch.side) /* the logarithm of an empty product */
        TRY(tensor_zeros(call->output_types[1], &batch.shape, &call->outputs[1]));
    else if (call->output_count > 1)
        TRY(batch_output(&batch, 1, SHAPE_SCALAR));
    return batch_run(&batch, find_determinant, NULL);
}

static const struct kernel kernels[] = {
    ALGEBRA_KERNEL("MatrixSolve", run_solve),
    ALGEBRA_KERNEL("MatrixTriangularSolve", run_solve_triangle),
    ALGEBRA_KERNEL("MatrixInverse", run_inverse),
    ALGEBRA_KERNEL("MatrixDeterminant", run_determinant),
    ALGEBRA_KERNEL("LogMatrixDeterminant", run_determinant),
};

const struct kernel_family solve_kernels = KERNEL_FAMILY("Linear algebra", kernels);
