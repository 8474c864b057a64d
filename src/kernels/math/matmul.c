#include "kernels/math/matmul.h"

#include "kernels/math/broadcast.h"
#include "kernels/math/cast.h"
#include "kernels/registry.h"
#include "tensor/numeric.h"

/* Threads share a product by tiles of the result. Their size is fixed, so that the result does not
 * depend on how many threads were free. */
#define TILE_ROWS 256
#define TILE_COLUMNS 512

/* From one row of a factor to the next, and from one column to the next, as it is oriented. */
static int64_t row_step(const struct matrix *matrix)
{
    return matrix->orientation == AS_STORED ? matrix->stride : 1;
}

static int64_t column_step(const struct matrix *matrix)
{
    return matrix->orientation == AS_STORED ? 1 : matrix->stride;
}

#define DEFINE_MULTIPLY(dtype, tag, ...)                                                           \
    static void multiply_##tag(const struct product *product)                                      \
    {                                                                                              \
        const struct product p = *product;                                                         \
        const tag##_value *left = p.left.data, *right = p.right.data;                              \
                                                                                                   \
        for (int64_t i = 0; i < p.rows; i++) {                                                     \
            tag##_value *out = (tag##_value *)p.out.data + i * p.out.stride;                       \
                                                                                                   \
            memset(out, 0, p.columns * sizeof *out);                                               \
            for (int64_t k = 0; k < p.depth; k++) {                                                \
                tag##_value scale = left[i * row_step(&p.left) + k * column_step(&p.left)];        \
                                                                                                   \
                for (int64_t j = 0; j < p.columns; j++)                                            \
                    out[j] += scale * right[k * row_step(&p.right) + j * column_step(&p.right)];   \
            }                                                                                      \
        }                                                                                          \
    }

EACH_INDEX(DEFINE_MULTIPLY, )

struct tiling {
    struct product whole; /* the first of the batch */
    struct walk batch;    /* over the matrices of both factors */
    int64_t down, across;
    const struct cancellation *cancellation;
};

static void move_to(struct matrix *matrix, size_t size, int64_t start, int64_t row, int64_t column)
{
    int64_t offset = start + row * row_step(matrix) + column * column_step(matrix);

    matrix->data = (char *)matrix->data + offset * size;
}

static void multiply_tile(const struct tiling *tiling, int64_t index)
{
    struct product tile = tiling->whole;
    int64_t column = index % tiling->across * TILE_COLUMNS;
    int64_t row = index / tiling->across % tiling->down * TILE_ROWS;
    int64_t matrix = index / tiling->across / tiling->down;
    size_t size = dtype_size(tile.dtype);
    struct walk_cursor factors;

    walk_start(&factors, &tiling->batch, matrix, matrix + 1);
    move_to(&tile.left, size, factors.offsets[0] * tile.rows * tile.depth, row, 0);
    move_to(&tile.right, size, factors.offsets[1] * tile.depth * tile.columns, 0, column);
    move_to(&tile.out, size, matrix * tile.rows * tile.columns, row, column);
    tile.rows = MIN(tile.rows - row, TILE_ROWS);
    tile.columns = MIN(tile.columns - column, TILE_COLUMNS);
    if (tile.dtype == DT_INT32)
        multiply_i32(&tile);
    else if (tile.dtype == DT_INT64)
        multiply_i64(&tile);
    else
        blas_multiply(&tile);
}

static void multiply_tiles(void *context, int64_t begin, int64_t end)
{
    const struct tiling *tiling = context;

    for (int64_t i = begin; i < end && !cancellation_reason(tiling->cancellation); i++)
        multiply_tile(tiling, i);
}

enum dtype matmul_working_dtype(enum dtype dtype)
{
    if (dtype_in(dtype, BLAS_DTYPES))
        return dtype;
    if (dtype_in(dtype, DTYPES_FLOATING))
        return DT_FLOAT;
    return dtype_size(dtype) <= sizeof(int32_t) ? DT_INT32 : DT_INT64;
}

static int64_t rows_of(struct factor factor)
{
    const struct shape *shape = &factor.tensor->shape;

    return shape->dims[shape->rank - (factor.orientation == AS_STORED ? 2 : 1)];
}

static int64_t columns_of(struct factor factor)
{
    const struct shape *shape = &factor.tensor->shape;

    return shape->dims[shape->rank - (factor.orientation == AS_STORED ? 1 : 2)];
}

static struct shape batch_of(const struct tensor *tensor)
{
    struct shape batch = tensor->shape;

    batch.rank -= 2;
    return batch;
}

static struct status *mismatch(struct factor left, struct factor right, const char *problem)
{
    return invalid_argument("%s: In[0]: %s, In[1]: %s", problem, SHAPE_STRING(&left.tensor->shape),
                            SHAPE_STRING(&right.tensor->shape));
}

struct status *matmul_shape(struct factor left, struct factor right, struct shape *shape)
{
    if (left.tensor->shape.rank < 2 || right.tensor->shape.rank < 2)
        return mismatch(left, right, "A factor has fewer than 2 dimensions");
    if (columns_of(left) != rows_of(right))
        return mismatch(left, right, "Matrix size-incompatible");

    struct shape result = batch_of(left.tensor), other = batch_of(right.tensor);

    if (!broadcast_with(&result, &other))
        return mismatch(left, right, "The batch dimensions do not broadcast");
    TRY(shape_append(&result, rows_of(left)));
    TRY(shape_append(&result, columns_of(right)));
    *shape = result;
    return NULL;
}

static struct matrix first_matrix(const struct tensor *tensor, enum orientation orientation)
{
    return (struct matrix){tensor->data, tensor->shape.dims[tensor->shape.rank - 1], orientation};
}

static struct status *multiply_all(struct kernel_call *call, struct factor left,
                                   struct factor right, struct tensor *out)
{
    const struct product whole = {.dtype = out->dtype,
                                  .rows = rows_of(left),
                                  .columns = columns_of(right),
                                  .depth = columns_of(left),
                                  .left = first_matrix(left.tensor, left.orientation),
                                  .right = first_matrix(right.tensor, right.orientation),
                                  .out = first_matrix(out, AS_STORED)};
    struct tiling tiling = {.whole = whole,
                            .down = DIVIDE_UP(whole.rows, TILE_ROWS),
                            .across = DIVIDE_UP(whole.columns, TILE_COLUMNS),
                            .cancellation = call->cancellation};
    struct shape lefts = batch_of(left.tensor), rights = batch_of(right.tensor);
    struct shape batch = batch_of(out);

    if (MAX(MAX(whole.left.stride, whole.right.stride), MAX(whole.depth, whole.columns)) >
        BLAS_MAX_DIM)
        return unimplemented("a matrix has more than %d rows or columns", BLAS_MAX_DIM);
    broadcast_walk(&tiling.batch, &batch, (const struct shape *[]){&lefts, &rights}, 2);
    kernel_split(call, tiling.batch.count * tiling.down * tiling.across,
                 MIN(whole.rows, TILE_ROWS) * MIN(whole.columns, TILE_COLUMNS) * whole.depth,
                 multiply_tiles, &tiling);
    return object_ref(cancellation_reason(call->cancellation));
}

struct status *matmul_into(struct kernel_call *call, struct factor left, struct factor right,
                           struct tensor *out)
{
    if (out->count == 0 || columns_of(left) == 0) {
        elements_zero(out->dtype, out->data, out->count);
        return NULL;
    }
    TRY(cast_temporary(call, left.tensor, out->dtype, &left.tensor));
    TRY(cast_temporary(call, right.tensor, out->dtype, &right.tensor));
    return multiply_all(call, left, right, out);
}

struct orientations matmul_orientations(const struct kernel_setup *setup)
{
    if (strstr(setup->kernel->op, "BatchMatMul"))
        return (struct orientations){kernel_attr_bool(setup, "adj_x") ? ADJOINT : AS_STORED,
                                     kernel_attr_bool(setup, "adj_y") ? ADJOINT : AS_STORED};
    return (struct orientations){kernel_attr_bool(setup, "transpose_a") ? TRANSPOSED : AS_STORED,
                                 kernel_attr_bool(setup, "transpose_b") ? TRANSPOSED : AS_STORED};
}

struct status *matmul_inputs(struct kernel_call *call, struct orientations orientations,
                             struct tensor **product)
{
    struct factor left = {call->inputs[0], orientations.left};
    struct factor right = {call->inputs[1], orientations.right};
    struct shape shape;

    TRY(matmul_shape(left, right, &shape));
    TRY(cast_output_begin(call, 0, matmul_working_dtype(call->output_types[0]), &shape, product));
    return matmul_into(call, left, right, *product);
}

static struct status *prepare_matmul(struct kernel_setup *setup)
{
    *(struct orientations *)setup->state = matmul_orientations(setup);
    return NULL;
}

static struct status *run_broadcasting(struct kernel_call *call)
{
    struct tensor *product;

    TRY(matmul_inputs(call, *(const struct orientations *)call->state, &product));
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

#define MATMUL(op, run) op, run, prepare_matmul, sizeof(struct orientations)

static const struct kernel kernels[] = {
    {MATMUL("MatMul", run_matmul), .types = {{"T", DTYPES_NUMBER}}},
    {MATMUL("BatchMatMul", run_matmul), .types = {{"T", DTYPES_NUMBER}}},
    {MATMUL("BatchMatMulV2", run_broadcasting), .types = {{"T", DTYPES_NUMBER}}},
    {MATMUL("BatchMatMulV3", run_broadcasting),
     .types = {{"Ta", DTYPES_NUMBER}, {"Tb", DTYPES_NUMBER}, {"Tout", DTYPES_NUMBER}}},
};

const struct kernel_family matmul_kernels = KERNEL_FAMILY("Matrix products", kernels);
