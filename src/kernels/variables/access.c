#include "kernels/variables/access.h"

struct status *require_variable(struct kernel_call *call, size_t index, enum dtype dtype,
                                enum status_code if_missing, struct variable **variable)
{
    struct status *missing = kernel_input_variable(call, index, dtype, variable);

    if (status_code(missing) != STATUS_NOT_FOUND)
        return missing;

    struct status *status =
        status_new(if_missing, "Could not find variable: it is uninitialized or was deleted. %s",
                   missing->message);
    object_unref(missing);
    return status;
}

struct status *look_at_variable(struct kernel_call *call, enum dtype dtype, variable_fn *look)
{
    struct variable *variable;

    TRY(kernel_input_variable(call, 0, dtype, &variable));
    pthread_rwlock_rdlock(&variable->lock);
    struct status *status = variable_check_initialized(variable);
    if (!status)
        status = look(call, variable);
    pthread_rwlock_unlock(&variable->lock);
    return status;
}

struct status *change_variable(struct kernel_call *call, enum dtype dtype, variable_fn *change)
{
    struct variable *variable;

    TRY(kernel_input_variable(call, 0, dtype, &variable));
    pthread_rwlock_wrlock(&variable->lock);
    struct status *status = variable_make_writable(variable);
    if (!status)
        status = change(call, variable);
    pthread_rwlock_unlock(&variable->lock);
    if (!status)
        forward_reference(call);
    return status;
}
