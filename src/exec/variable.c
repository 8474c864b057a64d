#include "exec/variable.h"

#include "base/memory.h"

const struct resource_type resource_variable_type = {"resource variable"};
const struct resource_type reference_variable_type = {"reference variable"};

static void variable_destroy(void *self)
{
    struct variable *variable = self;

    object_unref(variable->value);
    pthread_rwlock_destroy(&variable->lock);
    mem_free(variable);
}

struct status *variable_new(enum dtype dtype, bool is_reference, const char *name,
                            struct variable **variable)
{
    size_t name_size = strlen(name) + 1;
    struct variable *new = mem_alloc(sizeof *new + name_size);
    pthread_rwlockattr_t attributes;

    if (!new)
        return status_no_memory();
    *new = (struct variable){
        .dtype = dtype, .is_reference = is_reference, .name = memcpy(new + 1, name, name_size)};
    resource_init(&new->resource, is_reference ? &reference_variable_type : &resource_variable_type,
                  variable_destroy);

    /* Otherwise a stream of gathers would starve the updates. */
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&new->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    *variable = new;
    return NULL;
}

struct status *variable_check_initialized(const struct variable *variable)
{
    if (variable->value)
        return NULL;
    return failed_precondition("Attempting to use uninitialized value %s", variable->name);
}

struct status *variable_read(struct variable *variable, struct tensor **value)
{
    pthread_rwlock_rdlock(&variable->lock);
    struct status *status = variable_check_initialized(variable);
    if (!status)
        *value = object_ref(variable->value);
    pthread_rwlock_unlock(&variable->lock);
    return status;
}

struct status *variable_make_writable(struct variable *variable)
{
    struct tensor *copy;

    TRY(variable_check_initialized(variable));
    /* Replacing a boxed element would free it under its reader. */
    bool may_alias = variable->is_reference && !dtype_is_boxed(variable->dtype);
    if (may_alias || tensor_is_exclusive(variable->value))
        return NULL;
    TRY(tensor_copy(variable->value, &copy));
    object_unref(variable->value);
    variable->value = copy;
    return NULL;
}

static struct status *check_dtype(const struct variable *variable, enum dtype dtype)
{
    if (dtype == DT_INVALID || variable->dtype == dtype)
        return NULL;
    return invalid_argument("variable %s has dtype %s, not %s", variable->name,
                            dtype_name(variable->dtype), dtype_name(dtype));
}

struct blueprint {
    const struct tensor *handle;
    enum dtype dtype;
    bool is_reference;
};

static struct status *create(void *context, struct resource **resource)
{
    const struct blueprint *blueprint = context;
    const struct tensor *handle = blueprint->handle;
    const struct handle *element = handle->dtype == DT_RESOURCE ? tensor_box(handle, 0) : NULL;
    struct variable *variable;

    TRY(variable_new(blueprint->dtype, blueprint->is_reference, element ? element->name : "",
                     &variable));
    *resource = &variable->resource;
    return NULL;
}

struct status *variable_open(struct resources *resources, const struct tensor *handle,
                             enum dtype dtype, bool is_reference, struct variable **variable)
{
    struct blueprint blueprint = {handle, dtype, is_reference};
    struct variable *found;

    TRY(resource_open(resources, handle,
                      is_reference ? &reference_variable_type : &resource_variable_type, create,
                      &blueprint, &found));
    struct status *status = check_dtype(found, dtype);
    if (status)
        object_unref(found);
    else
        *variable = found;
    return status;
}

struct status *variable_reference(struct variable *variable, struct tensor **reference)
{
    return tensor_of(DT_REFERENCE, SHAPE_SCALAR, &variable, reference);
}

struct status *kernel_input_variable(struct kernel_call *call, size_t index, enum dtype dtype,
                                     struct variable **variable)
{
    struct variable *found;

    if (call->inputs[index]->dtype == DT_REFERENCE)
        found = tensor_box(call->inputs[index], 0);
    else
        TRY(kernel_input_resource(call, index, &resource_variable_type, &found));
    TRY(check_dtype(found, dtype));
    *variable = found;
    return NULL;
}
