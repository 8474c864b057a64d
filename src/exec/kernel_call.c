#include <inttypes.h>

#include "exec/kernel.h"
#include "tensor/deferred.h"

/* Below about this much work, waking another thread costs more than it saves. */
#define SPLIT_GRAIN ((int64_t)(1 * MIB))

struct status *kernel_output(struct kernel_call *call, size_t index, const struct shape *shape,
                             struct tensor **output)
{
    TRY(tensor_new(call->output_types[index], shape, &call->outputs[index]));
    *output = call->outputs[index];
    return NULL;
}

struct status *kernel_output_in_place(struct kernel_call *call, size_t index,
                                      const struct shape *shape, unsigned candidates,
                                      struct tensor **output)
{
    for (size_t i = 0; candidates && i < call->input_count; i++, candidates >>= 1) {
        struct tensor *input = call->inputs[i];

        if ((candidates & 1) && input->dtype == call->output_types[index] &&
            shape_equal(&input->shape, shape) && !tensor_is_deferred(input) &&
            tensor_is_exclusive(input)) {
            kernel_forward(call, index, input);
            *output = input;
            return NULL;
        }
    }
    return kernel_output(call, index, shape, output);
}

struct status *kernel_output_view(struct kernel_call *call, size_t index,
                                  const struct tensor *source, const struct shape *shape,
                                  int64_t offset)
{
    if (offset || !shape_equal(shape, &source->shape))
        return tensor_view(source, shape, offset, &call->outputs[index]);
    kernel_forward(call, index, source);
    return NULL;
}

struct status *kernel_output_integers(struct kernel_call *call, size_t index,
                                      const struct shape *shape, const int64_t *values)
{
    struct tensor *output;

    if (!dtype_in(call->output_types[index], DTYPES_INTEGER))
        return invalid_argument("output %zu must be of an integer dtype", index);
    TRY(kernel_output(call, index, shape, &output));
    if (output->dtype == DT_INT64) {
        elements_copy(DT_INT64, output->data, values, output->count);
        return NULL;
    }
    for (int64_t i = 0; i < output->count; i++) {
        memcpy(tensor_element(output, i), &values[i], dtype_size(output->dtype));
        if (tensor_integer(output, i) != values[i])
            return invalid_argument("%" PRId64 " does not fit %s", values[i],
                                    dtype_name(output->dtype));
    }
    return NULL;
}

struct status *kernel_output_bool(struct kernel_call *call, size_t index, bool value)
{
    return tensor_of(DT_BOOL, SHAPE_SCALAR, &(uint8_t){value}, &call->outputs[index]);
}

struct status *kernel_keep(struct kernel_call *call, const void *counted)
{
    if (call->kept_count < KERNEL_KEPT_INLINE) {
        call->kept[call->kept_count++] = counted;
        return NULL;
    }

    struct status *status = call->more_kept ? NULL : arena_new(&call->more_kept);
    if (status)
        object_unref(counted);
    return status ? status : arena_adopt(call->more_kept, counted);
}

struct status *kernel_temporary(struct kernel_call *call, enum dtype dtype,
                                const struct shape *shape, struct tensor **tensor)
{
    struct tensor *new;

    TRY(tensor_new(dtype, shape, &new));
    TRY(kernel_keep(call, new));
    *tensor = new;
    return NULL;
}

struct status *kernel_scratch(struct kernel_call *call, int64_t count, size_t size, void *array)
{
    struct tensor *block;

    TRY(kernel_temporary(call, DT_UINT8, SHAPE_OF(count, (int64_t)size), &block));
    memcpy(array, &block->data, sizeof block->data);
    return NULL;
}

struct status *kernel_arena(struct kernel_call *call, struct arena **arena)
{
    TRY(arena_new(arena));
    return kernel_keep(call, *arena);
}

struct status *kernel_check_rank(const struct kernel_call *call, size_t index, int rank,
                                 const char *what)
{
    const struct shape *shape = &call->inputs[index]->shape;

    if (shape->rank == rank)
        return NULL;
    if (rank == 0)
        return invalid_argument("%s must be a scalar, but has shape %s", what, SHAPE_STRING(shape));
    return invalid_argument("%s must have rank %d, but has shape %s", what, rank,
                            SHAPE_STRING(shape));
}

static struct status *check_integers(const struct tensor *input, const char *what)
{
    if (dtype_in(input->dtype, DTYPES_INTEGER | DT_BIT(DT_BOOL)))
        return NULL;
    return invalid_argument("%s must be of an integer dtype, not %s", what,
                            dtype_name(input->dtype));
}

static void copy_integers(const struct tensor *input, int64_t *values)
{
    const int32_t *narrow = input->data;

    if (input->dtype == DT_INT64)
        elements_copy(DT_INT64, values, input->data, input->count);
    else
        for (int64_t i = 0; i < input->count; i++)
            values[i] = input->dtype == DT_INT32 ? narrow[i] : tensor_integer(input, i);
}

struct status *kernel_input_integer(const struct kernel_call *call, size_t index, const char *what,
                                    int64_t *value)
{
    TRY(check_integers(call->inputs[index], what));
    TRY(kernel_check_rank(call, index, 0, what));
    *value = tensor_integer(call->inputs[index], 0);
    return NULL;
}

struct status *kernel_input_integers(struct kernel_call *call, size_t index, const char *what,
                                     int64_t **values)
{
    TRY(check_integers(call->inputs[index], what));
    TRY(kernel_scratch(call, call->inputs[index]->count, sizeof **values, values));
    copy_integers(call->inputs[index], *values);
    return NULL;
}

struct status *kernel_input_indices(struct kernel_call *call, size_t index, const char *what,
                                    int64_t limit, int64_t **indices)
{
    int64_t *values;

    TRY(kernel_input_integers(call, index, what, &values));
    for (int64_t i = 0; i < call->inputs[index]->count; i++)
        if (values[i] < 0 || values[i] >= limit)
            return invalid_argument("%s%s = %" PRId64 " is not in [0, %" PRId64 ")", what,
                                    POSITION_STRING(&call->inputs[index]->shape, i), values[i],
                                    limit);
    *indices = values;
    return NULL;
}

struct status *kernel_input_shape(const struct kernel_call *call, size_t index, const char *what,
                                  struct shape *shape)
{
    const struct tensor *input = call->inputs[index];

    TRY(check_integers(input, what));
    if (input->shape.rank > 1)
        return kernel_check_rank(call, index, 1, what);
    if (input->count > SHAPE_MAX_RANK)
        return invalid_argument("%s has more than %d dimensions", what, SHAPE_MAX_RANK);
    shape->rank = (int)input->count;
    copy_integers(input, shape->dims);
    return NULL;
}

void kernel_split(const struct kernel_call *call, int64_t count, int64_t cost, range_fn *work,
                  void *context)
{
    pool_split(call->pool, count, SPLIT_GRAIN / MAX(cost, 1), work, context);
}
