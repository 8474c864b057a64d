/* Counting the values in each row, where the input or the result is sparse or ragged. */
#include <inttypes.h>

#include "kernels/array/bins.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"
#include "kernels/sparse_tensors/entries.h"

struct counting {
    bool binary;                  /* a bin only tells whether it has any value */
    bool flattens_weights;        /* only their number has to match */
    int64_t minlength, maxlength; /* of a sparse result; negative for none */
};

/* What is to be counted. */
struct samples {
    struct shape rows; /* a scalar if there is just the one, which has no axis in the result */
    int64_t count;
    int64_t *row, *value;
    const struct tensor *weights; /* NULL for ones */
};

/* The `detail`: how the inputs are laid out. The weights always come last. */
struct layout {
    struct status *(*read)(struct kernel_call *call, struct samples *samples);
};

/* Leaves every value in row 0. */
static struct status *read_values(struct kernel_call *call, size_t index, struct samples *samples)
{
    const struct counting *counting = call->state;
    const struct tensor *values = call->inputs[index];
    const struct tensor *weights = call->inputs[call->input_count - 1];

    *samples = (struct samples){.count = values->count, .weights = weights->count ? weights : NULL};
    if (weights->count &&
        (counting->flattens_weights ? weights->count != values->count
                                    : !shape_equal(&weights->shape, &values->shape)))
        return invalid_argument("Weights and values must have the same shape, not %s and %s",
                                SHAPE_STRING(&weights->shape), SHAPE_STRING(&values->shape));
    TRY(kernel_scratch(call, values->count, sizeof *samples->row, &samples->row));
    elements_zero(DT_INT64, samples->row, values->count);
    return kernel_input_integers(call, index, "the values", &samples->value);
}

static struct status *read_dense(struct kernel_call *call, struct samples *samples)
{
    const struct shape *shape = &call->inputs[0]->shape;

    if (shape->rank != 1 && shape->rank != 2)
        return invalid_argument("the input must be a 1 or 2-dimensional tensor, not of shape %s",
                                SHAPE_STRING(shape));
    TRY(read_values(call, 0, samples));
    if (shape->rank == 2) {
        samples->rows = *SHAPE_OF(shape->dims[0]);
        for (int64_t i = 0; i < samples->count; i++)
            samples->row[i] = i / shape->dims[1];
    }
    return NULL;
}

static struct status *read_sparse(struct kernel_call *call, struct samples *samples)
{
    const struct tensor *indices = call->inputs[0], *values = call->inputs[1];
    struct sparse sparse;

    if (indices->shape.rank == 2 && indices->shape.dims[0] != values->count)
        return invalid_argument("Number of values must match first dimension of indices: %" PRId64
                                " do not suit %s",
                                values->count, SHAPE_STRING(&indices->shape));
    TRY(sparse_input(call, 0, &sparse));
    if (sparse.dense.rank == 0)
        return invalid_argument("the dense shape must have at least one element");
    TRY(entries_check_bounds(&sparse.entries, &sparse.dense, STATUS_INVALID_ARGUMENT));
    TRY(read_values(call, 1, samples));
    if (sparse.dense.rank > 1) {
        samples->rows = *SHAPE_OF(sparse.dense.dims[0]);
        for (int64_t i = 0; i < samples->count; i++)
            samples->row[i] = *coordinates_of(&sparse.entries, i);
    }
    return NULL;
}

static struct status *read_ragged(struct kernel_call *call, struct samples *samples)
{
    const int64_t rows = call->inputs[0]->count - 1;
    int64_t *splits;

    TRY(read_values(call, 1, samples));
    TRY(kernel_input_integers(call, 0, "splits", &splits));
    if (rows < 0)
        return invalid_argument("Splits must be non-empty");
    if (splits[0] != 0)
        return invalid_argument("Splits must start with 0, not %" PRId64, splits[0]);
    if (splits[rows] != samples->count)
        return invalid_argument("Splits must end with the number of values, %" PRId64
                                ", not %" PRId64,
                                samples->count, splits[rows]);
    samples->rows = *SHAPE_OF(rows);
    for (int64_t row = 0; row < rows; row++) {
        if (splits[row + 1] < splits[row] || splits[row + 1] > samples->count)
            return invalid_argument("Splits must not decrease, as they do after splits[%" PRId64
                                    "]",
                                    row + (splits[row + 1] > samples->count));
        for (int64_t i = splits[row]; i < splits[row + 1]; i++)
            samples->row[i] = row;
    }
    return NULL;
}

static struct status *read_ragged_with_rows(struct kernel_call *call, struct samples *samples)
{
    if (call->inputs[0]->count < 2)
        return invalid_argument("Must provide at least 2 elements for the splits argument");
    return read_ragged(call, samples);
}

static struct status *negative_value(int64_t value)
{
    return invalid_argument("Input values must all be non-negative, unlike %" PRId64, value);
}

/* Fills zeroed bins. A sample whose position is negative is left out. */
static void fill_bins(const struct kernel_call *call, struct tensor *bins, const int64_t *positions,
                      const struct samples *samples)
{
    const struct counting *counting = call->state;

    if (!counting->binary) {
        bins_add(bins, positions, samples->count, samples->weights);
        return;
    }
    for (int64_t i = 0; i < samples->count; i++) {
        if (positions[i] >= 0) {
            elements_zero(bins->dtype, tensor_element(bins, positions[i]), 1);
            bins_add(bins, &positions[i], 1, NULL);
        }
    }
}

static struct status *prepare_bincount(struct kernel_setup *setup)
{
    struct counting *counting = setup->state;

    counting->binary = kernel_attr_bool(setup, "binary_output");
    counting->flattens_weights = true;
    return NULL;
}

static struct status *run_bincount(struct kernel_call *call)
{
    const struct layout *layout = call->kernel->detail;
    const size_t size_index = call->input_count - 2;
    struct samples samples;
    struct tensor *bins;
    int64_t size;

    if (call->inputs[size_index]->shape.rank != 0)
        return invalid_argument("size: Shape must be rank 0 but is rank %d",
                                call->inputs[size_index]->shape.rank);
    TRY(kernel_input_integer(call, size_index, "size", &size));
    if (size < 0)
        return invalid_argument("size must be non-negative, not %" PRId64, size);
    TRY(layout->read(call, &samples));

    struct shape shape = samples.rows;
    TRY(shape_append(&shape, size));
    TRY(output_filled(call, 0, &shape, NULL, &bins));
    for (int64_t i = 0; i < samples.count; i++) {
        const int64_t value = samples.value[i];

        if (value < 0)
            return negative_value(value);
        samples.value[i] = value < size ? samples.row[i] * size + value : -1;
    }
    fill_bins(call, bins, samples.value, &samples);
    return NULL;
}

static struct status *prepare_count(struct kernel_setup *setup)
{
    struct counting *counting = setup->state;

    counting->minlength = kernel_attr_int(setup, "minlength");
    counting->maxlength = kernel_attr_int(setup, "maxlength");
    counting->binary = kernel_attr_bool(setup, "binary_output");
    return NULL;
}

/* The place in the result of each sample that is short enough, and the number of columns. */
static struct status *place_samples(struct kernel_call *call, const struct samples *samples,
                                    struct entries *entries, int64_t *columns)
{
    const struct counting *counting = call->state;
    int64_t largest = 0, count = 0;

    TRY(entries_new(call, samples->count, samples->rows.rank + 1, entries));
    for (int64_t i = 0; i < samples->count; i++) {
        const int64_t value = samples->value[i];

        if (value < 0)
            return negative_value(value);
        if (counting->maxlength >= 0 && value >= counting->maxlength)
            continue;
        if (value == INT64_MAX)
            return invalid_argument("no dense shape has room for the value %" PRId64, value);
        coordinates_of(entries, count)[0] = samples->row[i];
        coordinates_of(entries, count++)[samples->rows.rank] = value;
        largest = MAX(largest, value);
    }
    entries->count = count;
    *columns =
        counting->maxlength >= 0 ? counting->maxlength : MAX(largest + 1, counting->minlength);
    return NULL;
}

static struct status *run_count(struct kernel_call *call)
{
    const struct layout *layout = call->kernel->detail;
    struct samples samples;
    struct entries entries;
    struct places places;
    struct tensor *bins;
    int64_t columns = 0;

    TRY(layout->read(call, &samples));
    if (samples.rows.rank > 0 && samples.rows.dims[0] <= 0)
        return invalid_argument("the input must have rows, but has %" PRId64, samples.rows.dims[0]);
    TRY(place_samples(call, &samples, &entries, &columns));
    TRY(entries_group(call, &entries, &places));
    for (int64_t i = 0, entry = 0; i < samples.count; i++)
        samples.value[i] = samples.value[i] < columns ? places.of_entry[entry++] : -1;
    TRY(output_picked_indices(call, 0, &entries, places.first_entry, places.count));
    TRY(output_filled(call, 1, SHAPE_OF(places.count), NULL, &bins));
    fill_bins(call, bins, samples.value, &samples);

    struct shape dense = samples.rows;
    TRY(shape_append(&dense, columns));
    return output_dense_shape(call, 2, &dense);
}

#define BINCOUNT(read)                                                                             \
    run_bincount, prepare_bincount, sizeof(struct counting), &(const struct layout){read},         \
        .types = {{"T", DTYPES_NUMBER}, {"Tidx", DTYPES_INDEX}}
#define COUNT(read)                                                                                \
    run_count, prepare_count, sizeof(struct counting), &(const struct layout){read},               \
        .types = {{"T", DTYPES_INDEX}, {"output_type", DTYPES_REAL}}

static const struct kernel kernels[] = {
    {"SparseBincount", BINCOUNT(read_sparse)},
    {"RaggedBincount", BINCOUNT(read_ragged)},
    {"DenseCountSparseOutput", COUNT(read_dense)},
    {"SparseCountSparseOutput", COUNT(read_sparse)},
    {"RaggedCountSparseOutput", COUNT(read_ragged_with_rows)},
};

const struct kernel_family sparse_count_kernels = KERNEL_FAMILY("Searching and counting", kernels);
