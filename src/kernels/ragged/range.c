/* A ragged tensor with an arithmetic progression in each row. */
#include <inttypes.h>
#include <math.h>

#include "kernels/registry.h"

enum {
    STARTS,
    LIMITS,
    DELTAS
};

/* A scalar serves every row. */
static int64_t position(const struct tensor *input, int64_t row)
{
    return input->shape.rank ? row : 0;
}

static int64_t integer_at(const struct kernel_call *call, size_t input, int64_t row)
{
    return tensor_integer(call->inputs[input], position(call->inputs[input], row));
}

static double real_at(const struct kernel_call *call, size_t input, int64_t row)
{
    return tensor_real(call->inputs[input], position(call->inputs[input], row));
}

/* Rounding after each operation in double gives exactly what float arithmetic does. */
static double rounded(const struct kernel_call *call, double value)
{
    return call->inputs[STARTS]->dtype == DT_FLOAT ? (double)(float)value : value;
}

static uint64_t count_integers(const struct kernel_call *call, int64_t row)
{
    const int64_t start = integer_at(call, STARTS, row), limit = integer_at(call, LIMITS, row);
    const int64_t delta = integer_at(call, DELTAS, row);

    if (delta > 0 && limit > start)
        return ((uint64_t)limit - (uint64_t)start - 1) / (uint64_t)delta + 1;
    if (delta < 0 && limit < start)
        return ((uint64_t)start - (uint64_t)limit - 1) / -(uint64_t)delta + 1;
    return 0;
}

static uint64_t count_reals(const struct kernel_call *call, int64_t row)
{
    const double start = real_at(call, STARTS, row), limit = real_at(call, LIMITS, row);
    const double delta = real_at(call, DELTAS, row);
    const double count = ceil(fabs(rounded(call, rounded(call, limit - start) / delta)));

    if ((delta > 0 && limit < start) || (delta < 0 && limit > start))
        return 0;
    return count < 0x1p63 ? (uint64_t)count : UINT64_MAX;
}

static void write_integers(const struct kernel_call *call, int64_t row, void *to, int64_t count)
{
    const uint64_t delta = (uint64_t)integer_at(call, DELTAS, row);
    uint64_t value = (uint64_t)integer_at(call, STARTS, row);

    for (int64_t i = 0; i < count; i++, value += delta) {
        if (call->output_types[1] == DT_INT32)
            ((uint32_t *)to)[i] = (uint32_t)value;
        else
            ((uint64_t *)to)[i] = value;
    }
}

static void write_reals(const struct kernel_call *call, int64_t row, void *to, int64_t count)
{
    const double delta = real_at(call, DELTAS, row);
    double value = real_at(call, STARTS, row);

    for (int64_t i = 0; i < count; i++) {
        if (call->output_types[1] == DT_FLOAT)
            ((float *)to)[i] = (float)value;
        else
            ((double *)to)[i] = value;
        value = rounded(call, value + delta);
    }
}

static struct status *count_rows(const struct kernel_call *call, int64_t *rows)
{
    const struct tensor *vector = NULL;

    for (size_t i = STARTS; i <= DELTAS; i++) {
        const struct tensor *input = call->inputs[i];

        if (input->shape.rank > 1 || (input->shape.rank && vector && vector->count != input->count))
            return invalid_argument("starts, limits, and deltas must have the same shape, that of "
                                    "a vector, or be scalars");
        vector = input->shape.rank ? input : vector;
    }
    *rows = vector ? vector->count : 1;
    return NULL;
}

static struct status *run(struct kernel_call *call)
{
    const bool is_integral = dtype_in(call->output_types[1], DTYPES_INDEX);
    const int64_t most = call->output_types[0] == DT_INT32 ? INT32_MAX : INT64_MAX;
    int64_t rows = 0, *splits;
    struct tensor *values;

    TRY(count_rows(call, &rows));
    TRY(kernel_scratch(call, rows + 1, sizeof *splits, &splits));
    splits[0] = 0;
    for (int64_t row = 0; row < rows; row++) {
        if (real_at(call, DELTAS, row) == 0)
            return invalid_argument("Requires delta != 0");

        uint64_t count = (is_integral ? count_integers : count_reals)(call, row);
        if (count > (uint64_t)(most - splits[row]))
            return invalid_argument("Requires ((limit - start) / delta) <= %" PRId64 " over all "
                                    "rows: the total range size overflowed Tsplits",
                                    most);
        splits[row + 1] = splits[row] + (int64_t)count;
    }
    TRY(kernel_output_integers(call, 0, SHAPE_OF(rows + 1), splits));
    TRY(kernel_output(call, 1, SHAPE_OF(splits[rows]), &values));
    for (int64_t row = 0; row < rows; row++)
        (is_integral ? write_integers : write_reals)(call, row, tensor_element(values, splits[row]),
                                                     splits[row + 1] - splits[row]);
    return NULL;
}

static const struct kernel kernels[] = {
    {"RaggedRange", run,
     .types = {{"T", DTYPES_INDEX | DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE)},
               {"Tsplits", DTYPES_INDEX}}},
};

const struct kernel_family ragged_range_kernels = KERNEL_FAMILY("Ragged tensors", kernels);
