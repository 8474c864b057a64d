/* The elements of string, resource and variant tensors. Each is an immutable counted object, so
 * copying one never fails and any thread may read it. NULL is the empty value of each. */
#pragma once

#include "base/wire.h"

struct string {
    struct object object;
    size_t size;
    char data[]; /* followed by NUL, though it may hold others */
};

/* If `bytes.data` is NULL, the caller fills in `bytes.size` bytes before sharing the string. */
MUST_USE struct status *string_new(struct span bytes, struct string **string);

static inline struct span string_span(const struct string *string)
{
    return string ? (struct span){string->data, string->size} : (struct span){"", 0};
}

/* Names a resource, such as a variable or a queue. */
struct handle {
    struct object object;
    const char *device, *container, *name, *type_name;
    uint64_t type_hash; /* TensorFlow's, kept for a handle that is only passing through */
    void *binding; /* a reference that resource/resource.c keeps; NULL if it came over the wire */
};

/* Copies `fields`, strings included, and takes a reference to its binding. */
MUST_USE struct status *handle_new(const struct handle *fields, struct handle **handle);

struct image_reader;
struct image_writer;
struct variant;

struct variant_type {
    const char *name;
    /* Writes the fields of a VariantTensorDataProto. NULL if the value cannot leave the task. */
    void (*encode)(const struct variant *variant, struct wire_writer *writer);

    /* As in struct image_type. A type without them must have `encode`, and comes back encoded. */
    void (*save)(struct image_writer *writer, void *variant);
    struct status *(*load)(struct image_reader *reader, const struct variant_type *type,
                           void **variant);
};

/* The start of any value that a variant tensor holds. */
struct variant {
    struct object object;
    const struct variant_type *type;
};

/* A variant as it came over the wire. Kernels that know its type parse it; others pass it on. */
struct encoded_variant {
    struct variant variant;
    struct string *message; /* a VariantTensorDataProto */
};

extern const struct variant_type encoded_variant_type;

/* Takes its own reference to `message`. */
MUST_USE struct status *encoded_variant_new(struct string *message, struct variant **variant);
