/* Element-wise arithmetic of a sparse tensor with another, or with a dense one. */
#include <inttypes.h>
#include <math.h>

#include "kernels/math/elementwise.h"
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse_tensors/entries.h"
#include "tensor/numeric.h"

/* The places that either of two ordered lists has, and which entry each has there, or -1. */
struct merger {
    struct entries entries;
    int64_t *from_a, *from_b;
};

static struct status *merge(struct kernel_call *call, const struct entries *a,
                            const struct entries *b, struct merger *merger)
{
    const int64_t most = a->count + b->count;
    int64_t count = 0;

    TRY(entries_new(call, most, a->rank, &merger->entries));
    TRY(kernel_scratch(call, most, sizeof *merger->from_a, &merger->from_a));
    TRY(kernel_scratch(call, most, sizeof *merger->from_b, &merger->from_b));
    for (int64_t i = 0, j = 0; i < a->count || j < b->count; count++) {
        const int64_t *at_a = coordinates_of(a, i), *at_b = coordinates_of(b, j);
        int order = (i == a->count) - (j == b->count);

        if (order == 0)
            order = coordinates_compare(at_a, at_b, a->rank);
        elements_copy(DT_INT64, coordinates_of(&merger->entries, count), order <= 0 ? at_a : at_b,
                      a->rank);
        merger->from_a[count] = order <= 0 ? i++ : -1;
        merger->from_b[count] = order >= 0 ? j++ : -1;
    }
    merger->entries.count = count;
    return NULL;
}

static struct status *check_operands(const struct shape *a, const struct shape *b)
{
    if (a->rank == 0)
        return invalid_argument("the operands must have at least one dimension");
    if (!shape_equal(a, b))
        return invalid_argument("%s: %s and %s",
                                a->rank == b->rank ? "Operands' shapes do not match"
                                                   : "Operands do not have the same ranks",
                                SHAPE_STRING(a), SHAPE_STRING(b));
    return NULL;
}

/* Gives both operands' values at every merged place, with zeros where they have none. */
static struct status *align(struct kernel_call *call, const struct sparse *a,
                            const struct sparse *b, struct merger *merger, struct tensor *values[2])
{
    TRY(check_operands(&a->dense, &b->dense));
    TRY(merge(call, &a->entries, &b->entries, merger));
    TRY(pick_values(call, a->values, merger->from_a, merger->entries.count, &values[0]));
    return pick_values(call, b->values, merger->from_b, merger->entries.count, &values[1]);
}

static double magnitude(const struct tensor *numbers, int64_t index)
{
    if (numbers->dtype == DT_COMPLEX64)
        return cabsf(((const c64_stored *)numbers->data)[index]);
    if (numbers->dtype == DT_COMPLEX128)
        return cabs(((const c128_stored *)numbers->data)[index]);
    return fabs(tensor_real(numbers, index));
}

/* The threshold drops only sums of two entries. */
static struct status *run_add(struct kernel_call *call)
{
    struct tensor *values[2];
    int64_t *picks, count = 0;
    struct merger merger;
    struct sparse a, b;

    TRY(sparse_input(call, 0, &a));
    TRY(sparse_input(call, 3, &b));
    TRY(kernel_check_rank(call, 6, 0, "the threshold"));
    TRY(align(call, &a, &b, &merger, values));
    TRY(kernel_scratch(call, merger.entries.count, sizeof *picks, &picks));
    combine_all(call, COMBINE_ADD, values[0], values[1]);

    const double threshold = tensor_real(call->inputs[6], 0);
    for (int64_t i = 0; i < merger.entries.count; i++)
        if (merger.from_a[i] < 0 || merger.from_b[i] < 0 || magnitude(values[0], i) >= threshold)
            picks[count++] = i;
    TRY(output_picked(call, &(struct sparse){merger.entries, values[0]}, picks, count));
    return output_dense_shape(call, 2, &a.dense);
}

static struct status *output_operand_gradient(struct kernel_call *call, size_t index,
                                              const struct entries *sum)
{
    struct entries operand;
    struct merger merger;
    int64_t *picks;

    TRY(entries_input(call, 1 + index, &operand));
    if (operand.rank != sum->rank)
        return invalid_argument("an operand has rank %" PRId64 ", but the sum has rank %" PRId64,
                                operand.rank, sum->rank);
    TRY(merge(call, &operand, sum, &merger));
    TRY(kernel_scratch(call, operand.count, sizeof *picks, &picks));
    for (int64_t i = 0; i < merger.entries.count; i++)
        if (merger.from_a[i] >= 0)
            picks[merger.from_a[i]] = merger.from_b[i];
    return output_picked_values(call, index, call->inputs[0], picks, operand.count);
}

static struct status *run_add_grad(struct kernel_call *call)
{
    struct entries sum;

    TRY(entries_input(call, 3, &sum));
    if (!shape_equal(&call->inputs[0]->shape, SHAPE_OF(sum.count)))
        return invalid_argument("a sum of %" PRId64 " entries cannot have gradients of shape %s",
                                sum.count, SHAPE_STRING(&call->inputs[0]->shape));
    TRY(output_operand_gradient(call, 0, &sum));
    return output_operand_gradient(call, 1, &sum);
}

/* The detail names the dense op. */
static struct status *prepare_extreme(struct kernel_setup *setup)
{
    return loop_named(setup->kernel->detail, setup->output_types[1], setup->state);
}

static struct status *run_extreme(struct kernel_call *call)
{
    struct tensor *values[2], *output;
    struct merger merger;
    struct sparse a, b;

    TRY(sparse_input(call, 0, &a));
    TRY(sparse_input(call, 3, &b));
    TRY(entries_check_bounds(&a.entries, &a.dense, STATUS_INVALID_ARGUMENT));
    TRY(entries_check_bounds(&b.entries, &b.dense, STATUS_INVALID_ARGUMENT));
    TRY(align(call, &a, &b, &merger, values));
    TRY(kernel_output_integers(call, 0, SHAPE_OF(merger.entries.count, merger.entries.rank),
                               merger.entries.coordinates));
    TRY(kernel_output(call, 1, &values[0]->shape, &output));
    return elementwise_into(call, call->state, output, values, 2);
}

/* For each entry, the element of a tensor of `shape` that broadcasts to its place. */
static struct status *find_elements(struct kernel_call *call, const struct sparse *sparse,
                                    const struct shape *shape, int64_t **positions)
{
    const int leading = sparse->dense.rank - shape->rank;

    TRY(entries_check_bounds(&sparse->entries, &sparse->dense, STATUS_INVALID_ARGUMENT));
    TRY(kernel_scratch(call, sparse->entries.count, sizeof **positions, positions));
    for (int64_t i = 0; i < sparse->entries.count; i++) {
        const int64_t *coordinates = coordinates_of(&sparse->entries, i) + leading;
        int64_t position = 0;

        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] != 1)
                position = position * shape->dims[axis] + coordinates[axis];
        (*positions)[i] = position;
    }
    return NULL;
}

/* TensorFlow words this mistake differently for SparseTensorDenseAdd. */
static struct status *check_lengths(const struct kernel_call *call)
{
    const struct shape *indices = &call->inputs[0]->shape;

    for (int axis = 0; axis < 2 && indices->rank == 2; axis++)
        if (indices->dims[axis] != call->inputs[1 + axis]->count)
            return invalid_argument("Dimensions %" PRId64 " and %" PRId64
                                    " are not compatible: the indices must suit the %s",
                                    indices->dims[axis], call->inputs[1 + axis]->count,
                                    axis ? "dense shape" : "values");
    return NULL;
}

static struct status *run_add_to_dense(struct kernel_call *call)
{
    const struct tensor *dense = call->inputs[3];
    struct sparse sparse;
    struct tensor *sum;
    int64_t *positions;

    TRY(check_lengths(call));
    TRY(sparse_input(call, 0, &sparse));
    TRY(check_operands(&sparse.dense, &dense->shape));
    TRY(find_elements(call, &sparse, &dense->shape, &positions));
    TRY(kernel_output(call, 0, &dense->shape, &sum));
    elements_copy(sum->dtype, sum->data, dense->data, sum->count);
    combine_rows(call, COMBINE_ADD, sum, sparse.values,
                 &(struct row_pairs){sparse.entries.count, 1, .targets = positions});
    return NULL;
}

static bool broadcasts_to(const struct shape *from, const struct shape *to)
{
    if (from->rank > to->rank)
        return false;
    for (int axis = 0; axis < from->rank; axis++) {
        const int64_t wanted = to->dims[to->rank - from->rank + axis];

        if (from->dims[axis] != wanted && (from->dims[axis] != 1 || wanted == 0))
            return false;
    }
    return true;
}

static struct status *run_with_dense(struct kernel_call *call)
{
    const struct tensor *dense = call->inputs[3];
    const enum combination how = kernel_combination(call);
    struct tensor *operands, *output;
    struct sparse sparse;
    int64_t *positions;

    TRY(sparse_input(call, 0, &sparse));
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    if (sparse.dense.rank == 0 || !broadcasts_to(&dense->shape, &sparse.dense))
        return invalid_argument(
            "this op broadcasts dense to sparse only; got incompatible shapes %s and %s",
            SHAPE_STRING(&dense->shape), SHAPE_STRING(&sparse.dense));
    TRY(find_elements(call, &sparse, &dense->shape, &positions));
    TRY(pick_values(call, dense, positions, sparse.entries.count, &operands));
    for (int64_t i = 0; how == COMBINE_DIVIDE && i < operands->count; i++)
        if (tensor_real(operands, i) == 0)
            return invalid_argument("cannot divide by zero, at indices[%" PRId64 "]", i);
    TRY(kernel_output(call, 0, &operands->shape, &output));
    elements_copy(output->dtype, output->data, sparse.values->data, output->count);
    combine_all(call, how, output, operands);
    return NULL;
}

#define EXTREME(op)                                                                                \
    run_extreme, prepare_extreme, sizeof(struct loop), op, .types = {{"T", DTYPES_REAL}}
#define WITH_DENSE(how) run_with_dense, .detail = COMBINATION(how), .types = {{"T", DTYPES_REAL}}

static const struct kernel kernels[] = {
    {"SparseAdd", run_add, .types = {{"T", DTYPES_NUMBER}, {"Treal", DTYPES_REAL}}},
    {"SparseAddGrad", run_add_grad, .types = {{"T", DTYPES_NUMBER}}},
    {"SparseSparseMaximum", EXTREME("Maximum")},
    {"SparseSparseMinimum", EXTREME("Minimum")},
    {"SparseTensorDenseAdd", run_add_to_dense,
     .types = {{"T", DTYPES_NUMBER}, {"Tindices", DTYPES_INDEX}}},
    {"SparseDenseCwiseAdd", WITH_DENSE(ADD)},
    {"SparseDenseCwiseMul", WITH_DENSE(MULTIPLY)},
    {"SparseDenseCwiseDiv", WITH_DENSE(DIVIDE)},
};

const struct kernel_family sparse_arithmetic_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
