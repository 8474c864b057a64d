/* The ops on tensor arrays. Their `flow` inputs and outputs only order them. */
#include <inttypes.h>

#include "kernels/containers/pieces.h"
#include "kernels/containers/tensor_array.h"
#include "kernels/registry.h"

struct array_op {
    struct status *(*run_locked)(struct kernel_call *call, struct tensor_array *array);
};

static struct status *prepare_array(struct kernel_setup *setup)
{
    struct array_settings *settings = setup->state;

    settings->dtype = kernel_attr_type(setup, "dtype");
    settings->grows = kernel_attr_bool(setup, "dynamic_size");
    settings->clears_after_read = kernel_attr_bool(setup, "clear_after_read");
    settings->has_identical_shapes = kernel_attr_bool(setup, "identical_element_shapes");
    return kernel_attr_shape(setup, "element_shape", &settings->element_shape);
}

static struct status *output_array(struct kernel_call *call, struct tensor_array *array)
{
    TRY(kernel_anonymous_handle(call, &tensor_array_type, &array->resource, &call->outputs[0]));
    return tensor_zeros(DT_FLOAT, SHAPE_SCALAR, &call->outputs[1]);
}

static struct status *make_array(struct kernel_call *call)
{
    struct tensor_array *array;

    TRY(kernel_check_rank(call, 0, 0, "size"));
    TRY(tensor_array_new(call, call->state, tensor_integer(call->inputs[0], 0), &array));
    return output_array(call, array);
}

static struct status *prepare_gradient(struct kernel_setup *setup)
{
    *(struct span *)setup->state = kernel_attr_string(setup, "source");
    return NULL;
}

static struct status *find_gradient(struct kernel_call *call, struct tensor_array *array)
{
    struct shape prefix = {0};
    struct tensor_array *gradient;
    int64_t count;

    if (call->input_count > 2) {
        TRY(kernel_input_shape(call, 2, "shape_to_prepend", &prefix));
        TRY(shape_count(&prefix, &count));
    }
    TRY(tensor_array_gradient(call, array, *(const struct span *)call->state, &prefix, &gradient));
    return output_array(call, gradient);
}

static struct status *check_dtype(const struct tensor_array *array, enum dtype dtype)
{
    if (dtype != array->settings.dtype)
        return invalid_argument("the TensorArray dtype is %s, not %s",
                                dtype_name(array->settings.dtype), dtype_name(dtype));
    return NULL;
}

static struct status *write_one(struct kernel_call *call, struct tensor_array *array)
{
    TRY(kernel_check_rank(call, 1, 0, "index"));
    TRY(check_dtype(array, call->inputs[2]->dtype));
    kernel_forward(call, 0, call->inputs[3]);
    return tensor_array_write(call, array, tensor_integer(call->inputs[1], 0), call->inputs[2]);
}

static struct status *read_one(struct kernel_call *call, struct tensor_array *array)
{
    TRY(kernel_check_rank(call, 1, 0, "index"));
    TRY(check_dtype(array, call->output_types[0]));
    return tensor_array_read(array, tensor_integer(call->inputs[1], 0), &call->outputs[0]);
}

static struct status *scatter(struct kernel_call *call, struct tensor_array *array)
{
    const struct tensor *indices = call->inputs[1];
    struct pieces *rows;

    TRY(kernel_check_rank(call, 1, 1, "indices"));
    TRY(check_dtype(array, call->inputs[2]->dtype));
    TRY(cut_into_rows(call, 2, &rows));
    if (rows->count != indices->count)
        return invalid_argument("there are %" PRId64 " indices for %" PRId64 " rows",
                                indices->count, rows->count);
    for (int64_t i = 0; i < rows->count; i++)
        TRY(tensor_array_write(call, array, tensor_integer(indices, i), rows->items[i]));
    kernel_forward(call, 0, call->inputs[3]);
    return NULL;
}

static struct status *split(struct kernel_call *call, struct tensor_array *array)
{
    struct pieces *runs;

    TRY(check_dtype(array, call->inputs[1]->dtype));
    TRY(cut_by_lengths(call, 1, 2, &runs));
    if (runs->count < array->size || (runs->count > array->size && !array->settings.grows))
        return invalid_argument("there are %" PRId64 " lengths for a TensorArray of size %" PRId64,
                                runs->count, array->size);
    if (!array->settings.is_gradient)
        array->split_size = runs->count;
    for (int64_t i = 0; i < runs->count; i++)
        TRY(tensor_array_write(call, array, i, runs->items[i]));
    kernel_forward(call, 0, call->inputs[3]);
    return NULL;
}

static struct status *prepare_join(struct kernel_setup *setup)
{
    bool gathers = kernel_has_attr(setup, "element_shape");

    return kernel_attr_shape(setup, gathers ? "element_shape" : "element_shape_except0",
                             setup->state);
}

/* `indices` is NULL for the first `count`. */
static struct status *read_many(struct kernel_call *call, struct tensor_array *array,
                                const struct tensor *indices, int64_t count, struct pieces **pieces)
{
    const struct shape *declared = call->state;

    TRY(check_dtype(array, call->output_types[0]));
    if (!count && !shape_is_known(declared))
        return unimplemented("joining no elements needs their full shape, not %s",
                             SHAPE_STRING(declared));
    TRY(kernel_pieces(call, count, pieces));
    for (int64_t i = 0; i < count; i++)
        TRY(tensor_array_read(array, indices ? tensor_integer(indices, i) : i,
                              &(*pieces)->items[i]));
    return NULL;
}

static struct status *gather(struct kernel_call *call, struct tensor_array *array)
{
    const struct shape *declared = call->state;
    struct pieces *pieces;

    TRY(kernel_check_rank(call, 1, 1, "indices"));
    TRY(shape_merge(&array->settings.element_shape, declared));
    TRY(read_many(call, array, call->inputs[1], call->inputs[1]->count, &pieces));
    return output_stacked(call, pieces, *declared);
}

static struct status *concatenate(struct kernel_call *call, struct tensor_array *array)
{
    bool undoes_split = array->settings.is_gradient && array->split_size >= 0;
    struct pieces *pieces;
    int64_t *lengths;

    TRY(read_many(call, array, NULL, undoes_split ? array->split_size : array->size, &pieces));
    TRY(kernel_scratch(call, pieces->count, sizeof *lengths, &lengths));
    return output_concatenated(call, pieces, *(const struct shape *)call->state, lengths);
}

static struct status *measure(struct kernel_call *call, struct tensor_array *array)
{
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &array->size);
}

static struct status *close_array(UNUSED struct kernel_call *call, struct tensor_array *array)
{
    tensor_array_close(array);
    return NULL;
}

static struct status *with_array(struct kernel_call *call)
{
    const struct array_op *op = call->kernel->detail;
    struct tensor_array *array;

    TRY(kernel_input_resource(call, 0, &tensor_array_type, &array));
    pthread_mutex_lock(&array->lock);
    struct status *status = array->is_closed && op->run_locked != close_array
                                ? invalid_argument("the TensorArray has already been closed")
                                : op->run_locked(call, array);
    pthread_mutex_unlock(&array->lock);
    return status;
}

#define LOCKED(function)                                                                           \
    .run = with_array, .detail = &(const struct array_op)                                          \
    {                                                                                              \
        function                                                                                   \
    }
#define PREPARED(function, state) .prepare = (function), .state_size = sizeof(state)

static const struct kernel kernels[] = {
    {"TensorArrayV3", make_array, PREPARED(prepare_array, struct array_settings)},
    {"TensorArrayGradV3", LOCKED(find_gradient), PREPARED(prepare_gradient, struct span)},
    {"TensorArrayGradWithShape", LOCKED(find_gradient), PREPARED(prepare_gradient, struct span)},
    {"TensorArrayWriteV3", LOCKED(write_one)},
    {"TensorArrayReadV3", LOCKED(read_one)},
    {"TensorArrayScatterV3", LOCKED(scatter)},
    {"TensorArraySplitV3", LOCKED(split)},
    {"TensorArrayGatherV3", LOCKED(gather), PREPARED(prepare_join, struct shape)},
    {"TensorArrayConcatV3", LOCKED(concatenate), PREPARED(prepare_join, struct shape)},
    {"TensorArraySizeV3", LOCKED(measure), .flags = KERNEL_CHEAP},
    {"TensorArrayCloseV3", LOCKED(close_array)},
};

const struct kernel_family tensor_array_kernels =
    KERNEL_FAMILY("Stacks, tensor arrays and lists", kernels);
