/* Making and assigning reference variables. */
#include "base/catalog.h"
#include "exec/run.h"
#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/variables/access.h"
#include "tensor/moment.h"

struct declaration {
    struct tensor *handle; /* NULL for a temporary variable */
    const char *name;
    enum dtype dtype;
    struct shape shape;
};

static struct status *prepare_variable(struct kernel_setup *setup)
{
    struct declaration *declared = setup->state;

    TRY(kernel_attr_shape(setup, "shape", &declared->shape));
    TRY(kernel_prepare_handle(setup, &reference_variable_type, true, &declared->handle));
    if (!declared->handle)
        return invalid_argument("a reference variable cannot be anonymous");
    declared->name = ((const struct handle *)tensor_box(declared->handle, 0))->name;
    declared->dtype = setup->output_types[0];
    return NULL;
}

static bool has_no_elements(const struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] == 0)
            return shape_is_known(shape);
    return false;
}

static struct status *create_variable(void *context, struct resource **resource)
{
    const struct declaration *declared = context;
    struct status *status = NULL;
    struct variable *variable;

    TRY(variable_new(declared->dtype, true, declared->name, &variable));
    variable->has_declared_shape = true;
    variable->declared_shape = declared->shape;
    /* In TensorFlow a variable without elements needs no initialiser. */
    if (has_no_elements(&declared->shape))
        status = tensor_new(declared->dtype, &declared->shape, &variable->value);
    if (status)
        object_unref(variable);
    else
        *resource = &variable->resource;
    return status;
}

/* Opened on every run, so that it comes back after its container was cleared. */
static struct status *run_variable(struct kernel_call *call)
{
    struct declaration *declared = call->state;
    struct variable *variable;

    TRY(resource_open(call->resources, declared->handle, &reference_variable_type, create_variable,
                      declared, &variable));
    TRY(kernel_keep(call, variable));
    if (variable->dtype != declared->dtype)
        return invalid_argument("variable %s exists as %s, not %s", variable->name,
                                dtype_name(variable->dtype), dtype_name(declared->dtype));
    return variable_reference(variable, &call->outputs[0]);
}

static struct status *prepare_temporary(struct kernel_setup *setup)
{
    struct declaration *declared = setup->state;
    struct span name = kernel_attr_string(setup, "var_name");

    declared->name = name.size ? arena_string(setup->arena, name) : setup->name;
    if (!declared->name)
        return arena_failure(setup->arena);
    if (!kernel_has_attr(setup, "shape"))
        return NULL;
    TRY(kernel_attr_shape(setup, "shape", &declared->shape));
    declared->shape.rank = MAX(declared->shape.rank, 0); /* TensorFlow reads unknown as scalar */
    return NULL;
}

/* A temporary variable's name is taken, in its iteration of its loop, until it is destroyed. */
static struct status *find_temporaries(struct kernel_call *call, struct catalog **catalog,
                                       struct span *key)
{
    const char *name = ((const struct declaration *)call->state)->name;
    struct {
        uint64_t frame;
        int64_t iteration;
        char name[];
    } * place;

    TRY(kernel_scratch(call, 1, sizeof *place + strlen(name), &place));
    kernel_position(call, &place->frame, &place->iteration);
    memcpy(place->name, name, strlen(name));
    *key = (struct span){(const char *)place, sizeof *place + strlen(name)};
    return kernel_run_catalog(call, catalog);
}

/* It is in no container, so it goes with its last reference, however the step ends. */
static struct status *run_temporary(struct kernel_call *call)
{
    const struct declaration *declared = call->state;
    struct variable *variable;
    struct catalog *temporaries;
    struct tensor *zeros;
    struct span key;

    TRY(find_temporaries(call, &temporaries, &key));
    TRY(variable_new(call->output_types[0], true, declared->name, &variable));
    TRY(kernel_keep(call, variable));
    TRY(tensor_zeros(variable->dtype, &declared->shape, &zeros));
    variable_set(variable, zeros);
    TRY(catalog_add(temporaries, key, variable));

    const void *holder = catalog_get(temporaries, key);
    object_unref(holder);
    if (holder != variable)
        return status_new(STATUS_ALREADY_EXISTS, "the temporary variable %s exists already",
                          declared->name);
    return variable_reference(variable, &call->outputs[0]);
}

static struct status *run_destroy_temporary(struct kernel_call *call)
{
    const struct declaration *declared = call->state;
    struct variable *variable;
    struct catalog *temporaries;
    struct span key;

    TRY(find_temporaries(call, &temporaries, &key));
    TRY(kernel_input_variable(call, 0, call->output_types[0], &variable));
    TRY(variable_read(variable, &call->outputs[0]));
    if (!catalog_remove(temporaries, key))
        return not_found("the temporary variable %s does not exist", declared->name);
    return NULL;
}

static struct status *run_is_initialized(struct kernel_call *call)
{
    struct variable *variable;

    TRY(kernel_input_variable(call, 0, DT_INVALID, &variable));
    return output_is_initialized(call, variable);
}

static struct status *prepare_assign(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "validate_shape");
    return NULL;
}

static struct status *check_shape(const struct variable *variable, const struct shape *given)
{
    if (!variable->value && !variable->has_declared_shape)
        return NULL;

    const struct shape *shape =
        variable->value ? &variable->value->shape : &variable->declared_shape;
    if (!shape_is_compatible(shape, given))
        return invalid_argument("Assign requires shapes of both tensors to match: variable %s is "
                                "%s and the value %s",
                                variable->name, SHAPE_STRING(shape), SHAPE_STRING(given));
    return NULL;
}

static struct status *assign_locked(struct kernel_call *call, struct variable *variable)
{
    const bool *validate_shape = call->state;
    struct tensor *old = variable->value, *value = call->inputs[1];
    bool same_shape = old && shape_equal(&old->shape, &value->shape);
    bool may_take = tensor_is_exclusive(value);

    if (*validate_shape)
        TRY(check_shape(variable, &value->shape));
    if (tensor_is_deferred(value))
        return variable_restore(variable, value);

    /* Whoever holds the old elements is to see the new ones. */
    if (same_shape && !dtype_is_boxed(old->dtype) &&
        !(may_take && (tensor_is_exclusive(old) || moments_count(old)))) {
        TRY(variable_open_all(variable, 0));
        combine_all(call, COMBINE_ASSIGN, variable->value, value);
        return NULL;
    }

    /* Later updates write in place, so the elements must be nobody else's. */
    if (may_take)
        object_ref(value);
    else
        TRY(tensor_copy(value, &value));
    variable_set(variable, value);
    return NULL;
}

static struct status *run_assign(struct kernel_call *call)
{
    struct variable *variable;

    TRY(kernel_input_variable(call, 0, call->inputs[1]->dtype, &variable));
    kernel_forward(call, 0, call->inputs[0]);
    return assign_variable(call, variable, assign_locked);
}

static const struct kernel kernels[] = {
    {"Variable", run_variable, prepare_variable, sizeof(struct declaration), .flags = KERNEL_CHEAP},
    {"VariableV2", run_variable, prepare_variable, sizeof(struct declaration),
     .flags = KERNEL_CHEAP},
    {"TemporaryVariable", run_temporary, prepare_temporary, sizeof(struct declaration)},
    {"DestroyTemporaryVariable", run_destroy_temporary, prepare_temporary,
     sizeof(struct declaration), .flags = KERNEL_CHEAP},
    {"IsVariableInitialized", run_is_initialized, .flags = KERNEL_CHEAP},
    {"Assign", run_assign, prepare_assign, sizeof(bool), .flags = KERNEL_ASSIGNS},
};

const struct kernel_family reference_variable_kernels = KERNEL_FAMILY("Variables", kernels);
