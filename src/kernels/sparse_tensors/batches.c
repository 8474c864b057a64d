#include "kernels/sparse_tensors/batches.h"

#include <inttypes.h>

struct status *sparse_batch_input(struct kernel_call *call, struct sparse *batch)
{
    TRY(sparse_input(call, 0, batch));
    if (batch->dense.rank < 2)
        return invalid_argument("the rank of a batch should be > 1, but its shape is %s",
                                SHAPE_STRING(&batch->dense));
    TRY(sparse_check_shape(&batch->dense, STATUS_INVALID_ARGUMENT));
    return sparse_check_canonical(batch);
}

/* Makes the indices and values of a row from `count` entries. */
static struct status *cut_row(const struct sparse *batch, int64_t begin, int64_t count,
                              struct tensor **parts)
{
    const int64_t rank = batch->entries.rank - 1;

    TRY(tensor_new(DT_INT64, SHAPE_OF(count, rank), &parts[PART_INDICES]));
    for (int64_t i = 0; i < count; i++)
        elements_copy(DT_INT64, tensor_element(parts[PART_INDICES], i * rank),
                      coordinates_of(&batch->entries, begin + i) + 1, rank);
    return tensor_of(batch->values->dtype, SHAPE_OF(count), tensor_element(batch->values, begin),
                     &parts[PART_VALUES]);
}

struct status *sparse_batch_each_row(struct kernel_call *call, const struct sparse *batch,
                                     sparse_row_fn *visit, void *context)
{
    struct tensor *parts[PART_COUNT] = {0};
    struct status *status = tensor_of(DT_INT64, SHAPE_OF(batch->dense.rank - 1),
                                      batch->dense.dims + 1, &parts[PART_SHAPE]);

    for (int64_t row = 0, end = 0; row < batch->dense.dims[0] && !status; row++) {
        const int64_t begin = end;

        while (end < batch->entries.count && *coordinates_of(&batch->entries, end) == row)
            end++;
        status = object_ref(cancellation_reason(call->cancellation));
        if (!status)
            status = cut_row(batch, begin, end - begin, parts);
        if (!status)
            status = visit(call, context, row, parts);
        tensors_release(parts, PART_SHAPE);
    }
    tensors_release(parts, PART_COUNT);
    return status;
}

static struct status *check_member(struct tensor *const *parts, int64_t number, enum dtype dtype,
                                   int64_t rank)
{
    if (parts[PART_INDICES]->dtype != DT_INT64 || parts[PART_SHAPE]->dtype != DT_INT64)
        return invalid_argument("the indices and shape of SparseTensor[%" PRId64 "] must be int64",
                                number);
    if (parts[PART_VALUES]->dtype != dtype)
        return invalid_argument("Requested SparseTensor of type %s but SparseTensor[%" PRId64
                                "].values.dtype() == %s",
                                dtype_name(dtype), number, dtype_name(parts[PART_VALUES]->dtype));
    TRY(status_prefix(
        sparse_check_parts(parts[PART_INDICES], parts[PART_VALUES], parts[PART_SHAPE]),
        "SparseTensor[%" PRId64 "]: ", number));
    if (parts[PART_SHAPE]->count != rank)
        return invalid_argument(
            "Inconsistent shape across SparseTensors: rank prior to SparseTensor[%" PRId64
            "] was: %" PRId64 " but rank of SparseTensor[%" PRId64 "] is: %" PRId64,
            number, rank, number, parts[PART_SHAPE]->count);
    return NULL;
}

/* Finds the dense shape of the batch and the number of its entries. */
static struct status *measure(const struct shape *outer, struct tensor *const *parts,
                              enum dtype dtype, struct shape *dense, int64_t *total)
{
    const int64_t members = shape_product(outer, 0, outer->rank), rank = parts[PART_SHAPE]->count;

    *dense = *outer;
    *total = 0;
    for (int64_t i = 0; i < members; i++, parts += PART_COUNT) {
        TRY(check_member(parts, i, dtype, rank));
        for (int64_t axis = 0; axis < rank; axis++) {
            const int64_t dim = tensor_integer(parts[PART_SHAPE], axis);

            if (i == 0)
                TRY(shape_append(dense, dim));
            dense->dims[outer->rank + axis] = MAX(dense->dims[outer->rank + axis], dim);
        }
        *total += parts[PART_VALUES]->count;
    }
    return NULL;
}

struct status *sparse_batch_output(struct kernel_call *call, const struct shape *outer,
                                   struct tensor *const *parts)
{
    struct tensor *indices, *values;
    struct shape dense;
    int64_t total;

    TRY(measure(outer, parts, call->output_types[1], &dense, &total));
    TRY(kernel_output(call, 0, SHAPE_OF(total, dense.rank), &indices));
    TRY(kernel_output(call, 1, SHAPE_OF(total), &values));

    const int64_t rank = dense.rank - outer->rank;
    for (int64_t member = 0, at = 0; at < total; member++, parts += PART_COUNT) {
        const int64_t count = parts[PART_VALUES]->count;

        elements_copy(values->dtype, tensor_element(values, at), parts[PART_VALUES]->data, count);
        for (int64_t i = 0; i < count; i++, at++) {
            int64_t *coordinates = tensor_element(indices, at * dense.rank);

            coordinates_unflatten(member, outer, coordinates);
            elements_copy(DT_INT64, coordinates + outer->rank,
                          tensor_element(parts[PART_INDICES], i * rank), rank);
        }
    }
    return output_dense_shape(call, 2, &dense);
}
