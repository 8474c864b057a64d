#include "kernels/containers/tensor_array.h"

#include <inttypes.h>

#include "base/memory.h"
#include "kernels/containers/tensor_list.h"

static size_t count_bytes(struct resource *resource)
{
    struct tensor_array *array = CONTAINER_OF(resource, struct tensor_array, resource);
    size_t bytes = 0;

    pthread_mutex_lock(&array->lock);
    for (int64_t i = 0; i < array->size; i++)
        bytes += tensors_bytes(&array->elements[i].value, 1);
    pthread_mutex_unlock(&array->lock);
    return bytes;
}

const struct resource_type tensor_array_type = {"tensor array", "tensor_array", count_bytes,
                                                .image = &tensor_array_image};

void tensor_array_close(struct tensor_array *array)
{
    for (int64_t i = 0; i < array->size; i++) {
        object_unref(array->elements[i].value);
        object_unref(array->elements[i].dimensions);
    }
    array->size = 0;
    array->is_closed = true;
}

static void tensor_array_destroy(void *self)
{
    struct tensor_array *array = self;

    tensor_array_close(array);
    LIST_EACH (gradient, &array->gradients, struct tensor_array, link)
        object_unref(gradient);
    object_unref(array->last_dimensions);
    object_unref(array->source);
    bulk_free(array->elements, array->capacity * sizeof *array->elements);
    pthread_mutex_destroy(&array->lock);
    resource_done(&array->resource);
    bulk_free(array, sizeof *array);
}

static struct status *grow(struct tensor_array *array, int64_t size)
{
    TRY(array_reserve(&array->elements, &array->capacity, size, sizeof *array->elements));
    while (array->size < size)
        array->elements[array->size++] = (struct array_element){0};
    return NULL;
}

struct status *tensor_array_empty(const struct array_settings *settings,
                                  struct tensor_array **array)
{
    void *block;

    TRY(bulk_alloc(sizeof **array, &block));

    struct tensor_array *new = *array = block;
    *new = (struct tensor_array){.settings = *settings, .split_size = -1};
    resource_init(&new->resource, &tensor_array_type, tensor_array_destroy);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->gradients);
    return NULL;
}

struct status *tensor_array_new(struct kernel_call *call, const struct array_settings *settings,
                                int64_t size, struct tensor_array **array)
{
    struct tensor_array *new;

    TRY(tensor_array_empty(settings, &new));
    TRY(kernel_keep(call, new));
    TRY(grow(new, size));
    *array = new;
    return NULL;
}

static struct shape shape_of(const struct tensor *dimensions)
{
    struct shape shape = {(int)dimensions->count};

    memcpy(shape.dims, dimensions->data, tensor_bytes(dimensions));
    return shape;
}

static bool describes(const struct tensor *dimensions, const struct shape *shape)
{
    return dimensions && dimensions->count == shape->rank &&
           memcmp(dimensions->data, shape->dims, tensor_bytes(dimensions)) == 0;
}

static struct status *mark_written(struct tensor_array *array, struct array_element *element,
                                   const struct shape *shape)
{
    if (!describes(array->last_dimensions, shape)) {
        tensors_release(&array->last_dimensions, 1);
        TRY(tensor_of(DT_INT64, SHAPE_OF(shape->rank), shape->dims, &array->last_dimensions));
    }
    element->dimensions = object_ref(array->last_dimensions);
    return NULL;
}

static struct status *find(struct tensor_array *array, int64_t index, bool may_grow,
                           struct array_element **element)
{
    if (index < 0 || (index >= array->size && !may_grow))
        return invalid_argument("index %" PRId64 " is outside a TensorArray of size %" PRId64,
                                index, array->size);
    TRY(grow(array, index + 1));
    *element = &array->elements[index];
    return NULL;
}

static struct status *add_to(struct kernel_call *call, struct array_element *element,
                             const struct tensor *value)
{
    if (!describes(element->dimensions, &value->shape)) {
        struct shape shape = shape_of(element->dimensions);

        return invalid_argument("cannot add a gradient of shape %s to an element of shape %s",
                                SHAPE_STRING(&value->shape), SHAPE_STRING(&shape));
    }
    return tensor_accumulate(call, &element->value, value);
}

struct status *tensor_array_write(struct kernel_call *call, struct tensor_array *array,
                                  int64_t index, const struct tensor *value)
{
    struct array_settings *settings = &array->settings;
    struct shape shape = settings->element_shape;
    struct array_element *element;

    struct status *mismatch = shape_merge(&shape, &value->shape);
    if (mismatch)
        return status_prefix(mismatch, "Could not write to TensorArray index %" PRId64 ": ", index);
    TRY(find(array, index, settings->grows, &element));
    if (element->was_read || (element->dimensions && !settings->is_gradient))
        return invalid_argument("Could not write to TensorArray index %" PRId64
                                " because it has already been %s",
                                index, element->was_read ? "read." : "written to.");
    if (settings->has_identical_shapes)
        settings->element_shape = shape;
    if (element->dimensions)
        return add_to(call, element, value);
    TRY(mark_written(array, element, &value->shape));
    element->value = object_ref(value);
    return NULL;
}

struct status *tensor_array_read(struct tensor_array *array, int64_t index, struct tensor **value)
{
    const struct array_settings *settings = &array->settings;
    struct array_element *element;

    TRY(find(array, index, settings->is_gradient, &element));
    if (element->was_read && settings->clears_after_read)
        return invalid_argument(
            "Could not read index %" PRId64
            " twice: the TensorArray cleared it when it was first read; see clear_after_read",
            index);
    if (!element->dimensions && !shape_is_known(&settings->element_shape))
        return invalid_argument("index %" PRId64 " of a TensorArray was never written, and element "
                                "shape %s does not say what zeros to give",
                                index, SHAPE_STRING(&settings->element_shape));
    if (!element->dimensions)
        TRY(mark_written(array, element, &settings->element_shape));
    if (!element->value) {
        struct shape shape = shape_of(element->dimensions);

        TRY(tensor_zeros(settings->dtype, &shape, &element->value));
    }
    *value = object_ref(element->value);
    element->was_read = true;
    if (settings->clears_after_read)
        tensors_release(&element->value, 1);
    return NULL;
}

static struct status *prepend(const struct shape *prefix, struct shape *shape)
{
    struct shape longer = *prefix;

    if (shape->rank == SHAPE_UNKNOWN)
        return NULL;
    TRY(shape_append_range(&longer, shape, 0, shape->rank));
    *shape = longer;
    return NULL;
}

/* It starts as zeros in the shapes of what was written. */
static struct status *gradient_new(struct kernel_call *call, const struct tensor_array *array,
                                   const struct shape *prefix, struct tensor_array **gradient)
{
    struct array_settings settings = array->settings;

    settings.is_gradient = settings.clears_after_read = true;
    TRY(prepend(prefix, &settings.element_shape));
    TRY(tensor_array_new(call, &settings, array->size, gradient));
    (*gradient)->split_size = array->split_size;
    for (int64_t i = 0; i < array->size; i++) {
        if (!array->elements[i].dimensions)
            continue;

        struct shape shape = shape_of(array->elements[i].dimensions);
        TRY(prepend(prefix, &shape));
        TRY(mark_written(*gradient, &(*gradient)->elements[i], &shape));
    }
    return NULL;
}

struct status *tensor_array_gradient(struct kernel_call *call, struct tensor_array *array,
                                     struct span source, const struct shape *prefix,
                                     struct tensor_array **gradient)
{
    if (array->settings.is_gradient)
        return invalid_argument("a TensorArray of gradients has no gradient of its own");
    array->settings.grows = false;
    LIST_EACH (known, &array->gradients, struct tensor_array, link) {
        if (span_equal(string_span(known->source), source)) {
            *gradient = known;
            return NULL;
        }
    }
    TRY(gradient_new(call, array, prefix, gradient));
    TRY(string_new(source, &(*gradient)->source));
    object_ref(*gradient);
    list_append(&array->gradients, &(*gradient)->link);
    return NULL;
}
