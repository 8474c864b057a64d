#include "tensor/boxed.h"

#include "base/memory.h"

static void string_destroy(void *self)
{
    struct string *string = self;

    bulk_free(string, sizeof *string + string->size + 1);
}

struct status *string_new(struct span bytes, struct string **string)
{
    void *block;

    if (bytes.size > SIZE_MAX / 2)
        return status_no_memory();
    TRY(bulk_alloc(sizeof **string + bytes.size + 1, &block));
    struct string *new = block;
    object_init(&new->object, string_destroy);
    new->size = bytes.size;
    if (bytes.data)
        memcpy(new->data, bytes.data, bytes.size);
    new->data[bytes.size] = '\0';
    *string = new;
    return NULL;
}

static size_t handle_size(const struct handle *handle)
{
    return sizeof *handle + strlen(handle->device) + strlen(handle->container) +
           strlen(handle->name) + strlen(handle->type_name) + 4;
}

static void handle_destroy(void *self)
{
    struct handle *handle = self;

    object_unref(handle->binding);
    bulk_free(handle, handle_size(handle));
}

static const char *place(char **room, const char *string)
{
    char *start = *room;

    *room = stpcpy(start, string) + 1;
    return start;
}

struct status *handle_new(const struct handle *fields, struct handle **handle)
{
    void *block;

    TRY(bulk_alloc(handle_size(fields), &block));
    struct handle *new = block;
    char *room = (char *)(new + 1);
    object_init(&new->object, handle_destroy);
    new->device = place(&room, fields->device);
    new->container = place(&room, fields->container);
    new->name = place(&room, fields->name);
    new->type_name = place(&room, fields->type_name);
    new->type_hash = fields->type_hash;
    new->binding = object_ref(fields->binding);
    *handle = new;
    return NULL;
}

static void encode_as_received(const struct variant *variant, struct wire_writer *writer)
{
    const struct string *message = ((const struct encoded_variant *)variant)->message;

    wire_attach(writer, string_span(message), message);
}

const struct variant_type encoded_variant_type = {"an encoded variant", encode_as_received};

static void encoded_variant_destroy(void *self)
{
    struct encoded_variant *encoded = self;

    object_unref(encoded->message);
    bulk_free(encoded, sizeof *encoded);
}

struct status *encoded_variant_new(struct string *message, struct variant **variant)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct encoded_variant), &block));
    struct encoded_variant *encoded = block;
    object_init(&encoded->variant.object, encoded_variant_destroy);
    encoded->variant.type = &encoded_variant_type;
    encoded->message = object_ref(message);
    *variant = &encoded->variant;
    return NULL;
}
