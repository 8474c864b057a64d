/* Making, reading, assigning and destroying resource variables. */
#include "exec/device.h"
#include "exec/run.h"
#include "kernels/registry.h"
#include "kernels/variables/access.h"
#include "tensor/deferred.h"

#define LABEL_MAX_SIZE KIB

static struct status *prepare_named_handle(struct kernel_setup *setup, struct span container,
                                           struct span name, struct tensor **handle)
{
    const char *container_string = arena_string(setup->arena, container);
    const char *name_string = arena_string(setup->arena, name);

    if (!container_string || !name_string)
        return arena_failure(setup->arena);
    if (strlen(container_string) != container.size || strlen(name_string) != name.size)
        return invalid_argument("a variable's container and name cannot hold a NUL byte");
    if (string_equal(name_string, RESOURCE_ANONYMOUS_NAME))
        return NULL;
    TRY(resources_handle(setup->resources, setup->device->name, container_string, name_string,
                         &resource_variable_type, handle));
    return arena_adopt(setup->arena, *handle);
}

struct handles {
    struct tensor **each; /* NULL where every run makes an anonymous one */
    const char *label;    /* for that; may be NULL */
};

static struct status *prepare_handle(struct kernel_setup *setup)
{
    struct handles *handles = setup->state;
    struct span label = kernel_attr_string(setup, "debug_name");

    ARENA_TRY(setup->arena, handles->each, 1);
    label.size = MIN(label.size, LABEL_MAX_SIZE);
    if (label.size && !(handles->label = arena_string(setup->arena, label)))
        return arena_failure(setup->arena);
    return prepare_named_handle(setup, kernel_attr_string(setup, "container"),
                                kernel_attr_string(setup, "shared_name"), handles->each);
}

static struct status *prepare_handles(struct kernel_setup *setup)
{
    struct handles *handles = setup->state;
    const struct span *containers, *names;
    size_t container_count, name_count;

    TRY(kernel_attr_strings(setup, "containers", &containers, &container_count));
    TRY(kernel_attr_strings(setup, "shared_names", &names, &name_count));
    if (container_count != setup->output_count || name_count != setup->output_count)
        return invalid_argument("%zu handles cannot have %zu containers and %zu names",
                                setup->output_count, container_count, name_count);
    ARENA_TRY(setup->arena, handles->each, name_count);
    for (size_t i = 0; i < name_count; i++)
        TRY(prepare_named_handle(setup, containers[i], names[i], &handles->each[i]));
    return NULL;
}

static struct status *run_handles(struct kernel_call *call)
{
    const struct handles *handles = call->state;

    for (size_t i = 0; i < call->output_count; i++) {
        if (handles->each[i]) {
            kernel_forward(call, i, handles->each[i]);
            continue;
        }
        TRY(kernel_anonymous_handle(call, &resource_variable_type, NULL, &call->outputs[i]));
        if (handles->label)
            TRY(handle_set_label(call->outputs[i], handles->label));
    }
    return NULL;
}

static struct status *prepare_read_many(struct kernel_setup *setup)
{
    if (setup->input_count != setup->output_count)
        return invalid_argument("%zu variables cannot be read as %zu dtypes", setup->input_count,
                                setup->output_count);
    return NULL;
}

static struct status *run_read(struct kernel_call *call)
{
    for (size_t i = 0; i < call->input_count; i++) {
        struct variable *variable;

        TRY(require_variable(call, i, call->output_types[i], STATUS_FAILED_PRECONDITION,
                             &variable));
        TRY((kernel_output_is_kept(call) ? variable_read_moment
                                         : variable_read)(variable, &call->outputs[i]));
    }
    return NULL;
}

/* No read ever copies here, so there is nothing to turn off. */
static struct status *run_disable_copy_on_read(struct kernel_call *call)
{
    struct variable *variable;

    return require_variable(call, 0, DT_INVALID, STATUS_FAILED_PRECONDITION, &variable);
}

static struct status *prepare_assign(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "validate_shape");
    return NULL;
}

/* The value is shared, not copied: an update copies it if others still hold it by then. */
static struct status *assign_locked(struct kernel_call *call, struct variable *variable)
{
    const bool *validate_shape = call->state;
    struct tensor *old = variable->value, *value = call->inputs[1];

    if (old && *validate_shape && !shape_equal(&old->shape, &value->shape))
        return invalid_argument("cannot assign a value of shape %s to variable %s of shape %s",
                                SHAPE_STRING(&value->shape), variable->name,
                                SHAPE_STRING(&old->shape));
    if (tensor_is_deferred(value))
        return variable_restore(variable, value);
    variable_set(variable, object_ref(value));
    return NULL;
}

static struct status *run_assign(struct kernel_call *call)
{
    struct variable *variable;

    TRY(variable_open(call->resources, call->inputs[0], call->inputs[1]->dtype, false, &variable));
    TRY(kernel_keep(call, variable));
    return assign_variable(call, variable, assign_locked);
}

static struct status *run_is_initialized(struct kernel_call *call)
{
    struct variable *variable;
    struct status *missing = kernel_input_variable(call, 0, DT_INVALID, &variable);

    if (!missing)
        return output_is_initialized(call, variable);
    object_unref(missing);
    return kernel_output_bool(call, 0, false);
}

static struct status *output_shape(struct kernel_call *call, struct variable *variable)
{
    const struct shape *shape = &variable->value->shape;

    return kernel_output_integers(call, 0, SHAPE_OF(shape->rank), shape->dims);
}

static struct status *run_shape(struct kernel_call *call)
{
    return look_at_variable(call, DT_INVALID, output_shape);
}

static struct status *prepare_destroy(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "ignore_lookup_error");
    return NULL;
}

static struct status *run_destroy(struct kernel_call *call)
{
    const bool *ignore_missing = call->state;
    struct status *status = resource_delete(call->resources, call->inputs[0]);

    if (!*ignore_missing || status_code(status) != STATUS_NOT_FOUND)
        return status;
    object_unref(status);
    return NULL;
}

/* An anonymous resource goes with its last handle, which one from the wire does not delay. */
static struct status *run_is_counted(struct kernel_call *call)
{
    if (!call->inputs[0]->count)
        return invalid_argument("the resource handle is empty");

    const struct handle *handle = tensor_box(call->inputs[0], 0);
    struct span name = span_of(handle && handle->binding ? handle->name : "");
    return kernel_output_bool(call, 0, span_take_prefix(&name, "_AnonymousVar"));
}

static const struct kernel kernels[] = {
    {"VarHandleOp", run_handles, prepare_handle, sizeof(struct handles), .flags = KERNEL_CHEAP},
    {"_VarHandlesOp", run_handles, prepare_handles, sizeof(struct handles), .flags = KERNEL_CHEAP},
    {"ReadVariableOp", run_read, .flags = KERNEL_CHEAP},
    {"_ReadVariablesOp", run_read, prepare_read_many, .flags = KERNEL_CHEAP},
    {"DisableCopyOnRead", run_disable_copy_on_read, .flags = KERNEL_CHEAP},
    {"AssignVariableOp", run_assign, prepare_assign, sizeof(bool),
     .flags = KERNEL_CHEAP | KERNEL_ASSIGNS},
    {"VarIsInitializedOp", run_is_initialized, .flags = KERNEL_CHEAP},
    {"VariableShape", run_shape, .flags = KERNEL_CHEAP, .types = {{"out_type", DTYPES_INDEX}}},
    {"IsResourceHandleRefCounting", run_is_counted, .flags = KERNEL_CHEAP},
    {"DestroyResourceOp", run_destroy, prepare_destroy, sizeof(bool)},
};

const struct kernel_family resource_variable_kernels = KERNEL_FAMILY("Variables", kernels);
