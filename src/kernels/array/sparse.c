/* Sparse tensors made dense, reshaped, put in order and filled. */
#include <inttypes.h>

#include "kernels/array/bins.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"
#include "kernels/sparse_tensors/entries.h"

/* Input 0 is the indices, and input `shape_index` the dense shape. */
static struct status *read_entries(struct kernel_call *call, size_t shape_index,
                                   struct entries *entries, struct shape *dense)
{
    const struct shape *indices = &call->inputs[0]->shape;

    *entries = (struct entries){0};
    TRY(kernel_check_rank(call, 0, 2, "the indices"));
    TRY(kernel_check_rank(call, shape_index, 1, "the dense shape"));
    TRY(kernel_input_shape(call, shape_index, "the dense shape", dense));
    if (indices->dims[1] != dense->rank || (dense->rank == 0 && indices->dims[0] > 1))
        return invalid_argument("indices of shape %s do not suit the dense shape %s",
                                SHAPE_STRING(indices), SHAPE_STRING(dense));
    *entries = (struct entries){indices->dims[0], indices->dims[1]};
    return kernel_input_integers(call, 0, "the indices", &entries->coordinates);
}

static struct status *check_values(const struct tensor *values, const struct entries *entries)
{
    if (!shape_equal(&values->shape, SHAPE_OF(entries->count)))
        return invalid_argument("%" PRId64 " indices cannot have values of shape %s",
                                entries->count, SHAPE_STRING(&values->shape));
    return NULL;
}

static struct status *out_of_bounds(int64_t entry, const struct shape *dense)
{
    return invalid_argument("indices[%" PRId64 "] is out of bounds for shape %s", entry,
                            SHAPE_STRING(dense));
}

static struct status *prepare_sparse_to_dense(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "validate_indices");
    return NULL;
}

/* Here the indices may also be a scalar or a vector, and one value may serve all entries. */
static struct status *run_sparse_to_dense(struct kernel_call *call)
{
    const struct shape *indices = &call->inputs[0]->shape;
    const struct tensor *values = call->inputs[2];
    const bool must_ascend = *(const bool *)call->state;
    struct entries entries = {indices->rank > 0 ? indices->dims[0] : 1,
                              indices->rank > 1 ? indices->dims[1] : 1};
    struct tensor *output;
    struct shape dense;

    TRY(kernel_check_rank(call, 1, 1, "output_shape"));
    TRY(kernel_input_shape(call, 1, "output_shape", &dense));
    if (indices->rank > 2 || entries.rank != dense.rank || (dense.rank == 0 && entries.count > 1))
        return invalid_argument("indices of shape %s do not suit an output of shape %s",
                                SHAPE_STRING(indices), SHAPE_STRING(&dense));
    if (values->shape.rank > 0)
        TRY(check_values(values, &entries));
    TRY(kernel_check_rank(call, 3, 0, "default_value"));
    TRY(kernel_input_integers(call, 0, "the indices", &entries.coordinates));
    TRY(output_filled(call, 0, &dense, call->inputs[3], &output));
    for (int64_t i = 0, previous = -1; i < entries.count; i++) {
        int64_t position = coordinates_flatten(coordinates_of(&entries, i), &dense);

        if (!coordinates_within(coordinates_of(&entries, i), &dense))
            return out_of_bounds(i, &dense);
        if (must_ascend && position <= previous)
            return invalid_argument("indices[%" PRId64 "] is %s", i,
                                    position == previous ? "repeated" : "out of order");
        elements_copy(output->dtype, tensor_element(output, position),
                      tensor_element(values, values->shape.rank ? i : 0), 1);
        previous = position;
    }
    return NULL;
}

/* Replaces a -1 in `after` and checks that it has as many elements as `before`. */
static struct status *complete_shape(const struct shape *before, struct shape *after)
{
    const struct shape given = *after;
    int64_t *unknown = NULL, wanted, count;

    for (int axis = 0; axis < after->rank; axis++) {
        if (after->dims[axis] == -1 && unknown)
            return invalid_argument("only one output dimension may be -1, unlike in %s",
                                    SHAPE_STRING(&given));
        if (after->dims[axis] == -1)
            *(unknown = &after->dims[axis]) = 1;
    }
    TRY(shape_count(before, &wanted));
    TRY(shape_count(after, &count));
    if (unknown ? count == 0 || wanted % count : count != wanted)
        return invalid_argument("Input to reshape is a tensor with %" PRId64
                                " dense values, but the requested shape %s %" PRId64
                                ": %s cannot become %s",
                                wanted, unknown ? "requires a multiple of" : "has", count,
                                SHAPE_STRING(before), SHAPE_STRING(&given));
    if (unknown)
        *unknown = wanted / count;
    return NULL;
}

static struct status *run_sparse_reshape(struct kernel_call *call)
{
    struct shape before, after;
    struct entries entries;
    struct tensor *output;

    TRY(read_entries(call, 1, &entries, &before));
    TRY(kernel_check_rank(call, 2, 1, "new_shape"));
    TRY(kernel_input_shape(call, 2, "new_shape", &after));
    TRY(complete_shape(&before, &after));
    TRY(kernel_output_integers(call, 1, SHAPE_OF(after.rank), after.dims));
    if (shape_equal(&before, &after)) {
        kernel_forward(call, 0, call->inputs[0]);
        return NULL;
    }
    if (entries.count && shape_product(&before, 0, before.rank) == 0)
        return out_of_bounds(0, &before);
    TRY(kernel_output(call, 0, SHAPE_OF(entries.count, after.rank), &output));

    const struct entries reshaped = {entries.count, after.rank, output->data};
    for (int64_t i = 0; i < entries.count; i++)
        coordinates_unflatten(coordinates_flatten(coordinates_of(&entries, i), &before), &after,
                              coordinates_of(&reshaped, i));
    return NULL;
}

/* Outputs 0 and 1: the indices and values of a sparse tensor that is being put together. */
struct assembly {
    struct entries entries;
    struct tensor *values;
};

static struct status *start_assembly(struct kernel_call *call, int64_t count, int64_t rank,
                                     struct assembly *assembly)
{
    struct tensor *indices;

    TRY(output_filled(call, 0, SHAPE_OF(count, rank), NULL, &indices));
    assembly->entries = (struct entries){count, rank, indices->data};
    return kernel_output(call, 1, SHAPE_OF(count), &assembly->values);
}

static void copy_entry(const struct assembly *assembly, int64_t to, const struct entries *entries,
                       const struct tensor *values, int64_t from)
{
    elements_copy(DT_INT64, coordinates_of(&assembly->entries, to), coordinates_of(entries, from),
                  entries->rank);
    elements_copy(values->dtype, tensor_element(assembly->values, to), tensor_element(values, from),
                  1);
}

static struct status *run_sparse_reorder(struct kernel_call *call)
{
    struct sparse sparse;
    int64_t *order;

    TRY(sparse_input(call, 0, &sparse));
    TRY(entries_sort(call, &sparse.entries, &order));
    return output_picked(call, &sparse, order, sparse.entries.count);
}

/* Finds where each row's entries start once an empty row has one too; starts[rows] is the total. */
static struct status *lay_out_rows(const struct entries *entries, const struct shape *dense,
                                   int64_t *starts, uint8_t *is_empty)
{
    const int64_t rows = dense->dims[0];

    elements_zero(DT_INT64, starts, rows + 1);
    for (int64_t i = 0; i < entries->count; i++) {
        int64_t row = *coordinates_of(entries, i);

        if (row < 0 || row >= rows)
            return out_of_bounds(i, dense);
        starts[row + 1]++;
    }
    for (int64_t row = 0; row < rows; row++) {
        is_empty[row] = starts[row + 1] == 0;
        starts[row + 1] += starts[row] + is_empty[row];
    }
    return NULL;
}

static struct status *run_sparse_fill_empty_rows(struct kernel_call *call)
{
    const struct tensor *values = call->inputs[1], *filler = call->inputs[3];
    struct tensor *is_empty, *destinations;
    struct assembly filled;
    struct entries entries;
    struct shape dense;
    int64_t *next;

    TRY(read_entries(call, 2, &entries, &dense));
    TRY(check_values(values, &entries));
    TRY(kernel_check_rank(call, 3, 0, "default_value"));
    if (dense.rank == 0)
        return invalid_argument("a scalar has no rows to fill");

    const int64_t rows = dense.dims[0];
    TRY(kernel_output(call, 2, SHAPE_OF(rows), &is_empty));
    TRY(kernel_output(call, 3, SHAPE_OF(entries.count), &destinations));
    TRY(kernel_scratch(call, rows + 1, sizeof *next, &next));
    TRY(lay_out_rows(&entries, &dense, next, is_empty->data));
    TRY(start_assembly(call, next[rows], entries.rank, &filled));
    for (int64_t i = 0; i < entries.count; i++) {
        int64_t to = next[*coordinates_of(&entries, i)]++;

        copy_entry(&filled, to, &entries, values, i);
        ((int64_t *)destinations->data)[i] = to;
    }
    for (int64_t row = 0; row < rows; row++) {
        if (tensor_integer(is_empty, row)) {
            *coordinates_of(&filled.entries, next[row]) = row;
            elements_copy(filler->dtype, tensor_element(filled.values, next[row]), filler->data, 1);
        }
    }
    return NULL;
}

/* The default value's gradient is the sum over the entries that were filled in. */
static struct status *run_sparse_fill_empty_rows_grad(struct kernel_call *call)
{
    const struct tensor *gradients = call->inputs[1];
    struct tensor *of_values, *of_default;
    int64_t *destinations, *bins;

    TRY(kernel_check_rank(call, 0, 1, "reverse_index_map"));
    TRY(kernel_check_rank(call, 1, 1, "grad_values"));
    TRY(kernel_input_integers(call, 0, "reverse_index_map", &destinations));
    TRY(kernel_output(call, 0, &call->inputs[0]->shape, &of_values));
    TRY(output_filled(call, 1, SHAPE_SCALAR, NULL, &of_default));
    TRY(kernel_scratch(call, gradients->count, sizeof *bins, &bins));
    elements_zero(DT_INT64, bins, gradients->count);
    for (int64_t i = 0; i < of_values->count; i++) {
        if (destinations[i] < 0 || destinations[i] >= gradients->count)
            return invalid_argument("Elements in reverse index must be in [0, %" PRId64
                                    "), unlike %" PRId64,
                                    gradients->count, destinations[i]);
        elements_copy(gradients->dtype, tensor_element(of_values, i),
                      tensor_element(gradients, destinations[i]), 1);
        bins[destinations[i]] = -1;
    }
    bins_add(of_default, bins, gradients->count, gradients);
    return NULL;
}

static const struct kernel kernels[] = {
    {"SparseToDense", run_sparse_to_dense, prepare_sparse_to_dense, sizeof(bool),
     .types = {{"Tindices", DTYPES_INDEX}}},
    {"SparseReshape", run_sparse_reshape},
    {"SparseReorder", run_sparse_reorder},
    {"SparseFillEmptyRows", run_sparse_fill_empty_rows},
    {"RaggedFillEmptyRowsGrad", run_sparse_fill_empty_rows_grad, .types = {{"T", DTYPES_NUMBER}}},
    {"SparseFillEmptyRowsGrad", run_sparse_fill_empty_rows_grad, .types = {{"T", DTYPES_NUMBER}}},
};

const struct kernel_family sparse_tensor_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
