/* Picking and filling the rows of ragged tensors. */
#include <inttypes.h>

#include "kernels/array/bins.h"
#include "kernels/array/window.h"
#include "kernels/ragged/splits.h"
#include "kernels/registry.h"

static struct status *gather(struct kernel_call *call)
{
    const size_t rank = call->input_count - 2;
    const struct tensor *values = call->inputs[rank], *picks = call->inputs[rank + 1];
    const size_t output_rank = rank + (size_t)picks->shape.rank - 1;
    const size_t joined_rank = MIN(rank, output_rank);
    struct stretch *stretches;
    struct splits *levels;
    int64_t *rows;

    if (call->output_count - 1 != output_rank)
        return invalid_argument("OUTPUT_RAGGED_RANK must be %zu for indices of shape %s",
                                output_rank, SHAPE_STRING(&picks->shape));
    TRY(splits_read_nested(call, call->inputs, rank, SPLITS_COVER_SOME, &levels));
    TRY(kernel_input_indices(call, rank + 1, "indices", levels->rows, &rows));
    TRY(kernel_scratch(call, picks->count, sizeof *stretches, &stretches));
    for (int64_t i = 0; i < picks->count; i++)
        stretches[i] = (struct stretch){levels, values, rows[i], rows[i] + 1};
    if (picks->shape.rank == 0)
        stretch_descend(stretches);
    TRY(output_uniform_splits(call, &picks->shape));
    return stretches_join(stretches, picks->count, joined_rank, call->inputs[0]->dtype, values,
                          call->outputs + output_rank - joined_rank);
}

static void place_value(struct kernel_call *call, int64_t place, int64_t row, const void *value)
{
    ((int64_t *)call->outputs[0]->data)[place] = row;
    elements_copy(call->outputs[1]->dtype, tensor_element(call->outputs[1], place), value, 1);
}

static struct status *fill_empty_rows(struct kernel_call *call)
{
    const struct tensor *values = call->inputs[1];
    struct tensor *is_empty, *places, *output;
    int64_t rows, *row_of, *next;

    TRY(kernel_input_integer(call, 2, "nrows", &rows));
    TRY(kernel_check_rank(call, 0, 1, "value_rowids"));
    TRY(kernel_check_rank(call, 3, 0, "default_value"));
    if (!shape_equal(&values->shape, &call->inputs[0]->shape))
        return invalid_argument("values must be a vector as long as value_rowids, not of shape %s",
                                SHAPE_STRING(&values->shape));
    TRY(kernel_input_indices(call, 0, "value_rowids", rows, &row_of));
    TRY(kernel_output(call, 2, SHAPE_OF(rows), &is_empty));
    TRY(kernel_output(call, 3, &values->shape, &places));
    TRY(kernel_scratch(call, rows + 1, sizeof *next, &next));
    elements_zero(DT_INT64, next, rows + 1);
    for (int64_t i = 0; i < values->count; i++)
        next[row_of[i] + 1]++;
    for (int64_t row = 0; row < rows; row++) {
        ((bool *)is_empty->data)[row] = next[row + 1] == 0;
        next[row + 1] = next[row] + MAX(next[row + 1], 1);
    }
    TRY(kernel_output(call, 0, SHAPE_OF(next[rows]), &output));
    TRY(kernel_output(call, 1, SHAPE_OF(next[rows]), &output));
    for (int64_t i = 0; i < values->count; i++) {
        ((int64_t *)places->data)[i] = next[row_of[i]];
        place_value(call, next[row_of[i]]++, row_of[i], tensor_element(values, i));
    }
    for (int64_t row = 0; row < rows; row++)
        if (tensor_integer(is_empty, row))
            place_value(call, next[row], row, call->inputs[3]->data);
    return NULL;
}

static const struct kernel kernels[] = {
    {"RaggedGather", gather, .types = {{"Tindices", DTYPES_INDEX}, {"Tsplits", DTYPES_INDEX}}},
    {"RaggedFillEmptyRows", fill_empty_rows},
};

const struct kernel_family ragged_row_kernels = KERNEL_FAMILY("Ragged tensors", kernels);
