/* Tensors in an image, with the handles and variants that are in them. */
#include "resource/image_internal.h"
#include "tensor/deferred.h"

static const struct image_type tensor_image;

/* Handles */

static void save_handle(struct image_writer *writer, void *object)
{
    const struct handle *handle = object;

    image_put_string(writer, handle->device);
    image_put_string(writer, handle->container);
    image_put_string(writer, handle->name);
    image_put_string(writer, handle->type_name);
    image_put_number(writer, handle->type_hash);
    image_put_object(writer, &slot_image, handle->binding);
}

static struct status *load_handle(struct image_reader *reader, void **object)
{
    struct handle fields = {0};

    fields.device = image_get_string(reader);
    fields.container = image_get_string(reader);
    fields.name = image_get_string(reader);
    fields.type_name = image_get_string(reader);
    fields.type_hash = image_get_number(reader);
    TRY(image_get_optional(reader, &slot_image, &fields.binding));
    return handle_new(&fields, (struct handle **)object);
}

static const struct image_type handle_image = {"handle", save_handle, load_handle};

/* Variants. One of a type that has no `save` is kept as another task would get it. */

static void save_variant(struct image_writer *writer, void *object)
{
    const struct variant *variant = object;
    struct wire_writer encoded = {0};

    image_put_string(writer, variant->type->save ? variant->type->name : "");
    if (variant->type->save) {
        variant->type->save(writer, object);
        return;
    }
    variant->type->encode(variant, &encoded);

    struct status *failure = wire_writer_status(&encoded);
    if (failure && failure->code != STATUS_RESOURCE_EXHAUSTED)
        image_note_gap(writer, status_prefix(object_ref(failure), "a %s: ", variant->type->name));
    else
        image_put_encoded(writer, &encoded);
    wire_writer_done(&encoded);
    object_unref(failure);
}

static struct status *load_variant(struct image_reader *reader, void **object)
{
    const char *name = image_get_string(reader);
    struct string *message;

    for (const struct variant_type *const *type = reader->scope.kinds->variants; *type; type++)
        if (string_equal((*type)->name, name))
            return (*type)->load(reader, *type, object);
    if (*name)
        return image_malformed("variant");
    TRY(string_new(image_get_bytes(reader), &message));
    TRY(arena_adopt(reader->scope.arena, message));
    return encoded_variant_new(message, (struct variant **)object);
}

static const struct image_type variant_image = {"variant", save_variant, load_variant};

/* Writing tensors */

static void save_elements(struct image_writer *writer, const struct tensor *tensor)
{
    image_put_number(writer, FORM_INLINE);
    if (!dtype_is_boxed(tensor->dtype)) {
        image_attach_bytes(writer, (struct span){tensor->data, tensor_bytes(tensor)}, tensor);
        return;
    }
    for (int64_t i = 0; i < tensor->count; i++) {
        if (tensor->dtype == DT_STRING)
            image_attach_bytes(writer, tensor_string(tensor, i), tensor_box(tensor, i));
        else
            image_put_object(writer, tensor->dtype == DT_VARIANT ? &variant_image : &handle_image,
                             tensor_box(tensor, i));
    }
}

/* Resolving it would change it for its other holders. */
static struct status *save_copy(struct image_writer *writer, struct tensor *deferred)
{
    struct tensor *copy;

    TRY(tensor_new(deferred->dtype, &deferred->shape, &copy));

    struct status *status = tensor_fill_from(copy, deferred);
    if (!status)
        save_elements(writer, copy);
    object_unref(copy);
    return status;
}

static void offer(struct image_writer *writer, const struct image_part *part, struct tensor *tensor)
{
    struct buffer ticket = {0};

    writer->scope.summary->bytes += tensor_resolved_footprint(tensor);
    if (tensor->dtype != DT_RESOURCE && tensor->dtype != DT_VARIANT)
        image_check(writer, writer->sink->put(writer->sink, part, tensor, &ticket));
    image_check(writer, buffer_status(&ticket));
    if (ticket.size) {
        image_put_number(writer, FORM_TICKET);
        image_put_bytes(writer, buffer_span(&ticket));
    } else if (!tensor_is_deferred(tensor)) {
        save_elements(writer, tensor);
    } else if (!writer->failure) {
        image_check(writer, save_copy(writer, tensor));
    }
    buffer_done(&ticket);
}

static void save_tensor(struct image_writer *writer, void *object)
{
    const struct image_part *part = writer->part;
    struct tensor *tensor = object;

    writer->part = NULL;
    image_put_number(writer, tensor->dtype);
    image_put_shape(writer, &tensor->shape);
    if (tensor->dtype == DT_REFERENCE) {
        image_note_gap(writer, unimplemented("a reference to a variable has outlived its step"));
    } else if (tensor_is_deferred(tensor)) {
        if (!image_put_deferred(writer, tensor, part))
            offer(writer, part, tensor);
    } else if (tensor->owner && writer->sink->shares_memory) {
        image_put_number(writer, FORM_VIEW);
        image_put_tensor(writer, tensor->owner);
        image_put_number(writer, (size_t)((char *)tensor->data - (char *)tensor->owner->data) /
                                     dtype_size(tensor->dtype));
    } else {
        offer(writer, part, tensor);
    }
}

void image_put_tensor(struct image_writer *writer, const struct tensor *tensor)
{
    image_put_object(writer, &tensor_image, tensor);
}

void image_put_part(struct image_writer *writer, struct image_part part,
                    const struct tensor *tensor)
{
    struct tensor *plain = tensor ? tensor_peek((struct tensor *)tensor) : NULL;

    writer->part = &part;
    image_put_tensor(writer, plain ? plain : tensor);
    writer->part = NULL;
    object_unref(plain);
}

/* Reading tensors */

static struct status *load_box(struct image_reader *reader, struct tensor *tensor, int64_t index)
{
    void *box;

    if (tensor->dtype == DT_STRING)
        return tensor_set_string(tensor, index, image_get_bytes(reader));
    TRY(image_get_optional(reader, tensor->dtype == DT_VARIANT ? &variant_image : &handle_image,
                           &box));
    *(void **)tensor_element(tensor, index) = object_ref(box);
    return NULL;
}

static struct status *load_elements(struct image_reader *reader, enum dtype dtype,
                                    const struct shape *shape, struct tensor **tensor)
{
    int64_t count;

    TRY(shape_count(shape, &count));
    if ((uint64_t)count > reader->values.left)
        return image_malformed("tensor");
    TRY(tensor_new(dtype, shape, tensor));
    if (!dtype_is_boxed(dtype))
        image_get_exactly(reader, (*tensor)->data, tensor_bytes(*tensor));
    for (int64_t i = 0; dtype_is_boxed(dtype) && i < count; i++)
        TRY(load_box(reader, *tensor, i));
    return NULL;
}

static struct status *load_view(struct image_reader *reader, enum dtype dtype,
                                const struct shape *shape, struct tensor **tensor)
{
    struct tensor *owner;

    TRY(image_get_tensor(reader, dtype, &owner));
    if (!owner)
        return image_malformed("view");
    return tensor_view(owner, shape, (int64_t)image_get_below(reader, INT64_MAX), tensor);
}

static struct status *load_form(struct image_reader *reader, enum dtype dtype,
                                const struct shape *shape, struct tensor **tensor)
{
    enum form form = image_get_below(reader, FORM_COUNT);
    int64_t count;

    TRY(object_ref(reader->failure));
    TRY(shape_count(shape, &count));
    switch (form) {
    case FORM_TICKET:
        return reader->source->get(reader->source, image_get_bytes(reader), dtype, shape, tensor);
    case FORM_VIEW:
        return load_view(reader, dtype, shape, tensor);
    case FORM_INLINE:
        return load_elements(reader, dtype, shape, tensor);
    default:
        return image_get_deferred(reader, form, dtype, shape, tensor);
    }
}

static struct status *load_tensor(struct image_reader *reader, void **object)
{
    enum dtype dtype = image_get_dtype(reader);
    struct shape shape = image_get_shape(reader);
    struct tensor **tensor = (struct tensor **)object;

    TRY(load_form(reader, dtype, &shape, tensor));
    if ((*tensor)->dtype != dtype || !shape_equal(&(*tensor)->shape, &shape))
        return image_malformed("tensor");
    if (!(*tensor)->owner && !tensor_is_deferred(*tensor))
        reader->scope.summary->bytes += tensor_footprint(*tensor);
    return NULL;
}

static const struct image_type tensor_image = {"tensor", save_tensor, load_tensor};

struct status *image_get_any_tensor(struct image_reader *reader, struct tensor **tensor)
{
    return image_get_optional(reader, &tensor_image, tensor);
}

struct status *image_get_tensor(struct image_reader *reader, enum dtype dtype,
                                struct tensor **tensor)
{
    struct tensor *found;

    TRY(image_get_any_tensor(reader, &found));
    if (found && (tensor_is_deferred(found) || (dtype != DT_INVALID && found->dtype != dtype)))
        return image_malformed("tensor");
    *tensor = found;
    return NULL;
}
