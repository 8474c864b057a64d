#include "kernels/sparse/segments.h"

#include <inttypes.h>
#include <math.h>

#include "tensor/numeric.h"

struct status *segments_check_sorted(const int64_t *ids, int64_t count, int64_t *segments)
{
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] == INT64_MAX)
            return invalid_argument("Segment id %" PRId64 " out of range", ids[i]);
        if (i && ids[i] < ids[i - 1])
            return invalid_argument("segment ids are not increasing: %" PRId64 " follows %" PRId64,
                                    ids[i], ids[i - 1]);
    }
    *segments = count ? ids[count - 1] + 1 : 0;
    return NULL;
}

struct status *segments_input_count(const struct kernel_call *call, size_t index, const char *what,
                                    int64_t *count)
{
    int64_t value;

    TRY(kernel_input_integer(call, index, what, &value));
    if (value < 0)
        return invalid_argument("%s is %" PRId64 ", but must not be negative", what, value);
    *count = value;
    return NULL;
}

struct status *segments_output(struct kernel_call *call, int64_t rows, const struct tensor *data,
                               int first, struct tensor **output)
{
    struct shape shape = {.rank = 1, .dims = {rows}};

    if (data->shape.rank < first)
        return invalid_argument("the data must have at least %d dimensions, but is %s", first,
                                SHAPE_STRING(&data->shape));
    TRY(shape_append_range(&shape, &data->shape, first, data->shape.rank));
    return kernel_output(call, 0, &shape, output);
}

/* Narrow integers are divided as 64-bit ones, since a count may not fit them. */
#define DEFINE_DIVIDE(dtype, tag, divisor_type)                                                    \
    static void divide_##tag(void *elements, int64_t count, double divisor)                        \
    {                                                                                              \
        tag##_stored *x = elements;                                                                \
                                                                                                   \
        for (int64_t i = 0; i < count; i++)                                                        \
            x[i] = tag##_store(tag##_load(x[i]) / (divisor_type)divisor);                          \
    }
EACH_INTEGER(DEFINE_DIVIDE, int64_t)
EACH_COMPLEX(DEFINE_DIVIDE, double)
DEFINE_DIVIDE(DT_HALF, f16, float)
DEFINE_DIVIDE(DT_BFLOAT16, bf16, float)
DEFINE_DIVIDE(DT_FLOAT, f32, float)
DEFINE_DIVIDE(DT_DOUBLE, f64, double)
static void (*const divide[DT_COUNT])(void *, int64_t, double) = {EACH_NUMBER(BY_DTYPE, divide)};

struct status *segments_divide(struct kernel_call *call, enum segment_divisor divisor,
                               struct tensor *sums, const int64_t *ids, int64_t count)
{
    int64_t rows = sums->shape.dims[0], width = row_width(sums), *sizes;

    if (divisor == DIVIDE_BY_ONE || !sums->count)
        return NULL;
    TRY(kernel_scratch(call, rows, sizeof *sizes, &sizes));
    memset(sizes, 0, (size_t)rows * sizeof *sizes);
    for (int64_t i = 0; i < count; i++)
        sizes[ids[i]]++;
    for (int64_t row = 0; row < rows; row++) {
        double size = (double)sizes[row];

        if (size > 1)
            divide[sums->dtype](tensor_element(sums, row * width), width,
                                divisor == DIVIDE_BY_ROOT ? sqrt(size) : size);
    }
    return NULL;
}
