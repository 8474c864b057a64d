#include "kernels/algebra/batch.h"

#include "kernels/math/blas.h"
#include "kernels/math/broadcast.h"
#include "kernels/math/cast.h"

static bool flag(const struct kernel_setup *setup, const char *name)
{
    return kernel_has_attr(setup, name) && kernel_attr_bool(setup, name);
}

struct status *algebra_prepare(struct kernel_setup *setup)
{
    *(struct algebra_options *)setup->state = (struct algebra_options){
        .adjoint = flag(setup, "adjoint"),
        .lower = flag(setup, "lower"),
        .full_matrices = flag(setup, "full_matrices"),
        .with_vectors = flag(setup, "compute_uv") || flag(setup, "compute_v")};
    return NULL;
}

static enum dtype working_dtype(enum dtype dtype)
{
    return dtype_in(dtype, DTYPES_COMPLEX) ? DT_COMPLEX128 : DT_DOUBLE;
}

static struct status *check_size(int64_t rows, int64_t columns)
{
    if (MAX(rows, columns) > LAPACK_MAX_ELEMENTS || rows * columns > LAPACK_MAX_ELEMENTS)
        return invalid_argument("a matrix of shape %s has more than 2^28 elements",
                                SHAPE_STRING(SHAPE_OF(rows, columns)));
    return NULL;
}

struct status *batch_grid(struct batch *batch, int rows, int columns, struct grid *grid)
{
    enum dtype dtype = working_dtype(batch->call->inputs[0]->dtype);

    TRY(check_size(rows, columns));
    *grid = (struct grid){NULL, dtype == DT_COMPLEX128, rows, columns, 1, MAX(rows, 1)};
    return kernel_scratch(batch->call, (int64_t)rows * columns, dtype_size(dtype), &grid->data);
}

static struct shape stack_of(const struct tensor *tensor)
{
    struct shape stack = tensor->shape;

    stack.rank -= 2;
    return stack;
}

static struct status *take_operand(struct batch *batch, size_t index, struct grid *copy)
{
    struct tensor *input = batch->call->inputs[index];

    if (input->shape.rank < 2)
        return invalid_argument("input %zu must have rank 2 or more, but has shape %s", index,
                                SHAPE_STRING(&input->shape));

    const struct shape stack = stack_of(input);
    const int64_t *sides = input->shape.dims + stack.rank;
    if (!broadcast_with(&batch->shape, &stack))
        return invalid_argument("the stacks of matrices do not broadcast");
    TRY(check_size(sides[0], sides[1]));
    TRY(batch_grid(batch, (int)sides[0], (int)sides[1], copy));
    return cast_temporary(batch->call, input, working_dtype(input->dtype), &batch->operands[index]);
}

struct status *batch_begin(struct kernel_call *call, enum batch_kind kind, struct batch *batch)
{
    *batch = (struct batch){.call = call, .options = call->state};
    TRY(take_operand(batch, 0, &batch->a));
    batch->rows = batch->a.rows;
    batch->columns = batch->a.columns;
    batch->side = MIN(batch->rows, batch->columns);
    if (kind != ANY_MATRICES && batch->rows != batch->columns)
        return invalid_argument("the matrices must be square, not %d by %d", batch->rows,
                                batch->columns);
    if (kind != SYSTEMS)
        return NULL;
    TRY(take_operand(batch, 1, &batch->b));
    if (batch->b.rows != batch->rows)
        return invalid_argument("the matrices have %d rows, but the right-hand sides %d",
                                batch->rows, batch->b.rows);
    return NULL;
}

struct status *batch_output(struct batch *batch, size_t index, const struct shape *shape)
{
    enum dtype dtype = working_dtype(batch->call->output_types[index]);
    int64_t rows = shape->rank > 0 ? shape->dims[0] : 1;
    int64_t columns = shape->rank > 1 ? shape->dims[1] : 1;
    struct shape whole = batch->shape;

    TRY(check_size(rows, columns));
    TRY(shape_append_range(&whole, shape, 0, shape->rank));
    batch->outputs[index] =
        (struct grid){NULL, dtype == DT_COMPLEX128, (int)rows, (int)columns, (int)columns, 1};
    return cast_output_begin(batch->call, index, dtype, &whole, &batch->results[index]);
}

static struct status *make_room(struct batch *batch)
{
    struct workspace *room = &batch->room;
    struct kernel_call *call = batch->call;

    room->work_count = lapack_work_count(batch->rows, batch->columns);
    TRY(kernel_scratch(call, room->work_count, sizeof(double complex), &room->work));
    TRY(kernel_scratch(call, batch->side, sizeof(double complex), &room->factors));
    TRY(kernel_scratch(call, batch->side, LAPACK_REALS * sizeof(double), &room->reals));
    return kernel_scratch(call, batch->side, sizeof(int), &room->pivots);
}

/* Matrix `index` of a tensor whose matrices have the shape of `like`. */
static struct grid matrix_in(const struct tensor *tensor, int64_t index, struct grid like)
{
    like.data = tensor_element(tensor, index * like.rows * like.columns);
    like.row_stride = like.columns;
    like.column_stride = 1;
    return like;
}

static void load(const struct batch *batch, const struct tensor *operand, int64_t turn,
                 struct grid copy)
{
    const struct shape own = stack_of(operand);
    struct walk_cursor cursor;
    struct walk walk;

    broadcast_walk(&walk, &batch->shape, (const struct shape *[]){&own}, 1);
    walk_start(&cursor, &walk, turn, turn + 1);
    grid_copy(copy, matrix_in(operand, cursor.offsets[0], copy), GRID_WHOLE);
}

static struct status *take_turn(struct batch *batch, int64_t index, turn_fn *turn, void *context)
{
    TRY(object_ref(cancellation_reason(batch->call->cancellation)));
    for (size_t i = 0; i < BATCH_OUTPUTS && batch->results[i]; i++) {
        batch->outputs[i] = matrix_in(batch->results[i], index, batch->outputs[i]);
        grid_fill(batch->outputs[i], 1, 0);
    }
    if (!batch->side)
        return NULL;
    load(batch, batch->operands[0], index, batch->a);
    if (batch->operands[1])
        load(batch, batch->operands[1], index, batch->b);
    blas_enter();
    struct status *status = turn(batch, context);
    blas_leave();
    return status;
}

struct status *batch_run(struct batch *batch, turn_fn *turn, void *context)
{
    int64_t turns = 0;

    /* A stack of empty matrices can be ever so high. */
    for (size_t i = 0; i < BATCH_OUTPUTS && batch->results[i]; i++)
        if (batch->results[i]->count)
            turns = shape_product(&batch->shape, 0, batch->shape.rank);
    if (turns && batch->side)
        TRY(make_room(batch));
    for (int64_t i = 0; i < turns; i++)
        TRY(take_turn(batch, i, turn, context));
    for (size_t i = 0; i < BATCH_OUTPUTS && batch->results[i]; i++)
        TRY(cast_output_end(batch->call, i, batch->results[i]));
    return NULL;
}
