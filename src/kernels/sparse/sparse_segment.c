/* Summing chosen rows of a table by segment, as an embedding look-up does, and the gradients.
 * The inputs of all are a tensor, indices, segment ids and perhaps a number of rows. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/precision.h"
#include "kernels/sparse/segments.h"

static enum segment_divisor divisor_of(const struct kernel_call *call)
{
    return *(const enum segment_divisor *)call->kernel->detail;
}

static struct status *check_shapes(const struct kernel_call *call)
{
    if (call->inputs[0]->shape.rank < 1)
        return invalid_argument("the first input must have at least one dimension");
    TRY(kernel_check_rank(call, 1, 1, "indices"));
    TRY(kernel_check_rank(call, 2, 1, "segment_ids"));
    if (call->inputs[1]->count != call->inputs[2]->count)
        return invalid_argument("there are %" PRId64 " indices but %" PRId64 " segment ids",
                                call->inputs[1]->count, call->inputs[2]->count);
    return NULL;
}

/* Widens only the rows that are read, and not the whole table. */
static struct status *widen_sources(struct kernel_call *call, const struct tensor **table,
                                    struct row_pairs *pairs)
{
    struct tensor *picked;

    TRY(kernel_temporary(call, (*table)->dtype, SHAPE_OF(pairs->count, pairs->width), &picked));
    combine_rows(call, COMBINE_ASSIGN, picked, *table,
                 &(struct row_pairs){pairs->count, pairs->width, .sources = pairs->sources});
    pairs->sources = NULL;
    *table = picked;
    return widen_short_floats(call, table);
}

static struct status *run_reduce(struct kernel_call *call)
{
    const struct tensor *table = call->inputs[0];
    int64_t count = call->inputs[1]->count, used, segments, *indices, *ids;
    struct tensor *output, *sums;

    TRY(check_shapes(call));
    TRY(kernel_input_indices(call, 1, "indices", table->shape.dims[0], &indices));
    TRY(kernel_input_integers(call, 2, "segment_ids", &ids));
    TRY(segments_check_sorted(ids, count, &used));
    segments = used;
    if (call->input_count > 3)
        TRY(segments_input_count(call, 3, "num_segments", &segments));
    if (used > segments)
        return invalid_argument("segment id %" PRId64 " is not below num_segments, %" PRId64,
                                used - 1, segments);
    TRY(segments_output(call, segments, table, 1, &output));
    TRY(start_sums(call, output, &sums));

    struct row_pairs pairs = {count, row_width(table), ids, indices};
    if (sums->dtype != table->dtype)
        TRY(widen_sources(call, &table, &pairs));
    combine_rows(call, COMBINE_ADD, sums, table, &pairs);
    TRY(segments_divide(call, divisor_of(call), sums, ids, count));
    store_sums(output, sums);
    return NULL;
}

/* Adds the gradient of each segment, divided as its sum was, to the `targets` of its members. */
static struct status *spread_gradient(struct kernel_call *call, const int64_t *targets,
                                      int64_t rows)
{
    const struct tensor *gradient = call->inputs[0];
    int64_t count = call->inputs[2]->count, *ids;
    struct tensor *output, *sums, *divided;

    TRY(kernel_input_indices(call, 2, "segment_ids", gradient->shape.dims[0], &ids));
    TRY(segments_output(call, rows, gradient, 1, &output));
    TRY(start_sums(call, output, &sums));
    TRY(widen_short_floats(call, &gradient));
    if (divisor_of(call) != DIVIDE_BY_ONE) {
        TRY(tensor_copy(gradient, &divided));
        TRY(kernel_keep(call, divided));
        TRY(segments_divide(call, divisor_of(call), divided, ids, count));
        gradient = divided;
    }
    combine_rows(call, COMBINE_ADD, sums, gradient,
                 &(struct row_pairs){count, row_width(gradient), targets, ids});
    store_sums(output, sums);
    return NULL;
}

static struct status *read_table_rows(struct kernel_call *call, int64_t *rows, int64_t **indices)
{
    TRY(check_shapes(call));
    TRY(segments_input_count(call, 3, "output_dim0", rows));
    return kernel_input_indices(call, 1, "indices", *rows, indices);
}

static struct status *run_dense_gradient(struct kernel_call *call)
{
    int64_t rows, *indices;

    TRY(read_table_rows(call, &rows, &indices));
    return spread_gradient(call, indices, rows);
}

static int compare_indices(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;

    return (x > y) - (x < y);
}

/* Gives only the rows that have a gradient, and their indices in rising order. */
static struct status *run_sparse_gradient(struct kernel_call *call)
{
    int64_t count = call->inputs[1]->count, rows, *indices, *unique, unique_count = 0;

    TRY(read_table_rows(call, &rows, &indices));
    TRY(kernel_scratch(call, count, sizeof *unique, &unique));
    elements_copy(DT_INT64, unique, indices, count);
    qsort(unique, (size_t)count, sizeof *unique, compare_indices);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || unique[i] != unique[unique_count - 1])
            unique[unique_count++] = unique[i];
    for (int64_t i = 0; i < count; i++) {
        const int64_t *place =
            bsearch(&indices[i], unique, (size_t)unique_count, sizeof *unique, compare_indices);

        indices[i] = place - unique;
    }
    TRY(kernel_output_integers(call, 1, SHAPE_OF(unique_count), unique));
    return spread_gradient(call, indices, unique_count);
}

/* clang-format off */
#define KERNEL(op, run, divisor, dtypes) \
    {"SparseSegment" op, run, .detail = &(const enum segment_divisor){divisor}, \
     .types = {{"T", dtypes}, {"Tidx", DTYPES_INDEX}}}
/* clang-format on */
#define ALL_KINDS(name, divisor, dtypes)                                                           \
    KERNEL(name, run_reduce, divisor, dtypes),                                                     \
        KERNEL(name "WithNumSegments", run_reduce, divisor, dtypes),                               \
        KERNEL(name "Grad", run_dense_gradient, divisor, DTYPES_FLOATING),                         \
        KERNEL(name "GradV2", run_sparse_gradient, divisor, DTYPES_FLOATING)

static const struct kernel kernels[] = {
    ALL_KINDS("Sum", DIVIDE_BY_ONE, DTYPES_REAL),
    ALL_KINDS("Mean", DIVIDE_BY_COUNT, DTYPES_FLOATING),
    ALL_KINDS("SqrtN", DIVIDE_BY_ROOT, DTYPES_FLOATING),
};

const struct kernel_family sparse_segment_kernels =
    KERNEL_FAMILY("Segments and sparse products", kernels);
