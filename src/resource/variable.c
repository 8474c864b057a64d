#include "resource/variable.h"

#include "base/memory.h"
#include "resource/update.h"

static struct variable *variable_of(const struct resource *resource)
{
    return CONTAINER_OF(resource, struct variable, resource);
}

static void variable_destroy(void *self)
{
    struct variable *variable = self;

    object_unref(variable->value);
    resource_done(&variable->resource);
    mem_free(variable);
}

struct status *variable_new(enum dtype dtype, bool is_reference, const char *name,
                            struct variable **variable)
{
    size_t name_size = strlen(name) + 1;
    struct variable *new = mem_alloc(sizeof *new + name_size);

    if (!new)
        return status_no_memory();
    *new = (struct variable){
        .dtype = dtype, .is_reference = is_reference, .name = memcpy(new + 1, name, name_size)};
    resource_init(&new->resource, is_reference ? &reference_variable_type : &resource_variable_type,
                  variable_destroy);
    *variable = new;
    return NULL;
}

/* Reading */

struct status *variable_check_initialized(const struct variable *variable)
{
    if (variable->value)
        return NULL;
    return failed_precondition("Attempting to use uninitialized value %s", variable->name);
}

struct status *variable_read(struct variable *variable, struct tensor **value)
{
    TRY(resource_acquire(&variable->resource, LATCH_SHARED));
    struct status *status = variable_check_initialized(variable);
    if (!status)
        *value = object_ref(variable->value);
    resource_release(&variable->resource);
    return status;
}

static struct status *take_moment(struct variable *variable, struct tensor **moment)
{
    struct tensor *value = variable->value;

    if (moment_is_possible(value, &value->shape))
        return moment_take(value, &value->shape, !variable->is_reference, moment);
    if (variable->is_reference && tensor_bytes(value) < DEFERRED_MIN_BYTES)
        return tensor_copy(value, moment);
    *moment = object_ref(value);
    return NULL;
}

struct status *variable_read_moment(struct variable *variable, struct tensor **value)
{
    if (variable->bytes < DEFERRED_MIN_BYTES)
        return variable_read(variable, value);
    TRY(resource_acquire(&variable->resource, LATCH_EXCLUSIVE));
    struct status *status = variable_check_initialized(variable);
    if (!status)
        status = take_moment(variable, value);
    resource_release(&variable->resource);
    return status;
}

/* Writing */

void variable_set(struct variable *variable, struct tensor *value)
{
    struct tensor *old = variable->value;

    variable->value = value;
    atomic_store_explicit(&variable->bytes, value ? tensor_footprint(value) : 0,
                          memory_order_relaxed);
    object_unref(old);
}

/* Replacing a boxed element would free it under its reader. */
static bool may_alias(const struct variable *variable)
{
    return variable->is_reference && !dtype_is_boxed(variable->dtype);
}

struct status *variable_open_all(struct variable *variable, size_t own_readers)
{
    return update_all(&variable->value, may_alias(variable), own_readers);
}

struct status *variable_open_rows(struct variable *variable, const int64_t *rows, int64_t count,
                                  int64_t width)
{
    size_t row_bytes = (size_t)width * dtype_size(variable->dtype);

    TRY(update_some(&variable->value, may_alias(variable), count, row_bytes));
    moments_keep(variable->value, rows, count, row_bytes);
    return NULL;
}

struct status *variable_open_range(struct variable *variable, int64_t begin, int64_t end)
{
    size_t size = dtype_size(variable->dtype);

    /* Two rows, since the range need not start at a multiple of its length. */
    TRY(update_some(&variable->value, may_alias(variable), 2, (size_t)(end - begin) * size));
    moments_keep_bytes(variable->value, (size_t)begin * size, (size_t)end * size);
    return NULL;
}

struct status *variable_restore(struct variable *variable, struct tensor *stored)
{
    struct tensor *old = variable->value, *target;
    bool fits = old && shape_equal(&old->shape, &stored->shape);

    TRY(update_make_way(old, stored));
    if (fits && may_alias(variable) && !moments_count(old))
        target = object_ref(old);
    else
        TRY(update_choose_target(old, fits, stored, &stored->shape, &target));

    struct status *status = update_overwrite(target, stored);
    if (!status) {
        variable_set(variable, target);
        return NULL;
    }
    if (target == old) {
        variable_set(variable, NULL);
        status = status_prefix(
            status, "variable %s was half restored, and so is uninitialized: ", variable->name);
    }
    object_unref(target);
    return status;
}

/* As a kind of resource */

static size_t count_bytes(struct resource *resource)
{
    return variable_of(resource)->bytes;
}

static void describe(const struct resource *resource, struct resource_description *description)
{
    const struct variable *variable = variable_of(resource);

    *description = (struct resource_description){variable->dtype, variable->value};
    if (variable->value) {
        description->shape = variable->value->shape;
        description->elements = variable->value->data;
        description->count = variable->value->count;
    }
}

static struct status *save(struct resource *resource, struct tensor **parts)
{
    return variable_of(resource)->value ? take_moment(variable_of(resource), parts) : NULL;
}

static struct status *load(bool is_reference, const char *name, struct tensor *value,
                           struct resource **resource)
{
    struct variable *variable;

    TRY(variable_new(value->dtype, is_reference, name, &variable));
    variable_set(variable, object_ref(value));
    *resource = &variable->resource;
    return NULL;
}

static struct status *load_resource(const char *name, struct tensor *const *parts,
                                    struct resource **resource)
{
    return load(false, name, parts[0], resource);
}

static struct status *load_reference(const char *name, struct tensor *const *parts,
                                     struct resource **resource)
{
    return load(true, name, parts[0], resource);
}

static void save_whole(struct image_writer *writer, void *object)
{
    struct variable *variable = object;

    latch_wait_for(&variable->resource.latch, LATCH_SHARED);
    struct tensor *value = object_ref(variable->value);
    latch_release(&variable->resource.latch);

    image_put_number(writer, variable->dtype);
    image_put_number(writer, variable->is_reference);
    image_put_string(writer, variable->name);
    image_put_number(writer, variable->has_declared_shape);
    image_put_shape(writer, &variable->declared_shape);
    image_put_part(writer, (struct image_part){&variable->resource}, value);
    object_unref(value);
}

static struct status *load_whole(struct image_reader *reader, void **object)
{
    enum dtype dtype = image_get_dtype(reader);
    bool is_reference = image_get_number(reader);
    struct variable *variable;
    struct tensor *value;

    TRY(variable_new(dtype, is_reference, image_get_string(reader), &variable));
    *object = variable;
    variable->has_declared_shape = image_get_number(reader);
    variable->declared_shape = image_get_shape(reader);
    TRY(image_get_tensor(reader, dtype, &value));
    variable_set(variable, object_ref(value));
    return NULL;
}

static void lend_value(struct resource *resource, struct tensor *tensors[RESOURCE_MAX_PARTS])
{
    tensors[0] = CONTAINER_OF(resource, struct variable, resource)->value;
}

static const struct image_type image = {"variable", save_whole, load_whole};

const struct resource_type resource_variable_type = {
    "resource variable", "resource", count_bytes, describe, {""}, save,
    load_resource,       &image,     lend_value};
const struct resource_type reference_variable_type = {
    "reference variable", "reference", count_bytes, describe, {""}, save,
    load_reference,       &image,      lend_value};

/* Finding */

struct status *variable_check_dtype(const struct variable *variable, enum dtype dtype)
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
    struct status *status = variable_check_dtype(found, dtype);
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
