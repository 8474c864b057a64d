/* Dealing rows out to several tensors and merging them again, as sharded embeddings do. */
#include <inttypes.h>

#include "kernels/array/rows.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"

/* The shape of the part of `data` that goes with one element of `indices`, after a leading 0. */
static struct status *row_shape(const struct tensor *data, const struct tensor *indices,
                                struct shape *shape)
{
    struct shape leading = data->shape;

    *shape = (struct shape){.rank = 1};
    leading.rank = MIN(leading.rank, indices->shape.rank);
    if (!shape_equal(&leading, &indices->shape))
        return invalid_argument("data has shape %s, which does not start with its indices' %s",
                                SHAPE_STRING(&data->shape), SHAPE_STRING(&indices->shape));
    return shape_append_range(shape, &data->shape, leading.rank, data->shape.rank);
}

static struct status *run_dynamic_partition(struct kernel_call *call)
{
    const struct tensor *data = call->inputs[0];
    const int64_t rows = call->inputs[1]->count, parts = (int64_t)call->output_count;
    int64_t *partitions, *filled;
    struct tensor *output;
    struct shape shape;

    TRY(row_shape(data, call->inputs[1], &shape));
    TRY(kernel_input_indices(call, 1, "partitions", parts, &partitions));
    TRY(kernel_scratch(call, parts, sizeof *filled, &filled));
    elements_zero(DT_INT64, filled, parts);
    for (int64_t i = 0; i < rows; i++)
        filled[partitions[i]]++;
    for (size_t i = 0; i < call->output_count; i++) {
        shape.dims[0] = filled[i];
        filled[i] = 0;
        TRY(kernel_output(call, i, &shape, &output));
    }

    const struct row_format format = row_format(data->dtype, shape_product(&shape, 1, shape.rank));
    for (int64_t i = 0; i < rows; i++)
        row_copy(format, call->outputs[partitions[i]], filled[partitions[i]]++, data, i);
    return NULL;
}

static struct status *stitched_shape(struct tensor *const *indices, struct tensor *const *data,
                                     size_t count, struct shape *shape)
{
    int64_t rows = 0;

    TRY(row_shape(data[0], indices[0], shape));
    for (size_t i = 0; i < count; i++) {
        const int32_t *targets = indices[i]->data;
        struct shape other;

        TRY(row_shape(data[i], indices[i], &other));
        if (!shape_equal(shape, &other))
            return invalid_argument("the rows of data[%zu], of shape %s, differ from those of "
                                    "data[0], of shape %s",
                                    i, SHAPE_STRING(&data[i]->shape),
                                    SHAPE_STRING(&data[0]->shape));
        for (int64_t j = 0; j < indices[i]->count; j++)
            rows = MAX(rows, (int64_t)targets[j] + 1);
    }
    shape->dims[0] = rows;
    return NULL;
}

/* The last row given for an index wins, and one that nobody gives is zero. */
static struct status *run_dynamic_stitch(struct kernel_call *call)
{
    const size_t count = call->input_count / 2;
    struct tensor *const *indices = call->inputs, *const *data = call->inputs + count;
    struct tensor *merged;
    struct shape shape;

    if (count == 0)
        return invalid_argument("there is nothing to stitch");
    TRY(stitched_shape(indices, data, count, &shape));
    TRY(output_filled(call, 0, &shape, NULL, &merged));

    const struct row_format format =
        row_format(merged->dtype, shape_product(&shape, 1, shape.rank));
    for (size_t i = 0; i < count; i++) {
        const int32_t *targets = indices[i]->data;

        for (int64_t j = 0; j < indices[i]->count; j++) {
            int64_t row = targets[j];

            if (row < 0 || row >= shape.dims[0])
                return invalid_argument("indices[%zu] holds %" PRId64 ", which is out of range", i,
                                        row);
            row_copy(format, merged, row, data[i], j);
        }
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"DynamicPartition", run_dynamic_partition},
    {"DynamicStitch", run_dynamic_stitch},
    {"ParallelDynamicStitch", run_dynamic_stitch},
};

const struct kernel_family partition_kernels = KERNEL_FAMILY("Slicing and joining", kernels);
