#include "kernels/variables/access.h"

#include "resource/update.h"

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

static struct status *with_variable(struct kernel_call *call, enum dtype dtype,
                                    enum latch_mode mode, variable_fn *work)
{
    struct variable *variable;

    TRY(kernel_input_variable(call, 0, dtype, &variable));
    TRY(resource_acquire(&variable->resource, mode));
    struct status *status = variable_check_initialized(variable);
    if (!status)
        status = work(call, variable);
    resource_release(&variable->resource);
    return status;
}

struct status *look_at_variable(struct kernel_call *call, enum dtype dtype, variable_fn *look)
{
    return with_variable(call, dtype, LATCH_SHARED, look);
}

struct status *change_variable(struct kernel_call *call, enum dtype dtype, variable_fn *change)
{
    TRY(with_variable(call, dtype, LATCH_EXCLUSIVE, change));
    forward_reference(call);
    return NULL;
}

struct status *assign_variable(struct kernel_call *call, struct variable *variable,
                               variable_fn *assign)
{
    TRY(update_prepare_source(&call->inputs[1]));
    if (variable->bytes > HUGE_BYTES) /* even giving the old value back takes time */
        TRY(kernel_needs_pace(PACE_SLOW));
    TRY(resource_acquire(&variable->resource, LATCH_EXCLUSIVE));
    struct status *status = assign(call, variable);
    resource_release(&variable->resource);
    return status;
}

/* The variable with the lowest address above that of `after`, or NULL. In this order two kernels
 * cannot keep each other out, and it visits a variable once even if it is passed twice. */
static struct variable *next_by_address(struct variable *const *variables, size_t count,
                                        const struct variable *after)
{
    struct variable *next = NULL;

    for (size_t i = 0; i < count; i++)
        if ((uintptr_t)variables[i] > (uintptr_t)after &&
            (!next || (uintptr_t)variables[i] < (uintptr_t)next))
            next = variables[i];
    return next;
}

static void release_before(struct variable *const *variables, size_t count,
                           const struct variable *end)
{
    for (struct variable *each = NULL; (each = next_by_address(variables, count, each)) != end;)
        resource_release(&each->resource);
}

struct status *variables_acquire(struct variable *const *variables, size_t count)
{
    struct variable *each = NULL;
    struct status *status = NULL;

    while (!status && (each = next_by_address(variables, count, each)))
        status = resource_acquire(&each->resource, LATCH_EXCLUSIVE);
    if (status)
        release_before(variables, count, each);
    return status;
}

void variables_release(struct variable *const *variables, size_t count)
{
    release_before(variables, count, NULL);
}

struct status *output_is_initialized(struct kernel_call *call, struct variable *variable)
{
    TRY(resource_acquire(&variable->resource, LATCH_SHARED));
    bool is_initialized = variable->value;
    resource_release(&variable->resource);
    return kernel_output_bool(call, 0, is_initialized);
}
