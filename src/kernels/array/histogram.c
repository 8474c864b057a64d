/* Counting how many values fall in each bin. */
#include <inttypes.h>
#include <math.h>

#include "kernels/array/bins.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"

/* Turns values into positions among `size` bins for each row, or -1 if they are too great. */
static struct status *place_values(int64_t *values, int64_t count, int64_t columns, int64_t size)
{
    for (int64_t i = 0, first_bin = 0; i < count; first_bin += size) {
        for (int64_t end = i + columns; i < end; i++) {
            if (values[i] < 0)
                return invalid_argument("values must be non-negative, not %" PRId64, values[i]);
            values[i] = values[i] < size ? first_bin + values[i] : -1;
        }
    }
    return NULL;
}

static struct status *skip_repeats(struct kernel_call *call, int64_t *positions, int64_t count,
                                   int64_t bins)
{
    bool *taken;

    TRY(kernel_scratch(call, bins, sizeof *taken, &taken));
    memset(taken, 0, (size_t)bins * sizeof *taken);
    for (int64_t i = 0; i < count; i++) {
        if (positions[i] >= 0 && taken[positions[i]])
            positions[i] = -1;
        else if (positions[i] >= 0)
            taken[positions[i]] = true;
    }
    return NULL;
}

/* With `binary`, a bin only tells whether it has any value. */
static struct status *count_values(struct kernel_call *call, bool by_row, bool binary)
{
    const struct tensor *input = call->inputs[0], *weights = call->inputs[2];
    int64_t size, *positions;
    struct tensor *bins;

    TRY(kernel_input_integer(call, 1, "size", &size));
    if (weights->count && !shape_equal(&weights->shape, &input->shape))
        return invalid_argument("weights must be empty or have shape %s, not %s",
                                SHAPE_STRING(&input->shape), SHAPE_STRING(&weights->shape));
    TRY(output_filled(call, 0, by_row ? SHAPE_OF(input->shape.dims[0], size) : SHAPE_OF(size), NULL,
                      &bins));
    TRY(kernel_input_integers(call, 0, "the input", &positions));
    TRY(place_values(positions, input->count, by_row ? input->shape.dims[1] : input->count, size));
    if (binary)
        TRY(skip_repeats(call, positions, input->count, bins->count));
    bins_add(bins, positions, input->count, weights->count && !binary ? weights : NULL);
    return NULL;
}

static struct status *run_bincount(struct kernel_call *call)
{
    return count_values(call, false, false);
}

static struct status *prepare_dense_bincount(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "binary_output");
    return NULL;
}

static struct status *run_dense_bincount(struct kernel_call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;

    if (shape->rank > 2)
        return invalid_argument("the input must have at most two dimensions, not shape %s",
                                SHAPE_STRING(shape));
    return count_values(call, shape->rank == 2, *(const bool *)call->state);
}

/* Values outside the range count in the bin at its edge. */
static struct status *run_histogram_fixed_width(struct kernel_call *call)
{
    const struct tensor *values = call->inputs[0], *range = call->inputs[1];
    int64_t size, *positions;
    struct tensor *bins;

    if (!shape_equal(&range->shape, SHAPE_OF(2)))
        return invalid_argument("value_range must have shape [2], not %s",
                                SHAPE_STRING(&range->shape));
    TRY(kernel_input_integer(call, 2, "nbins", &size));

    const double low = tensor_real(range, 0), high = tensor_real(range, 1);
    if (!(low < high) || size <= 0)
        return invalid_argument("cannot divide [%g, %g] into %" PRId64 " bins", low, high, size);
    TRY(output_filled(call, 0, SHAPE_OF(size), NULL, &bins));
    TRY(kernel_scratch(call, values->count, sizeof *positions, &positions));

    const double width = high / (double)size - low / (double)size;
    for (int64_t i = 0; i < values->count; i++) {
        double value = tensor_real(values, i), bin = (value - low) / width;

        if (isnan(value))
            return invalid_argument("a histogram's values must not be NaN");
        positions[i] = bin >= (double)size ? size - 1 : bin > 0 ? (int64_t)bin : 0;
    }
    bins_add(bins, positions, values->count, NULL);
    return NULL;
}

static const struct kernel kernels[] = {
    {"Bincount", run_bincount, .types = {{"T", DTYPES_NUMBER}}},
    {"DenseBincount", run_dense_bincount, prepare_dense_bincount, sizeof(bool),
     .types = {{"T", DTYPES_NUMBER}, {"Tidx", DTYPES_INDEX}}},
    {"HistogramFixedWidth", run_histogram_fixed_width,
     .types = {{"T", DTYPES_REAL}, {"dtype", DTYPES_INDEX}}},
};

const struct kernel_family histogram_kernels = KERNEL_FAMILY("Searching and counting", kernels);
