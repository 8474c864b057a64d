/* Sums, maxima and softmax along axes of a sparse tensor. Only its entries take part. */
#include <inttypes.h>
#include <math.h>

#include "kernels/array/window.h"
#include "kernels/math/cast.h"
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/precision.h"
#include "kernels/sparse_tensors/entries.h"

static struct status *prepare_reduce(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "keep_dims");
    return NULL;
}

static struct status *read_axes(struct kernel_call *call, int rank, bool *is_reduced)
{
    int64_t *axes;

    if (call->inputs[3]->shape.rank > 1)
        return kernel_check_rank(call, 3, 1, "reduction_axes");
    TRY(kernel_input_integers(call, 3, "reduction_axes", &axes));
    for (int64_t i = 0; i < call->inputs[3]->count; i++) {
        if (axes[i] < -rank || axes[i] >= rank)
            return invalid_argument("Invalid reduction dimension %" PRId64 " for rank %d", axes[i],
                                    rank);
        is_reduced[axes[i] < 0 ? axes[i] + rank : axes[i]] = true;
    }
    return NULL;
}

/* Moves each entry to the place of the result that it goes into. */
static void project(struct sparse *sparse, const bool *is_reduced, bool keep_dims)
{
    const int rank = sparse->dense.rank;
    int64_t *to = sparse->entries.coordinates;

    for (int64_t i = 0; i < sparse->entries.count; i++)
        for (int axis = 0; axis < rank; axis++)
            if (keep_dims || !is_reduced[axis])
                *to++ = is_reduced[axis] ? 0 : coordinates_of(&sparse->entries, i)[axis];
    sparse->dense.rank = 0;
    for (int axis = 0; axis < rank; axis++)
        if (keep_dims || !is_reduced[axis])
            sparse->dense.dims[sparse->dense.rank++] =
                is_reduced[axis] ? 1 : sparse->dense.dims[axis];
    sparse->entries.rank = sparse->dense.rank;
}

/* Gives one value for each place. */
static struct status *fold(struct kernel_call *call, enum combination how, struct tensor *values,
                           const struct places *places, struct tensor **folded)
{
    const enum dtype dtype = values->dtype;
    struct tensor *totals;
    int64_t *targets;

    if (dtype_in(dtype, DTYPES_SHORT_FLOAT))
        TRY(cast_temporary(call, values, DT_FLOAT, &values));
    TRY(pick_values(call, values, places->first_entry, places->count, &totals));
    TRY(kernel_scratch(call, values->count, sizeof *targets, &targets));
    for (int64_t i = 0; i < values->count; i++)
        targets[i] = places->first_entry[places->of_entry[i]] == i ? -1 : places->of_entry[i];
    combine_rows(call, how, totals, values, &(struct row_pairs){values->count, 1, targets});
    return cast_temporary(call, totals, dtype, folded);
}

struct reduced {
    struct sparse projected;
    struct places places;
    struct tensor *totals; /* of each place */
};

static struct status *reduce(struct kernel_call *call, struct reduced *reduced)
{
    struct sparse *sparse = &reduced->projected;
    bool is_reduced[SHAPE_MAX_RANK] = {0};

    TRY(sparse_input(call, 0, sparse));
    TRY(sparse_check_shape(&sparse->dense, STATUS_INVALID_ARGUMENT));
    TRY(read_axes(call, sparse->dense.rank, is_reduced));
    project(sparse, is_reduced, *(const bool *)call->state);
    TRY(entries_group(call, &sparse->entries, &reduced->places));
    return fold(call, kernel_combination(call), sparse->values, &reduced->places, &reduced->totals);
}

static struct status *run_reduce_to_dense(struct kernel_call *call)
{
    struct reduced reduced;
    const struct sparse *sparse = &reduced.projected;
    struct tensor *output;

    TRY(reduce(call, &reduced));
    TRY(entries_check_bounds(&sparse->entries, &sparse->dense, STATUS_INTERNAL));
    TRY(output_filled(call, 0, &sparse->dense, NULL, &output));
    for (int64_t i = 0; i < reduced.places.count; i++) {
        const int64_t *place = coordinates_of(&sparse->entries, reduced.places.first_entry[i]);

        elements_copy(output->dtype,
                      tensor_element(output, coordinates_flatten(place, &sparse->dense)),
                      tensor_element(reduced.totals, i), 1);
    }
    return NULL;
}

static struct status *run_reduce_to_sparse(struct kernel_call *call)
{
    struct reduced reduced;

    TRY(reduce(call, &reduced));
    TRY(output_picked_indices(call, 0, &reduced.projected.entries, reduced.places.first_entry,
                              reduced.places.count));
    kernel_forward(call, 1, reduced.totals);
    return output_dense_shape(call, 2, &reduced.projected.dense);
}

static void softmax(double *row, int64_t length)
{
    double largest = row[0], sum = 0;

    for (int64_t i = 1; i < length; i++)
        largest = fmax(largest, row[i]);
    for (int64_t i = 0; i < length; i++) {
        row[i] = exp(row[i] - largest);
        sum += row[i];
    }
    for (int64_t i = 0; i < length; i++)
        row[i] /= sum;
}

/* As in TensorFlow, the results are in row-major order even if the entries are not. */
static struct status *run_softmax(struct kernel_call *call)
{
    struct sparse sparse;
    const struct entries *entries = &sparse.entries;
    struct tensor *results;
    int64_t *order;

    TRY(sparse_input(call, 0, &sparse));
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    if (entries->rank < 2)
        return invalid_argument("the input should have rank >= 2, not shape %s",
                                SHAPE_STRING(&sparse.dense));
    TRY(entries_sort(call, entries, &order));
    TRY(cast_output_begin(call, 0, DT_DOUBLE, &sparse.values->shape, &results));

    double *numbers = results->data;
    for (int64_t i = 0, begin = 0; i < entries->count; i++) {
        numbers[i] = tensor_real(sparse.values, order[i]);
        if (i + 1 == entries->count ||
            coordinates_compare(coordinates_of(entries, order[i]),
                                coordinates_of(entries, order[i + 1]), entries->rank - 1)) {
            softmax(numbers + begin, i + 1 - begin);
            begin = i + 1;
        }
    }
    return cast_output_end(call, 0, results);
}

#define REDUCE(run, how, dtypes)                                                                   \
    run, prepare_reduce, sizeof(bool), COMBINATION(how), .types = {{"T", dtypes}}

static const struct kernel kernels[] = {
    {"SparseReduceSum", REDUCE(run_reduce_to_dense, ADD, DTYPES_NUMBER)},
    {"SparseReduceMax", REDUCE(run_reduce_to_dense, MAX, DTYPES_REAL)},
    {"SparseReduceSumSparse", REDUCE(run_reduce_to_sparse, ADD, DTYPES_NUMBER)},
    {"SparseReduceMaxSparse", REDUCE(run_reduce_to_sparse, MAX, DTYPES_REAL)},
    {"SparseSoftmax", run_softmax, .types = {{"T", DTYPES_FLOATING}}},
};

const struct kernel_family sparse_reduction_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
