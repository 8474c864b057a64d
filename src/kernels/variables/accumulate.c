/* Adding to, subtracting from and counting up a variable of either kind. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/variables/access.h"

static struct status *accumulate(struct kernel_call *call, struct variable *variable)
{
    const struct tensor *value = call->inputs[1];

    if (!shape_equal(&variable->value->shape, &value->shape))
        return invalid_argument("cannot update variable %s of shape %s with a value of shape %s",
                                variable->name, SHAPE_STRING(&variable->value->shape),
                                SHAPE_STRING(&value->shape));
    TRY(variable_open_all(variable, 0));
    combine_all(call, kernel_combination(call), variable->value, value);
    return NULL;
}

static struct status *run_accumulate(struct kernel_call *call)
{
    return change_variable(call, call->inputs[1]->dtype, accumulate);
}

static struct status *prepare_count(struct kernel_setup *setup)
{
    int64_t limit = kernel_attr_int(setup, "limit");

    if (setup->output_types[0] == DT_INT32 && limit != (int32_t)limit)
        return invalid_argument("the limit %" PRId64 " does not fit an int32", limit);
    *(int64_t *)setup->state = limit;
    return NULL;
}

static struct status *count_up(struct kernel_call *call, struct variable *variable)
{
    const int64_t *limit = call->state;

    TRY(variable_open_all(variable, 0));

    struct tensor *counter = variable->value;
    if (counter->shape.rank != 0)
        return invalid_argument("a counter must be a scalar, not %s",
                                SHAPE_STRING(&counter->shape));
    if (tensor_integer(counter, 0) >= *limit)
        return status_new(STATUS_OUT_OF_RANGE, "Reached limit of %" PRId64, *limit);
    TRY(tensor_copy(counter, &call->outputs[0]));
    if (counter->dtype == DT_INT32)
        ++*(int32_t *)counter->data;
    else
        ++*(int64_t *)counter->data;
    return NULL;
}

static struct status *run_count(struct kernel_call *call)
{
    return change_variable(call, call->output_types[0], count_up);
}

#define ACCUMULATE(op, how, attr)                                                                  \
    {                                                                                              \
        op, run_accumulate, .detail = COMBINATION(how), .types = { {attr, DTYPES_NUMBER} }         \
    }

static const struct kernel kernels[] = {
    ACCUMULATE("AssignAdd", ADD, "T"),
    ACCUMULATE("AssignSub", SUBTRACT, "T"),
    ACCUMULATE("AssignAddVariableOp", ADD, "dtype"),
    ACCUMULATE("AssignSubVariableOp", SUBTRACT, "dtype"),
    {"CountUpTo", run_count, prepare_count, sizeof(int64_t), .types = {{"T", DTYPES_INDEX}}},
    {"ResourceCountUpTo", run_count, prepare_count, sizeof(int64_t),
     .types = {{"T", DTYPES_INDEX}}},
};

const struct kernel_family accumulate_kernels = KERNEL_FAMILY("Variables", kernels);
