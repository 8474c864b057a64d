#include "kernels/containers/pieces.h"
#include "kernels/containers/tensor_array.h"

static void save_element(struct image_writer *writer, void *item)
{
    const struct array_element *element = item;

    image_put_tensor(writer, element->value);
    image_put_tensor(writer, element->dimensions);
    image_put_number(writer, element->was_read);
}

static void save_gradient(struct image_writer *writer, void *gradient)
{
    image_put_object(writer, &tensor_array_image, gradient);
    image_put_bytes(writer, string_span(((struct tensor_array *)gradient)->source));
}

/* No step runs, so nothing else locks a gradient and then its array, or adds a gradient. */
static void save(struct image_writer *writer, void *object)
{
    struct tensor_array *array = object;
    const struct array_settings *settings = &array->settings;

    pthread_mutex_lock(&array->lock);
    image_put_number(writer, settings->dtype);
    image_put_shape(writer, &settings->element_shape);
    image_put_number(writer, settings->grows);
    image_put_number(writer, settings->clears_after_read);
    image_put_number(writer, settings->has_identical_shapes);
    image_put_number(writer, settings->is_gradient);
    image_put_number(writer, array->is_closed);
    image_put_number(writer, array->split_size);
    for (int64_t i = 0; i < array->size; i++)
        image_put_item(writer, save_element, &array->elements[i]);
    image_end_list(writer);
    pthread_mutex_unlock(&array->lock);
    LIST_EACH (gradient, &array->gradients, struct tensor_array, link)
        image_put_item(writer, save_gradient, gradient);
    image_end_list(writer);
}

static bool is_sound(const struct array_element *element)
{
    const struct tensor *value = element->value, *dimensions = element->dimensions;

    if (!dimensions)
        return !value;
    if (!value)
        return dimensions->count <= SHAPE_MAX_RANK;
    return dimensions->count == value->shape.rank &&
           memcmp(dimensions->data, value->shape.dims, tensor_bytes(dimensions)) == 0;
}

static struct status *load_element(struct image_reader *reader, void *context)
{
    struct tensor_array *array = context;
    struct array_element element;

    TRY(image_get_tensor(reader, array->settings.dtype, &element.value));
    TRY(image_get_tensor(reader, DT_INT64, &element.dimensions));
    element.was_read = image_get_number(reader);
    if (!is_sound(&element))
        return image_malformed("element of a tensor array");
    TRY(array_reserve(&array->elements, &array->capacity, array->size + 1, sizeof element));
    object_ref(element.value);
    object_ref(element.dimensions);
    array->elements[array->size++] = element;
    return NULL;
}

static struct status *load_gradient(struct image_reader *reader, void *context)
{
    struct tensor_array *array = context, *gradient;

    TRY(image_get_object(reader, &tensor_array_image, &gradient));
    if (array->settings.is_gradient || !gradient->settings.is_gradient || gradient->source)
        return image_malformed("gradient of a tensor array");
    TRY(string_new(image_get_bytes(reader), &gradient->source));
    object_ref(gradient);
    list_append(&array->gradients, &gradient->link);
    return NULL;
}

static struct status *load(struct image_reader *reader, void **object)
{
    struct array_settings settings = {image_get_dtype(reader)};

    settings.element_shape = image_get_shape(reader);
    settings.grows = image_get_number(reader);
    settings.clears_after_read = image_get_number(reader);
    settings.has_identical_shapes = image_get_number(reader);
    settings.is_gradient = image_get_number(reader);
    TRY(tensor_array_empty(&settings, (struct tensor_array **)object));

    struct tensor_array *array = *object;
    array->is_closed = image_get_number(reader);
    array->split_size = (int64_t)image_get_number(reader);
    TRY(image_get_list(reader, load_element, array));
    return image_get_list(reader, load_gradient, array);
}

const struct image_type tensor_array_image = {"tensor_array", save, load};
