/* How a kernel reaches a variable of either kind, and works on its first input under the latch. */
#pragma once

#include "exec/kernel_resource.h"

/* As kernel_input_variable, but a missing variable fails with the code `if_missing`. */
MUST_USE struct status *require_variable(struct kernel_call *call, size_t index, enum dtype dtype,
                                         enum status_code if_missing, struct variable **variable);

/* Runs with the latch held and a value present. */
typedef struct status *variable_fn(struct kernel_call *call, struct variable *variable);

/* Holds the latch shared. `look` must keep no reference to the value, or updates would copy it. */
MUST_USE struct status *look_at_variable(struct kernel_call *call, enum dtype dtype,
                                         variable_fn *look);

/* Holds the latch exclusively. `change` must open what it writes, as with variable_open_all. */
MUST_USE struct status *change_variable(struct kernel_call *call, enum dtype dtype,
                                        variable_fn *change);

/* Holds the latch exclusively, with or without a value. The second input is then either plain, or
 * for variable_restore. */
MUST_USE struct status *assign_variable(struct kernel_call *call, struct variable *variable,
                                        variable_fn *assign);

/* Takes the latches of all exclusively, or of none. One may be NULL, or be there twice. */
MUST_USE struct status *variables_acquire(struct variable *const *variables, size_t count);
void variables_release(struct variable *const *variables, size_t count);

MUST_USE struct status *output_is_initialized(struct kernel_call *call, struct variable *variable);

/* An op on a reference variable returns the reference; one on a resource returns nothing. */
static inline void forward_reference(struct kernel_call *call)
{
    if (call->output_count && !call->outputs[0])
        kernel_forward(call, 0, call->inputs[0]);
}
